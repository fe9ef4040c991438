package actors

import (
	"fmt"
	"time"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/plugin/spi"
)

// gracefulStop takes a generation through a stop, and keeps each stage of it short:
//
//  1. The listeners close, and what their spools hold is read. A long backlog is safe there, and is left to the next
//     start.
//  2. The last epoch is committed. If a step that waits for something outside blocks it, the epoch is abandoned, and
//     the next start reads its input again.
//  3. The sinks take the rest of their output, for as long as they make progress.
type gracefulStop struct {
	g *generation
	// These are nil until the stop begins, and once they no longer matter.
	spoolsOverdue, polls, overdue <-chan time.Time
	// abandonedAt names the step that blocked the last epoch, if one did.
	abandonedAt string
	deliveries  int64
}

func newGracefulStop(g *generation) *gracefulStop {
	return &gracefulStop{g: g, deliveries: g.host.status.Deliveries()}
}

func (s *gracefulStop) begin() {
	const spoolPatience, pollEvery = 2 * time.Second, 100 * time.Millisecond
	h := s.g.host
	s.overdue = time.After(h.config.StopPatience)
	h.StopListening()
	s.spoolsOverdue = time.After(spoolPatience)
	s.polls = time.Tick(pollEvery)
	if !h.Spooling() {
		s.endReading()
	}
}

func (s *gracefulStop) endReading() {
	s.spoolsOverdue = nil
	s.g.send(message.Coordinator, message.Stop{})
}

func (s *gracefulStop) poll() {
	if step, isDown := s.g.host.status.BlockingStep(); isDown {
		s.abandonAt(step)
	} else if s.spoolsOverdue != nil && !s.g.host.Spooling() {
		s.endReading()
	}
}

func (s *gracefulStop) abandonAt(step string) {
	s.abandonedAt = step
	s.polls = nil
	s.endReading()
	s.g.host.config.Log.Warn("stopping at the last commit, and not waiting for " + step)
	s.g.send(message.Coordinator, message.Abandon{})
}

// checkProgress comes each time that the patience runs out, and returns an error if the stop is not worth more.
func (s *gracefulStop) checkProgress() error {
	tracker := s.g.host.status
	s.overdue = time.After(s.g.host.config.StopPatience)
	if step, _ := tracker.BlockingStep(); step != "" && s.abandonedAt == "" {
		s.abandonAt(step)
		return nil
	}
	if deliveries := tracker.Deliveries(); deliveries > s.deliveries || !tracker.IsDelivering() {
		s.deliveries = deliveries
		return nil
	}
	return spi.Fatal(incompleteStop("gave up waiting for " + tracker.StalledSinks() +
		"; its output is saved, and is delivered at the next start"))
}

// outcome comes when the generation has finished.
func (s *gracefulStop) outcome() error {
	switch {
	case !s.g.host.Spooling():
	case s.abandonedAt != "":
		return spi.Fatal(incompleteStop("gave up waiting for " + s.abandonedAt +
			"; the input that was received is saved, and is read at the next start"))
	default:
		s.g.host.config.Log.Warn("input that was received still waits in the spool, and is read at the next start")
	}
	return nil
}

// stopWhenStalled stops a finite run that has long made no progress while a step is down.
func (j *Job) stopWhenStalled() {
	const looksPerPatience = 20
	watch := status.NewStallWatch(j.config.StallPatience)
	every := time.NewTicker(min(time.Second, j.config.StallPatience/looksPerPatience))
	defer every.Stop()
	for {
		select {
		case now := <-every.C:
			err := watch.Look(j.status.Status().Steps, now)
			if err == nil {
				continue
			}
			if !j.config.Plan.Once {
				err = fmt.Errorf("%w; the state and the undelivered output are saved, and the next start goes on from there", err)
			}
			j.stalled.Store(&err)
			j.Stop()
			return
		case <-j.stopping.Done():
			return
		case <-j.done:
			return
		}
	}
}
