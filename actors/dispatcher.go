package actors

import (
	"context"
	"runtime/pprof"

	"github.com/weir/weir/actors/internal/message"
)

// dispatcher runs one actor's work on a goroutine that lasts. The library would start a new one whenever a mailbox wakes,
// and growing its stack again took a tenth of the time of a job with short batches.
//
// It holds one call besides the one that is running, which is all that a mailbox or a receiver ever has.
type dispatcher chan func()

// newDispatcher labels the work with its actor, so that a CPU profile shows each actor's share.
func newDispatcher(of message.Address, until <-chan struct{}) dispatcher {
	d := make(dispatcher, 1)
	go func() {
		pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), pprof.Labels("actor", of.String())))
		for {
			select {
			case call := <-d:
				call()
			case <-until:
				return
			}
		}
	}()
	return d
}

// Schedule implements [actor.Dispatcher].
func (d dispatcher) Schedule(call func()) { d <- call }

// Throughput implements [actor.Dispatcher]: it is how many messages an actor takes before it lets others run.
func (dispatcher) Throughput() int { return 300 }
