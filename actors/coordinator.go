package actors

import (
	"math"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/coordinator"
	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/plugin/spi"
)

// coordinatorActor gives a [coordinator.Coordinator] its messages and the time, sends its commands, and publishes its
// progress.
type coordinatorActor struct {
	g     *generation
	core  *coordinator.Coordinator
	timer *time.Timer
	// alarmAt is the arrival time for which the timer is set, or 0.
	alarmAt int64
}

// Receive implements [actor.Actor].
func (a *coordinatorActor) Receive(c actor.Context) {
	switch c.Message().(type) {
	case *actor.Started:
		a.start()
	case *actor.Stopped:
		if a.timer != nil {
			a.timer.Stop()
		}
	case actor.SystemMessage, actor.AutoReceiveMessage:
	case message.Alarm:
		a.alarmAt = 0
		a.step(c)
	default:
		a.step(c)
	}
}

func (a *coordinatorActor) start() {
	g := a.g
	a.core = coordinator.New(coordinator.Config{
		Layout:      g.layout,
		Saved:       g.saved,
		Now:         g.Now,
		Finite:      g.host.config.Mode != spi.Follow,
		ReadNothing: g.host.config.ReadNothing,
	})
	a.timer = time.AfterFunc(math.MaxInt64, func() { g.send(message.Coordinator, message.Alarm{}) })
}

func (a *coordinatorActor) step(c actor.Context) {
	now := a.g.host.arrival.now(a.g.Now)
	commands := a.core.Handle(c.Message(), c.Sender(), now)
	for _, command := range commands {
		if command.ReplyTo == nil {
			a.g.send(command.To, command.Message)
		}
	}
	// Reports are many, and change nothing in the status until an epoch is through.
	if _, isReport := c.Message().(message.Report); !isReport || a.core.IsBetweenEpochs() {
		a.publish()
	}
	// Whoever gets an answer may look at the status next.
	for _, command := range commands {
		if command.ReplyTo != nil {
			c.Send(command.ReplyTo, command.Message)
		}
	}
	a.setAlarm(now)
	a.endIfOver()
}

func (a *coordinatorActor) publish() {
	a.g.host.status.Update(a.core.TakeProgress())
	a.g.productive.Store(a.core.IsProductive())
	if a.core.HasBegun() {
		a.g.begin()
	}
}

func (a *coordinatorActor) setAlarm(now int64) {
	at, isDue := a.core.NextAlarm()
	if isDue && at != a.alarmAt {
		a.alarmAt = at
		// Looking at least once a second follows a wall clock that jumps ahead.
		a.timer.Reset(min(time.Duration(at-now), time.Second))
	}
}

func (a *coordinatorActor) endIfOver() {
	switch {
	case !a.core.State().IsFinal():
	case a.core.State() == coordinator.Failed:
		a.g.end(a.core.Failure())
	case a.core.Ending() == coordinator.HandedOver:
		a.g.end(errHandedOver)
	default:
		a.g.end(nil)
	}
}
