package actors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// sinkActor writes committed output. After a failed write it waits, and has the coordinator start again from what is
// durable.
//
// It takes: start, deliver.
type sinkActor struct {
	g     *generation
	plan  *job.Sink
	clerk clerk

	writer          plugin.Writer // nil until it is needed, and after a failure
	newWriter       func(context.Context, *plugin.SinkEnv) (plugin.Writer, error)
	columns         sinkColumns
	looks           sinkLooks
	note, inherited []byte
	moved           bool // no writer has opened since an edit changed the destination
	waits           *backoff.ExponentialBackOff
	// written is the last sequence that the writer has been given, and durable the last that it need not get again.
	// finished lags behind durable while a write in two steps lacks its second. The outbox keeps all that is after it.
	written, durable, finished uint64
	tally                      *tally
	// refused holds the dead letters of deliveries that may yet come again, by sequence.
	refused map[uint64]refusals
	inHand  *plugin.Delivery

	buffer []byte
	blocks []*record.Block
}

// clerk is the actor that takes messages for a sink which is in the middle of its work.
type clerk struct{ committed, hurried chan struct{} }

func newClerk() clerk { return clerk{make(chan struct{}, 1), make(chan struct{}, 1)} }

func (c clerk) handle(message any) error {
	switch message.(type) {
	case sinkCommitted:
		c.committed <- struct{}{}
	case hurryLook:
		// One that comes too late for its look hurries the next, which at worst has to be made again.
		signal(c.hurried)
	}
	return nil
}

// refusals are the rows left out of one delivery.
type refusals struct {
	// rows has a reason and a letter for each.
	rows []byte
	// recorded says that they are in the ledger, because the writer will not name them again.
	recorded bool
	count    int64
}

func newRefusals(rows []byte, recorded bool) refusals {
	refused := refusals{rows: rows, recorded: recorded}
	for r := record.NewReader(rows); r.Len() > 0; refused.count++ {
		r.Text()
		r.Value()
	}
	return refused
}

func (s *sinkActor) handle(message any) error {
	switch m := message.(type) {
	case start:
		s.note, s.waits = s.g.view.Get(stepKey(s.plan.Number, underNote)).Value, newBackOff()
		s.tally, s.refused = newTally(s.g, Address{RoleSink, s.plan.Index, 0}), map[uint64]refusals{}
		s.durable = readJSON[uint64](s.g.view.Get(stepKey(s.plan.Number, underDurable)))
		s.inherited = s.g.view.Get(stepKey(s.plan.Number, underInherited)).Value
		s.moved = hasFlag(s.g.view, s.plan, underMoved)
		for _, entry := range s.g.view.Under(stepKey(s.plan.Number, underRefused)) {
			rows, err := s.g.ledger.Get(entry.Piece, nil)
			if err != nil {
				return err
			}
			s.refused[readJSON[uint64](entry)] = newRefusals(rows, true)
		}
		return s.planColumns(s.savedColumns())
	case deliver:
		answer, err := s.work(m)
		if s.g.ctx.Err() != nil {
			return nil
		}
		// An instance that has written nothing can have lost nothing, and another would fare no better.
		if loss := plugin.LossOf(err); loss != plugin.NoLoss && s.durable > 0 {
			return &sinkLoss{Sink: s.plan.Index, Kind: loss, Cause: err.Error(), Moved: s.moved}
		}
		if err != nil {
			return fmt.Errorf("%s: %w", s.plan.Handle, err)
		}
		answer.Outcome, answer.Written = s.outcome(), s.written
		s.g.send(coordinatorAddress, answer)
	}
	return nil
}

// work says which flush or hook has succeeded. It shows an outage as the step's health, and returns only a fatal error.
func (s *sinkActor) work(m deliver) (delivered, error) {
	if m.Look {
		return delivered{}, s.look()
	}
	isQuiet := len(m.Pieces) == 0 && !m.Flush && m.Hook == noHook
	// A quiet batch need not reach the server, so its success would not show that the server is back.
	if isQuiet && s.looks.inDoubt {
		return delivered{}, nil
	}
	endWriting := s.g.job.board.beginWriting(s.plan.Step)
	err := s.deliver(m)
	endWriting()
	if s.g.ctx.Err() != nil || plugin.IsFatal(err) {
		return delivered{}, err
	}
	s.looks.inDoubt = false
	if !isQuiet || s.looks.timer == nil {
		s.lookLater()
	}
	s.g.job.board.setHealth(s.plan.Step, err)
	if err != nil {
		s.dropWriter()
		wait.For(s.g.ctx, s.waits.NextBackOff())
		return delivered{}, nil
	}
	s.waits.Reset()
	return delivered{Flushed: m.Flush, Hook: m.Hook}, nil
}

// dropWriter closes a writer that has failed. What it has not finished comes again.
func (s *sinkActor) dropWriter() {
	s.close()
	s.written = s.finished
	maps.DeleteFunc(s.refused, func(sequence uint64, r refusals) bool { return !r.recorded && sequence > s.finished })
}

func (s *sinkActor) env() *plugin.SinkEnv {
	return &plugin.SinkEnv{
		Log: s.g.log(s.plan.Step), Stdout: s.g.job.config.Stdout, Note: s.note, Commit: s.commit, Refuse: s.refuse,
		Instance: s.g.instanceOf(s.plan), Durable: s.durable, Step: s.plan.Handle,
		FirstStep: s.plan.Owner, Inherited: s.inherited, Kept: s.g.job.keptOutput(),
	}
}

func (s *sinkActor) deliver(m deliver) error {
	if m.Hook != noHook {
		return s.call(m.Hook)
	}
	for i, piece := range m.Pieces {
		if err := s.deliverPiece(piece, endsBatch(m.Pieces[i+1:])); err != nil {
			return err
		}
	}
	if err := s.open(s.g.ctx); err != nil {
		return err
	}
	if m.QuietBatch == 0 && !m.Flush {
		return nil
	}
	return s.write(&plugin.Delivery{Sequence: s.written, Time: m.QuietBatch, EndsBatch: m.QuietBatch != 0, Flush: m.Flush})
}

func (s *sinkActor) deliverPiece(piece outboxPiece, behind bool) error {
	if piece.Sequence <= s.durable {
		return nil
	}
	blocks := s.read(piece)
	if err := s.fitColumns(piece, blocks); err != nil {
		return err
	}
	// A writer may commit, as it opens, what it finds written.
	if err := s.open(s.g.ctx); err != nil || piece.Sequence <= s.durable {
		return err
	}
	return s.write(&plugin.Delivery{
		Sequence: piece.Sequence, Blocks: blocks, Time: piece.Time, EndsBatch: piece.EndsBatch, Behind: behind,
	})
}

// open makes a writer unless there is one. That finishes any write which the last one left half done.
func (s *sinkActor) open(ctx context.Context) error {
	if s.writer != nil {
		return nil
	}
	writer, err := s.newWriter(ctx, s.env())
	if err != nil {
		return err
	}
	s.writer = writer
	s.finished = s.durable
	s.written = max(s.written, s.durable)
	if s.moved {
		s.moved = false
		s.tally.change(remove(stepKey(s.plan.Number, underMoved)))
	}
	if s.inherited != nil {
		s.inherited = nil
		s.tally.change(remove(stepKey(s.plan.Number, underInherited)))
	}
	return nil
}

// endsBatch reports whether a batch ends among some pieces. Otherwise its end may be a whole interval away.
func endsBatch(pieces []outboxPiece) bool {
	return slices.ContainsFunc(pieces, func(p outboxPiece) bool { return p.EndsBatch })
}

func (s *sinkActor) read(piece outboxPiece) []*record.Block {
	var err error
	s.buffer, err = s.g.ledger.Get(piece.Piece, s.buffer)
	must(err)
	n, reader := 0, record.NewReader(s.buffer)
	for ; reader.Len() > 0; n++ {
		if n == len(s.blocks) {
			s.blocks = append(s.blocks, new(record.Block))
		}
		reader.Block(s.blocks[n])
	}
	must(reader.Err())
	return s.blocks[:n]
}

func (s *sinkActor) call(h hook) error {
	s.close()
	if h == beforeHook {
		return s.plan.Before(s.g.ctx, s.env())
	}
	return s.plan.After(s.g.ctx, s.env())
}

func (s *sinkActor) write(d *plugin.Delivery) error {
	s.inHand = d
	receipt, err := s.writer.Write(s.g.ctx, d)
	if err != nil {
		return err
	}
	if len(receipt.Refused) > 0 {
		s.refused[d.Sequence] = newRefusals(s.encode(receipt.Refused), s.refused[d.Sequence].recorded)
	}
	s.written, s.durable = d.Sequence, max(s.durable, min(receipt.Durable, d.Sequence))
	s.finished = s.durable
	s.g.job.board.noteDelivery(s.plan.Step, d, len(receipt.Refused))
	return nil
}

func (s *sinkActor) encode(rows []plugin.RefusedRow) (encoded []byte) {
	for _, row := range rows {
		block := s.inHand.Blocks[row.Block]
		from := resumption{after: s.plan.Handle}.of(block, row.Row)
		from.final = from.time < s.inHand.Time
		letter := newLetter(s.plan.Destination, block.Record(row.Row), from)
		encoded = record.AppendValue(record.AppendBytes(encoded, row.Reason.Error()), letter)
	}
	return encoded
}

func (s *sinkActor) refusedKey(sequence uint64) string {
	return stepKey(s.plan.Number, fmt.Sprint(underRefused, sequence))
}

func (s *sinkActor) refuse(_ context.Context, rows []plugin.RefusedRow) error {
	sequence, encoded := s.inHand.Sequence, s.encode(rows)
	if len(s.inHand.Blocks) == 0 || bytes.Equal(encoded, s.refused[sequence].rows) {
		return nil
	}
	change := remove(s.refusedKey(sequence))
	if delete(s.refused, sequence); len(rows) > 0 {
		s.refused[sequence], change = newRefusals(encoded, true), setJSON(change.Key, s.tally.write(encoded), sequence)
	}
	return s.await(change)
}

// outcome writes the dead letters that are now final, to be committed with the trimming of their rows.
func (s *sinkActor) outcome() sinkOutcome {
	for _, sequence := range slices.Sorted(maps.Keys(s.refused)) {
		if sequence > s.finished {
			break
		}
		for r := record.NewReader(s.refused[sequence].rows); r.Len() > 0; {
			s.tally.dead(s.plan.Step, errors.New(r.Text()), r.Value())
		}
		if s.refused[sequence].recorded {
			s.tally.change(remove(s.refusedKey(sequence)))
		}
		delete(s.refused, sequence)
	}
	outcome := sinkOutcome{Sink: s.plan.Index, Durable: s.finished, Letters: s.tally.report(&Epoch{})}
	for _, refused := range s.refused {
		outcome.Refusing += refused.count
	}
	return outcome
}

func (s *sinkActor) commit(_ context.Context, sequence uint64, note []byte) error {
	s.durable, s.note = max(s.durable, sequence), slices.Clone(note)
	if s.durable > s.finished {
		s.tally.change(setJSON(stepKey(s.plan.Number, underDurable), "", s.durable))
	}
	// These deliveries will not be written again, so no later writer would name their refusals.
	for covered, left := range s.refused {
		if covered <= s.durable && !left.recorded {
			s.refused[covered] = newRefusals(left.rows, true)
			s.tally.change(setJSON(s.refusedKey(covered), s.tally.write(left.rows), covered))
		}
	}
	return s.await(set(stepKey(s.plan.Number, underNote), s.note))
}

// await commits a change. It waits even if the writer's context ends first, since the answer must not be taken for that
// of the next.
func (s *sinkActor) await(change persistence.Change) error {
	s.g.send(coordinatorAddress, sinkCommit{s.outcome(), change})
	select {
	case <-s.clerk.committed:
		return nil
	case <-s.g.ctx.Done():
		return s.g.ctx.Err()
	}
}

func (s *sinkActor) close() {
	if s.writer != nil {
		if err := s.writer.Close(); err != nil {
			s.g.log(s.plan.Step).Warn("cannot close the sink", "error", err)
		}
		s.writer = nil
	}
	if s.looks.release != nil {
		s.looks.release()
		s.looks.release = nil
	}
}
