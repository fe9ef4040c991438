package actors

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin"
)

// A sink whose writer is a [plugin.Looker] asks the coordinator for a look when it has had no rows for a while. The
// coordinator hands that out like any other work, since a look that fails may take back rows that were not durable.

const (
	defaultLookPause = 5 * time.Second
	// lookPatience is how long one call of Look may take.
	lookPatience = 20 * time.Second
	// lookGrace is how long other work waits for a look. Cutting one short costs a new writer, so most should end in it.
	lookGrace = time.Second
)

// sinkLooks is what a sink's actor knows of its looks.
type sinkLooks struct {
	// timer asks for the next. It is nil until the sink has had a writer that looks.
	timer *time.Timer
	// inDoubt says that the last look failed or was cut short, and that the sink has had no rows since.
	inDoubt bool
	// release, if set, ends the context with which a look has opened the writer.
	release context.CancelFunc
}

// lookLater starts the pause before the next look anew.
func (s *sinkActor) lookLater() {
	s.lookAfter(cmp.Or(s.g.job.config.LookPause, defaultLookPause))
}

func (s *sinkActor) lookAfter(pause time.Duration) {
	if s.looks.timer != nil {
		s.looks.timer.Reset(pause)
		return
	}
	if _, looks := s.writer.(plugin.Looker); looks {
		timer := time.AfterFunc(pause, func() { s.g.send(coordinatorAddress, lookDue{s.plan.Index}) })
		context.AfterFunc(s.g.ctx, func() { timer.Stop() })
		s.looks.timer = timer
	}
}

// look shows how the destination is as the step's health, and returns only a loss. Any other fault, a fatal one too,
// may be mended before there are rows to write.
func (s *sinkActor) look() error {
	ctx, stop := s.untilHurried()
	defer stop()
	wasOpen := s.writer != nil
	err := s.lookOnce(ctx)
	// Servers close connections that are idle, which is no outage.
	if err != nil && wasOpen && plugin.LossOf(err) == plugin.NoLoss && ctx.Err() == nil {
		err = s.lookOnce(ctx)
	}
	s.looks.inDoubt = err != nil
	switch {
	case plugin.LossOf(err) != plugin.NoLoss:
		return err
	case ctx.Err() != nil:
		// It was cut short, and so says nothing of the destination.
		s.lookLater()
	case err != nil:
		s.g.job.board.setHealth(s.plan.Step, err)
		s.lookAfter(s.waits.NextBackOff())
	default:
		s.g.job.board.setHealth(s.plan.Step, nil)
		s.waits.Reset()
		s.lookLater()
	}
	return nil
}

// untilHurried returns a context that ends once other work has waited long enough.
func (s *sinkActor) untilHurried() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(s.g.ctx)
	go func() {
		select {
		case <-s.clerk.hurried:
			wait.For(ctx, lookGrace)
			cancel()
		case <-ctx.Done():
		}
	}()
	return ctx, cancel
}

// lookOnce leaves no writer if it fails.
func (s *sinkActor) lookOnce(ctx context.Context) error {
	err := s.openToLook(ctx)
	if looker, looks := s.writer.(plugin.Looker); looks {
		err = lookInTime(ctx, looker)
	}
	if err != nil {
		s.dropWriter()
		return err
	}
	s.finished = s.durable
	return nil
}

// openToLook lets ctx cut the opening short. A writer that has opened may keep its context, so that one outlasts ctx.
func (s *sinkActor) openToLook(ctx context.Context) error {
	if s.writer != nil {
		return nil
	}
	life, release := context.WithCancel(s.g.ctx)
	s.looks.release = release
	defer context.AfterFunc(ctx, release)()
	return s.open(life)
}

func lookInTime(ctx context.Context, looker plugin.Looker) error {
	limited, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	err := looker.Look(limited)
	if limited.Err() == nil || plugin.LossOf(err) != plugin.NoLoss {
		return err
	}
	// Even if the look has just succeeded, the end of its context may have broken the connection.
	return fmt.Errorf("no answer in %v: %w", lookPatience, cmp.Or(err, limited.Err()))
}
