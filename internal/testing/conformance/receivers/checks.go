package receivers

import (
	"context"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// Run runs each check that applies to the target as a subtest. One of them weighs the heap, so the calling test must not
// be parallel.
func Run(t *testing.T, target Target) {
	target.promise = Documented(t, target.Row)
	for _, check := range checks {
		if check.name != "BadMessages" || target.Kind != Query {
			t.Run(check.name, func(t *testing.T) {
				if check.name == "BackPressure" && !slices.Contains(alwaysFlooded, target.Row) {
					testserver.Long(t, "floods the receiver")
				}
				check.run(newRig(t, target))
			})
		}
	}
}

// alwaysFlooded are the rows whose back-pressure the quick run checks too. They read by position, connect and listen.
var alwaysFlooded = []string{"files", "socket"}

type check struct {
	name string
	run  func(*rig)
}

var checks = []check{
	{"StartsBeforeItsSourceAndOutlastsAnOutage", outlastsAnOutage},
	{"KeepsItsPromiseAfterAKill", keepsItsPromise},
	{"BackPressure", bearsBackPressure},
	{"Drain", drains},
	{"BadMessages", survivesBadMessages},
}

// moment is how long the suite gives a fault to show itself. On a slow machine that can hide one, but never makes one.
const moment = 150 * time.Millisecond

func outlastsAnOutage(r *rig) {
	if r.Kind == Query {
		r.source.start()
		r.send(100)
		if r.source.Stop != nil {
			r.source.Stop()
			r.run(spi.Follow, false)
			r.awaitOutage(true)
			r.source.Start()
		} else {
			r.run(spi.Follow, false)
		}
		r.finish(false)
		return
	}
	comeBack := func() {
		if r.source.Start != nil {
			r.awaitOutage(true)
			r.source.Start()
		}
		r.reach()
		r.send(100)
		r.settle(r.promise == Acknowledged)
		r.awaitOutage(false)
	}
	r.run(spi.Follow, false)
	comeBack()
	if r.source.Stop != nil {
		r.source.Stop()
		comeBack()
	}
	// An outage can swallow an acknowledgement.
	r.finish(r.promise == Acknowledged)
}

func keepsItsPromise(r *rig) {
	if r.Kind == Query {
		killsAQuery(r)
		return
	}
	repeats := r.promise == Acknowledged
	r.begin(spi.Follow, 100)
	r.settle(false)

	// First where it hurts most: with records that are taken in, but are not safe yet.
	if r.promise == FromTheSpool {
		r.spoolAndKill(100)
	} else {
		r.mappers.shut.Store(true)
		r.disk.shut.Store(true)
		_, stop := r.inBackground(func(ctx context.Context) { r.offer(ctx, 100, true) })
		r.Await(func() string {
			return Unless(r.mappers.reached.Load() || r.disk.reached.Load(), "what was sent is neither read nor synced")
		})
		time.Sleep(moment)
		r.Kill()
		stop()
	}

	// Then in full flow.
	for range 2 {
		r.run(spi.Follow, false)
		r.reach()
		r.settle(repeats)
		first := int(r.numbered.Load())
		_, stop := r.inBackground(func(ctx context.Context) {
			for ; ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
				r.offer(ctx, 20, r.promise != FromTheSpool)
			}
		})
		r.Await(func() string {
			r.count()
			for number := range r.seen {
				if number >= first+50 {
					return ""
				}
			}
			return "nothing arrives after a restart"
		})
		r.Kill()
		stop()
	}
	r.run(spi.Follow, false)
	r.reach()
	r.send(100)
	r.finish(repeats)
}

// killsAQuery kills before anything is committed, as soon as something is, and after the end.
func killsAQuery(r *rig) {
	r.source.start()
	r.padding = 1 << 10
	for range 30 {
		r.send(200)
	}
	r.run(spi.Follow, true)
	r.Await(func() string { return Unless(r.mappers.reached.Load(), "nothing is read") })
	r.Kill()
	r.run(spi.Follow, false)
	r.Await(func() string { return Unless(r.Status().Run.Read > 0, "nothing arrives after a restart") })
	r.Kill()
	for range 2 {
		r.run(spi.Drain, false)
		must(r.t, r.End())
		r.settle(r.promise != ExactlyOnce)
	}
}

func bearsBackPressure(r *rig) {
	const messageBytes, perSend = 4 << 10, 64
	flood := func(ctx context.Context) {
		r.padding = messageBytes
		for sent := 0; sent < 2*r.buffers() && ctx.Err() == nil; sent += perSend * messageBytes {
			r.offer(ctx, perSend, !r.Sheds)
		}
		r.padding = 0
	}
	var before int
	var done <-chan struct{}
	if r.stores() {
		r.source.start()
		flooded, _ := r.inBackground(flood)
		<-flooded
		// What the engine itself takes is weighed with a job that reads nothing.
		idle := Start(r.t, r.t.TempDir(), "steps: [nothing, json_lines]", actors.Config{Cores: 2})
		before = liveHeap()
		idle.Kill()
		r.run(spi.Follow, true)
		r.room.shut.Store(true)
		done = flooded
	} else {
		r.begin(spi.Follow, 10)
		r.settle(false)
		before = liveHeap()
		r.mappers.shut.Store(true)
		r.room.shut.Store(true)
		done, _ = r.inBackground(flood)
	}
	r.Await(func() string {
		return Unless(r.mappers.reached.Load() || r.room.reached.Load(), "nothing is read")
	})
	// Wait until neither the sender nor the heap moves on.
	for sent, held := int64(-1), 0; ; {
		time.Sleep(moment)
		nowSent, nowHeld := r.numbered.Load(), liveHeap()-before
		if nowSent == sent && nowHeld < held+1<<20 {
			if min(held, nowHeld) > r.buffers() {
				r.t.Fatalf("the receiver holds %d MiB while the job takes nothing; the most is %d MiB", nowHeld>>20, r.buffers()>>20)
			}
			break
		}
		sent, held = nowSent, nowHeld
	}
	r.mappers.shut.Store(false)
	r.room.shut.Store(false)
	r.Await(func() string {
		select {
		case <-done:
			return ""
		default:
			return "the sender still waits after the job has gone on"
		}
	})
	if r.Kind != Query {
		r.reach()
		r.send(10)
	}
	// A queue may give a message again that has waited long for its acknowledgement.
	r.finish(r.promise == Acknowledged)
}

func liveHeap() int {
	// Pools are emptied by the second collection.
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func drains(r *rig) {
	end := func() {
		r.t.Helper()
		must(r.t, r.End())
		r.settle(false)
	}
	switch r.Kind {
	case Listener:
		r.begin(spi.Follow, 100)
		r.settle(false)
		r.spoolAndKill(100)
		r.run(spi.Drain, false)
		end()
	case Connection:
		r.begin(spi.Drain, 100)
		r.source.End()
		end()
		return
	default:
		r.begin(spi.Drain, 100)
		end()
	}
	if r.Kind == Stored {
		r.send(100)
		r.run(spi.Drain, false)
		end()
	}
	r.run(spi.Drain, false)
	end()
}

// survivesBadMessages wants a dead letter for each bad message that was acknowledged, and no harm to those around it.
func survivesBadMessages(r *rig) {
	r.json = true
	r.begin(spi.Follow, 10)
	ctx, cancel := context.WithTimeout(r.t.Context(), r.Target.patience)
	defer cancel()
	var bad []string
	for _, message := range []string{`{"line": broken}`, `{"line":"oversized ` + strings.Repeat("x", 8<<10) + `"}`} {
		if r.source.Send(ctx, [][]byte{[]byte(message)}) == 1 {
			bad = append(bad, message[9:15])
		} else {
			r.reach()
		}
		r.send(10)
	}
	r.settle(false)
	r.Await(func() string {
		letters := r.Letters()
		missing := slices.ContainsFunc(bad, func(text string) bool { return !strings.Contains(letters, text) })
		return Unless(!missing && strings.Count(letters, "\n") == len(bad), "each bad message should be one dead letter, but there are:\n"+letters)
	})
	r.finish(false)
}

func init() { spi.Register[nothing]("nothing", "Receives nothing.") }

type nothing struct{}

func (*nothing) PlanReceiver(*spi.Planner) (spi.ReceiverPlan, error) {
	listen := func(ctx context.Context, _ *spi.ReceiverEnv, _ spi.Spool) error {
		<-ctx.Done()
		return ctx.Err()
	}
	return spi.ReceiverPlan{Source: "nothing", Reading: spi.BlockReading(), Listen: listen}, nil
}
