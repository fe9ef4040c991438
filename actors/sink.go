package actors

import (
	"context"
	"fmt"
	"slices"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/internal/job"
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

	writer           plugin.Writer // nil until it is needed, and after a failure
	note             []byte
	waits            *backoff.ExponentialBackOff
	written, durable uint64
	tally            *tally
	// refused holds the dead letters of deliveries that may yet come again.
	refused []refusedRow

	buffer []byte
	blocks []*record.Block
}

// clerk is the actor that wakes a sink which waits for its commit.
type clerk chan struct{}

func (c clerk) handle(message any) error {
	if _, done := message.(sinkCommitted); done {
		c <- struct{}{}
	}
	return nil
}

type refusedRow struct {
	sequence uint64
	reason   error
	letter   record.Value
}

func (s *sinkActor) handle(message any) error {
	switch m := message.(type) {
	case start:
		s.note, s.waits = s.g.view.Get(stepKey(s.plan.Number, underNote)).Value, newBackOff()
		s.tally = newTally(s.g, Address{RoleSink, s.plan.Index, 0})
	case deliver:
		err := s.deliver(m)
		if s.g.ctx.Err() != nil {
			return nil
		}
		if plugin.IsFatal(err) {
			return fmt.Errorf("%s: %w", s.plan.Handle, err)
		}
		s.g.job.board.setHealth(s.plan.Step, err)
		outcome := s.outcome()
		if err == nil {
			s.waits.Reset()
		} else {
			s.close()
			s.written, s.refused = s.durable, nil
			sleep(s.g.ctx, s.waits.NextBackOff())
		}
		s.g.send(coordinatorAddress, delivered{Outcome: outcome, Written: s.written, Flushed: m.Flush && err == nil})
	}
	return nil
}

func (s *sinkActor) deliver(m deliver) error {
	if s.writer == nil {
		writer, err := s.plan.Open(s.g.ctx, &plugin.SinkEnv{
			Log: s.g.log(s.plan.Step), Stdout: s.g.job.config.Stdout, Note: s.note, Commit: s.commit,
			Instance: fmt.Sprintf("%sn%d", s.g.identity.Instance, s.plan.Number),
		})
		if err != nil {
			return err
		}
		s.writer = writer
	}
	for _, piece := range m.Pieces {
		if piece.Sequence <= s.durable {
			continue
		}
		d := &plugin.Delivery{Sequence: piece.Sequence, Blocks: s.read(piece), Time: piece.Time, EndsBatch: piece.EndsBatch}
		if err := s.write(d); err != nil {
			return err
		}
	}
	if m.QuietBatch == 0 && !m.Flush {
		return nil
	}
	return s.write(&plugin.Delivery{Sequence: s.written, Time: m.QuietBatch, EndsBatch: m.QuietBatch != 0, Flush: m.Flush})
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

func (s *sinkActor) write(d *plugin.Delivery) error {
	receipt, err := s.writer.Write(s.g.ctx, d)
	if err != nil {
		return err
	}
	for _, row := range receipt.Refused {
		letter := newLetter(s.plan.Destination, d.Blocks[row.Block].Record(row.Row).Clone(), s.plan.Step)
		s.refused = append(s.refused, refusedRow{d.Sequence, row.Reason, letter})
	}
	s.written, s.durable = d.Sequence, max(s.durable, min(receipt.Durable, d.Sequence))
	s.g.job.board.noteDelivery()
	return nil
}

// outcome writes the dead letters that are now final, to be committed with the trimming of their rows.
func (s *sinkActor) outcome() sinkOutcome {
	s.refused = slices.DeleteFunc(s.refused, func(row refusedRow) bool {
		if row.sequence <= s.durable {
			s.tally.dead(s.plan.Step, row.reason, row.letter)
		}
		return row.sequence <= s.durable
	})
	return sinkOutcome{Sink: s.plan.Index, Durable: s.durable, Letters: s.tally.report(&Epoch{})}
}

// commit waits even if the caller's context ends first, since the answer must not be taken for that of the next.
func (s *sinkActor) commit(_ context.Context, sequence uint64, note []byte) error {
	s.durable, s.note = max(s.durable, sequence), slices.Clone(note)
	s.written = max(s.written, s.durable)
	s.g.send(coordinatorAddress, sinkCommit{s.outcome(), set(stepKey(s.plan.Number, underNote), s.note)})
	select {
	case <-s.clerk:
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
}
