package delivery

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Config is what a [Sink] needs.
type Config struct {
	// Context ends with the generation.
	Context     context.Context
	Plan        *job.Sink
	Saved       *checkpoint.Checkpoint
	Recorder    *epoch.Recorder
	Coordinator Coordinator
	Status      *status.Tracker
	// LookPause is how long the sink is idle before each look at its destination.
	LookPause time.Duration
	// Lanes is nil unless the sink has some. Ahead is how many segments they may prepare ahead of the writer, and
	// AheadBytes is about how much memory their answers may take.
	Lanes      Lanes
	Ahead      int
	AheadBytes int64

	// These are passed on in [spi.SinkEnv].
	Log    *slog.Logger
	Stdout io.Writer
	Kept   spi.KeptOutput
}

// Sink drives one sink's writer for one generation. It is used by one goroutine at a time.
//
// Three sequences say how far the output has got, with finished <= durable:
//
//   - written is the last that the writer has been given.
//   - durable is the last that no writer need be given again.
//   - finished lags behind durable while a write in two steps, such as a file that waits for its name, lacks the
//     second. The outbox keeps all that is after finished.
type Sink struct {
	config Config
	ctx    context.Context
	plan   *job.Sink

	// writer is nil until it is needed, and after a failure.
	writer    spi.Writer
	newWriter func(context.Context, *spi.SinkEnv) (spi.Writer, error)
	pauses    *backoff.ExponentialBackOff
	columns   columns
	looks     looks
	refusals  refusals
	// hookFailed says that the last work was a hook, and failed.
	hookFailed bool

	written, durable, finished uint64
	// note, inherited and moved are as [checkpoint.Note], [checkpoint.Inherited] and [checkpoint.Moved] say.
	note, inherited []byte
	moved           bool

	// writing is the delivery that the writer was last given.
	writing  *spi.Delivery
	segments segmentReader
	// hint is the writer's last for the lanes.
	hint []byte
	// window is how many segments may be with lanes now.
	window int
}

// NewSink returns a sink that goes on from a checkpoint. It does not reach the destination yet.
func NewSink(config Config) (*Sink, error) {
	saved, number := config.Saved, config.Plan.Number
	s := &Sink{
		config:    config,
		ctx:       config.Context,
		plan:      config.Plan,
		pauses:    wait.NewBackOff(),
		window:    leastWindow,
		durable:   saved.DurableSequence(number),
		note:      saved.Get(checkpoint.Note.Key(number)).Value,
		inherited: saved.Get(checkpoint.Inherited.Key(number)).Value,
		moved:     saved.Has(checkpoint.Moved.Key(number)),
		refusals:  refusals{plan: config.Plan, recorder: config.Recorder, bySequence: map[uint64]refusedRows{}},
	}
	if err := s.refusals.load(saved); err != nil {
		return nil, err
	}
	return s, s.planColumns(s.savedColumns())
}

// Do does some work. An outage shows as the step's health, so an error is one that ends the generation: a fatal one, a
// [checkpoint.SinkLoss], or that of the context.
func (s *Sink) Do(work Work) (Result, error) {
	var result Result
	var err error
	if work.Look {
		err = s.look()
	} else {
		result, err = s.write(work)
	}
	loss := spi.LossOf(err)
	switch {
	case s.ctx.Err() != nil:
		return Result{}, s.ctx.Err()
	// An instance that has written nothing can have lost nothing, and another would fare no better.
	case loss != spi.NoLoss && s.durable > 0:
		moved := s.moved && !spi.IsOwnLoss(err)
		return Result{}, &checkpoint.SinkLoss{Sink: s.plan.Index, Kind: loss, Cause: err.Error(), Moved: moved}
	case err != nil:
		return Result{}, fmt.Errorf("%s: %w", s.plan.Handle, err)
	}
	result.Outcome = s.outcome()
	result.Written = s.written
	return result, nil
}

// write returns only a fatal error. After any other it pauses, and reports no success.
func (s *Sink) write(work Work) (Result, error) {
	isQuiet := len(work.Segments) == 0 && !work.Flush && work.Hook == NoHook
	// A quiet batch need not reach the server, so its success would not show that the server is back.
	if isQuiet && s.looks.inDoubt {
		return Result{}, nil
	}
	endWriting := s.config.Status.BeginWriting(s.plan.Step)
	err := s.attempt(work)
	endWriting()
	if s.ctx.Err() != nil || spi.IsFatal(err) {
		return Result{}, err
	}
	s.looks.inDoubt = false
	if !isQuiet || s.looks.timer == nil {
		s.lookAfter(s.config.LookPause)
	}
	s.noteHealth(work, err)
	if err != nil {
		s.dropWriter()
		wait.For(s.ctx, s.pauses.NextBackOff())
		return Result{}, nil
	}
	s.pauses.Reset()
	return Result{Flushed: work.Flush, Hook: work.Hook}, nil
}

// noteHealth lets a hook end only an outage that a hook began, since one with nothing to do does not reach the server.
func (s *Sink) noteHealth(work Work, err error) {
	isHook := work.Hook != NoHook
	if err != nil || !isHook || s.hookFailed {
		s.config.Status.SetHealth(s.plan.Step, err)
	}
	s.hookFailed = isHook && err != nil
}

func (s *Sink) attempt(work Work) error {
	if work.Hook != NoHook {
		return s.call(work.Hook)
	}
	if err := s.deliverSegments(work.Segments); err != nil {
		return err
	}
	if err := s.open(s.ctx); err != nil {
		return err
	}
	if work.QuietBatch == 0 && !work.Flush {
		return nil
	}
	return s.deliver(&spi.Delivery{
		Sequence:  s.written,
		Time:      work.QuietBatch,
		EndsBatch: work.QuietBatch != 0,
		Flush:     work.Flush,
	}, 0)
}

func (s *Sink) call(hook Hook) error {
	s.Close()
	if hook == BeforeHook {
		return s.plan.Before(s.ctx, s.env())
	}
	return s.plan.After(s.ctx, s.env())
}

func (s *Sink) deliverSegments(segments []checkpoint.OutputSegment) error {
	for len(segments) > 0 && segments[0].Sequence <= s.durable {
		segments = segments[1:]
	}
	lanes := ahead{sink: s, rest: segments}
	defer lanes.close()
	endsBatch := func(segment checkpoint.OutputSegment) bool { return segment.EndsBatch }
	for i, segment := range segments {
		d := &spi.Delivery{
			Sequence:  segment.Sequence,
			Time:      segment.Time,
			EndsBatch: segment.EndsBatch,
			// Unless a batch ends in the output that is here, its end may be a whole interval away.
			Behind: slices.ContainsFunc(segments[i+1:], endsBatch),
		}
		if err := s.deliverSegment(segment, d, lanes.next()); err != nil {
			return err
		}
	}
	return nil
}

// deliverSegment gives d its rows, from prepared if that is set and fits, and writes it.
func (s *Sink) deliverSegment(segment checkpoint.OutputSegment, d *spi.Delivery, prepared *Prepared) error {
	if prepared != nil {
		defer prepared.Recycle()
	}
	// A lane gives no answer once the generation has ended.
	if segment.Sequence <= s.durable || s.ctx.Err() != nil {
		return s.ctx.Err()
	}
	if prepared != nil && s.fits(prepared) {
		d.Prepared = prepared.Data
		if err := s.replaceRefused(d.Sequence, prepared.Refused); err != nil {
			return err
		}
		return s.deliver(d, segment.Rows)
	}
	d.Blocks = s.read(segment)
	if err := s.fitColumns(segment, d.Blocks); err != nil {
		return err
	}
	if err := s.open(s.ctx); err != nil {
		return err
	}
	// A writer may commit, as it opens, what it finds written.
	if segment.Sequence <= s.durable {
		return nil
	}
	return s.deliver(d, segment.Rows)
}

// read panics for [fault.Guard] if it fails, since that is the store's fault and no outage of the destination.
func (s *Sink) read(segment checkpoint.OutputSegment) []*record.Block {
	fault.Must(s.segments.load(s.config.Saved, segment))
	blocks, err := s.segments.decode()
	fault.Must(err)
	return blocks
}

func (s *Sink) fits(prepared *Prepared) bool {
	writer, takesPrepared := s.writer.(spi.LaneWriter)
	if !takesPrepared {
		return false
	}
	fits, hint := writer.Fits(prepared.Data)
	if !fits {
		s.hint = hint
	}
	return fits
}

func (s *Sink) deliver(d *spi.Delivery, rows int64) error {
	s.writing = d
	receipt, err := s.writer.Write(s.ctx, d)
	if err != nil {
		return err
	}
	s.refusals.add(d, receipt.Refused)
	s.written = d.Sequence
	s.durable = max(s.durable, min(receipt.Durable, d.Sequence))
	s.finished = s.durable
	s.config.Status.NoteDelivery(s.plan.Step, rows, int64(len(receipt.Refused)))
	return nil
}

// open makes a writer unless there is one. That finishes any write which the last writer left half done.
func (s *Sink) open(ctx context.Context) error {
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
		s.config.Recorder.Change(checkpoint.Remove(checkpoint.Moved.Key(s.plan.Number)))
	}
	if s.inherited != nil {
		s.inherited = nil
		s.config.Recorder.Change(checkpoint.Remove(checkpoint.Inherited.Key(s.plan.Number)))
	}
	return nil
}

func (s *Sink) env() *spi.SinkEnv {
	saved := s.config.Saved
	return &spi.SinkEnv{
		Log:       s.config.Log,
		Stdout:    s.config.Stdout,
		Kept:      s.config.Kept,
		Step:      s.plan.Handle,
		FirstStep: s.plan.Owner,
		Instance:  saved.SinkInstance(saved.Identity(), s.plan),
		Durable:   s.durable,
		Note:      s.note,
		Inherited: s.inherited,
		Commit:    s.commit,
		Refuse:    s.refuse,
	}
}

// commit is [spi.SinkEnv.Commit]. It waits even if the writer's context ends first, since the writer could not tell
// whether the commit was made.
func (s *Sink) commit(_ context.Context, sequence uint64, note []byte) error {
	s.durable = max(s.durable, sequence)
	s.note = slices.Clone(note)
	if s.durable > s.finished {
		s.config.Recorder.Change(checkpoint.Set(checkpoint.Durable.Key(s.plan.Number), s.durable))
	}
	s.refusals.storeUpTo(s.durable)
	return s.config.Coordinator.Commit(s.outcome(), checkpoint.SetBytes(checkpoint.Note.Key(s.plan.Number), s.note))
}

// refuse is [spi.SinkEnv.Refuse].
func (s *Sink) refuse(_ context.Context, rows []spi.RefusedRow) error {
	if len(s.writing.Blocks) == 0 {
		return nil
	}
	return s.replaceRefused(s.writing.Sequence, encodeRefused(s.plan, s.writing, rows))
}

func (s *Sink) replaceRefused(sequence uint64, encoded []byte) error {
	change, changed := s.refusals.replace(sequence, encoded)
	if !changed {
		return nil
	}
	return s.config.Coordinator.Commit(s.outcome(), change)
}

func (s *Sink) outcome() Outcome {
	s.refusals.finishUpTo(s.finished)
	return Outcome{
		Sink:     s.plan.Index,
		Durable:  s.finished,
		Report:   s.config.Recorder.Take(),
		Refusing: s.refusals.count(),
	}
}

// dropWriter closes a writer that has failed. What it has not finished is delivered again.
func (s *Sink) dropWriter() {
	s.Close()
	s.written = s.finished
	s.refusals.forgetAfter(s.finished)
}

// Close closes the writer, if there is one.
func (s *Sink) Close() {
	if s.writer != nil {
		if err := s.writer.Close(); err != nil {
			s.config.Log.Warn("cannot close the sink", "error", err)
		}
		s.writer = nil
	}
	if s.looks.release != nil {
		s.looks.release()
		s.looks.release = nil
	}
}
