package sinks

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// stage is a moment between reading records and forgetting their rows.
type stage string

const (
	beforeCommit stage = "before the input is committed"
	afterCommit  stage = "after the input is committed"
	afterOpen    stage = "after the sink is opened"
	beforeWrite  stage = "before a write"
	afterWrite   stage = "after a write"
	beforeFlush  stage = "before a flush"
	afterFlush   stage = "after a flush"
	beforeNote   stage = "before the sink's own commit"
	afterNote    stage = "after the sink's own commit"
	beforeRefuse stage = "before refusals are recorded"
	afterRefuse  stage = "after refusals are recorded"
)

var (
	// errKilled ends a job, whether the store or the sink gives it.
	errKilled      = spi.Fatal(fmt.Errorf("the test has killed the job: %w", persistence.ErrFenced))
	errLostReceipt = errors.New("the test has lost the writer's receipt")
)

// reach tells the case that the run has come to a stage, and returns the fault that is to happen there.
func (r *run) reach(s stage) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.killed.Load() {
		return errKilled
	}
	if r.at == nil {
		return nil
	}
	err := r.at(s)
	if errors.Is(err, errKilled) {
		r.killed.Store(true)
		r.note("killed %s", s)
	}
	return err
}

func (r *run) between(before, after stage, do func() error) error {
	if err := r.reach(before); err != nil {
		return err
	}
	if err := do(); err != nil {
		return err
	}
	return r.reach(after)
}

type opener = func(context.Context, *spi.SinkEnv) (spi.Writer, error)

// spyOn stands between the engine and the sink, to make faults and to keep the journal.
func (r *run) spyOn(open opener) opener {
	return func(ctx context.Context, engine *spi.SinkEnv) (spi.Writer, error) {
		env := *engine
		env.Commit = func(ctx context.Context, sequence uint64, note []byte) error {
			return r.between(beforeNote, afterNote, func() error { return engine.Commit(ctx, sequence, note) })
		}
		env.Refuse = func(ctx context.Context, rows []spi.RefusedRow) error {
			if len(rows) == 0 && r.killed.Load() {
				return nil // this needs no commit, so it does not stop a stale writer
			}
			return r.between(beforeRefuse, afterRefuse, func() error { return engine.Refuse(ctx, rows) })
		}
		if r.outlives {
			ctx = context.WithoutCancel(ctx)
		}
		writer, err := open(ctx, &env)
		if err != nil {
			r.journal.forgetIfLost(err)
			return nil, err
		}
		if err := r.reach(afterOpen); err != nil {
			return nil, errors.Join(err, writer.Close())
		}
		s := &spy{Writer: writer, run: r, instance: env.Instance}
		if _, looks := writer.(spi.Looker); looks {
			return lookingSpy{s}, nil
		}
		return s, nil
	}
}

type spy struct {
	spi.Writer
	run      *run
	instance string
	// last is a copy of the last delivery that had rows, for a writer that outlives its run.
	last *spi.Delivery
}

func (s *spy) Write(ctx context.Context, d *spi.Delivery) (receipt spi.Receipt, err error) {
	write := func() (err error) {
		receipt, err = s.Writer.Write(ctx, d)
		return err
	}
	switch {
	case len(d.Blocks) > 0:
		if s.run.journal.add(s.instance, d); s.run.outlives {
			s.last = cloneDelivery(d)
		}
		err = s.run.between(beforeWrite, afterWrite, write)
	case d.Flush:
		err = s.run.between(beforeFlush, afterFlush, write)
	default:
		err = write()
	}
	s.run.journal.forgetIfLost(err)
	if s.run.forgetful {
		receipt.Durable = 0
	}
	return receipt, err
}

// lookingSpy is the spy on a [spi.Looker].
type lookingSpy struct{ *spy }

func (s lookingSpy) Look(ctx context.Context) error {
	err := s.Writer.(spi.Looker).Look(ctx)
	s.run.journal.forgetIfLost(err)
	s.run.looks.Add(1)
	return err
}

func (s *spy) Close() error {
	if s.run.outlives && s.run.killed.Load() {
		s.run.stale <- s
		return nil
	}
	return s.Writer.Close()
}

// wake lets a writer go on whose job has moved on without it. It may fail in any way, but must change nothing.
func (s *spy) wake(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	if _, err := s.Writer.Write(ctx, s.last); err == nil {
		_, _ = s.Writer.Write(ctx, &spi.Delivery{Sequence: s.last.Sequence, Flush: true})
	}
	_ = s.Writer.Close()
}

func cloneDelivery(d *spi.Delivery) *spi.Delivery {
	clone := *d
	clone.Blocks = nil
	for _, block := range d.Blocks {
		reader, copied := record.NewReader(record.AppendBlock(nil, block)), new(record.Block)
		reader.Block(copied)
		clone.Blocks = append(clone.Blocks, copied)
	}
	return &clone
}
