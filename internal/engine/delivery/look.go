package delivery

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

const (
	// lookPatience is how long one call of [spi.Looker.Look] may take.
	lookPatience = 20 * time.Second
	// lookGrace is how long other work waits for a look. Cutting one short costs a new writer, so most should end in it.
	lookGrace = time.Second
)

// looks paces the health checks of a sink whose writer is a [spi.Looker]. The sink asks the coordinator for a look
// when it has had no rows for a while. The coordinator hands that out like any other work, since a look that fails may
// take back rows that were not durable.
type looks struct {
	// timer asks for the next look. It is nil until the sink has had a writer that looks.
	timer *time.Timer
	// inDoubt says that the last look failed or was cut short, and that the sink has had no rows since.
	inDoubt bool
	// release, if set, ends the context with which a look has opened the writer.
	release context.CancelFunc
}

// lookAfter starts the pause before the next look anew.
func (s *Sink) lookAfter(pause time.Duration) {
	if s.looks.timer != nil {
		s.looks.timer.Reset(pause)
		return
	}
	if _, canLook := s.writer.(spi.Looker); canLook {
		timer := time.AfterFunc(pause, s.config.Coordinator.AskForLook)
		context.AfterFunc(s.ctx, func() { timer.Stop() })
		s.looks.timer = timer
	}
}

// look shows how the destination is as the step's health, and returns only a loss. Any other fault, a fatal one too,
// may be mended before there are rows to write.
func (s *Sink) look() error {
	ctx, stop := s.untilHurried()
	defer stop()
	wasOpen := s.writer != nil
	err := s.lookOnce(ctx)
	// Servers close connections that are idle, which is no outage.
	if err != nil && wasOpen && spi.LossOf(err) == spi.NoLoss && ctx.Err() == nil {
		err = s.lookOnce(ctx)
	}
	s.looks.inDoubt = err != nil
	switch {
	case spi.LossOf(err) != spi.NoLoss:
		return err
	case ctx.Err() != nil:
		// The look was cut short, and so says nothing of the destination.
		s.lookAfter(s.config.LookPause)
	case err != nil:
		s.config.Status.SetHealth(s.plan.Step, err)
		s.lookAfter(s.pauses.NextBackOff())
	default:
		s.config.Status.SetHealth(s.plan.Step, nil)
		s.pauses.Reset()
		s.lookAfter(s.config.LookPause)
	}
	return nil
}

// untilHurried returns a context that ends once other work has waited long enough.
func (s *Sink) untilHurried() (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(s.ctx)
	awaitWork := s.config.Coordinator.WatchForWork(ctx)
	go func() {
		if awaitWork() {
			wait.For(ctx, lookGrace)
			cancel()
		}
	}()
	return ctx, cancel
}

// lookOnce leaves no writer if it fails.
func (s *Sink) lookOnce(ctx context.Context) error {
	err := s.openToLook(ctx)
	if looker, canLook := s.writer.(spi.Looker); canLook {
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
func (s *Sink) openToLook(ctx context.Context) error {
	if s.writer != nil {
		return nil
	}
	life, release := context.WithCancel(s.ctx)
	s.looks.release = release
	detach := context.AfterFunc(ctx, release)
	defer detach()
	return s.open(life)
}

func lookInTime(ctx context.Context, looker spi.Looker) error {
	limited, cancel := context.WithTimeout(ctx, lookPatience)
	defer cancel()
	err := looker.Look(limited)
	if limited.Err() == nil || spi.LossOf(err) != spi.NoLoss {
		return err
	}
	// Even if the look has just succeeded, the end of its context may have broken the connection.
	return fmt.Errorf("no answer in %v: %w", lookPatience, cmp.Or(err, limited.Err()))
}
