package sinks

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// series feeds numbered records to a job that passes them on or counts their words, and knows what must come of them.
type series struct {
	*rig
	count, letters int
}

const seriesWords = 7

// add feeds more records, with an unfit one among them if the case has those and the destination has had a good one.
func (s *series) add(count int) {
	var lines []string
	for n := s.count + 1; n <= s.count+count; n++ {
		lines = append(lines, fmt.Sprintf(`{"n":%d,"word":"w%d"}`, n, n%seriesWords))
	}
	if s.job.shape.Refuses && s.count > 0 {
		lines = slices.Insert(lines, count/2, s.target.Unfit)
		s.letters++
	}
	s.count += count
	s.in.add(lines...)
}

func (s *series) results() (rows []string) {
	var counts [seriesWords]int
	for n := 1; n <= s.count; n++ {
		counts[n%seriesWords]++
		rows = append(rows, fmt.Sprintf("%d w%d", n, n%seriesWords))
	}
	if s.job.shape.Identity == nil {
		return rows
	}
	rows = nil
	for word, count := range counts {
		rows = append(rows, fmt.Sprintf("w%d %d", word, count))
	}
	return rows
}

// run adds records and drains the job. It reports whether that was killed.
func (s *series) run(count int, h how) bool {
	s.t.Helper()
	s.add(count)
	return s.start(spi.Drain, h).end()
}

func (s *series) check() {
	s.t.Helper()
	s.holds(s.results()...)
	s.hasLetters(s.letters)
}

// survivesRepeats has one delivery come three times and the next twice, each time to a new writer.
func survivesRepeats(r *rig) {
	s := &series{rig: r}
	s.run(10, how{})
	for range 2 {
		s.add(10)
		// A sink that commits by itself has nothing left to flush, and is not killed.
		r.start(spi.Drain, how{forgetful: true, at: first(afterFlush, kill)}).end()
	}
	s.run(10, how{})
	s.check()
}

func survivesLostReplies(r *rig) {
	s := &series{rig: r}
	s.run(10, how{})
	for _, after := range []stage{afterWrite, afterFlush} {
		s.run(10, how{at: first(after, func() error { return errLostReceipt })})
		s.check()
	}
	if r.Marks == nil {
		return
	}
	lossy := r.Faults.(LossyFaults)
	before := lossy.Lost()
	s.run(10, how{at: first(beforeWrite, func() error { lossy.LoseReply(r.Marks...); return nil })})
	if lossy.Lost() == before {
		r.t.Fatalf("no reply was lost, so the sink did not send %q", r.Marks)
	}
	s.check()
}

// survivesKills kills a run at its first stage, another at its second, and so on until one has no more.
func survivesKills(r *rig) {
	const inAll, step, mostStages = 1000, 20, 24
	s := &series{rig: r}
	s.run(step, how{})
	for stages, killed := 1, true; killed && stages < mostStages; stages++ {
		left := stages
		killed = s.run(step, how{at: func(stage) error {
			if left--; left == 0 {
				return errKilled
			}
			return nil
		}})
		s.run(step, how{})
	}
	s.run(inAll-s.count, how{})
	s.check()
}

func survivesOutages(r *rig) {
	s := &series{rig: r}
	r.mayRepeat = true
	recovers := func(running *run) {
		r.t.Helper()
		s.add(10)
		running.send()
		// A stop makes even a sink that gathers rows for a while write them.
		running.engine.Stop()
		running.await("the outage to show", func(_ status.Status, sink status.StepStatus) bool {
			return !sink.DownSince.IsZero() && sink.LastError != ""
		})
		r.Faults.Up()
		running.end()
		s.check()
	}
	written := make(chan struct{})
	running := r.start(spi.Follow, how{at: first(afterWrite, func() error { close(written); return nil })})
	s.add(10)
	running.await("a first write", func(status.Status, status.StepStatus) bool {
		select {
		case <-written:
			return true
		default:
			return false
		}
	})
	r.Faults.Down()
	recovers(running)

	// This one begins as the sink is about to connect.
	r.Faults.Down()
	recovers(r.start(spi.Follow, how{}))
}

var looksOften = how{lookPause: 50 * time.Millisecond}

func (r *run) awaitHealth(down bool) {
	r.t.Helper()
	r.await(fmt.Sprintf("the sink to show as down=%t", down), func(_ status.Status, sink status.StepStatus) bool {
		return sink.DownSince.IsZero() != down
	})
}

func showsOutagesWhileIdle(r *rig) {
	running := r.start(spi.Follow, looksOften)
	running.deliver(words("a")...)
	r.Faults.Down()
	running.awaitHealth(true)
	r.Faults.Up()
	running.awaitHealth(false)
	running.deliver(words("b")...)
	r.Faults.Down()
	running.awaitHealth(true)
	running.stop()
	r.Faults.Up()
	r.holds("a 1", "b 1")
}

// leaveStaleWriter kills a run whose writer has written one delivery and is about to write the next.
func (s *series) leaveStaleWriter() *spy {
	s.t.Helper()
	// The first run leaves its delivery to the second.
	s.run(10, how{at: first(beforeWrite, kill)})
	writes := 0
	s.add(10)
	running := s.start(spi.Drain, how{outlives: true, at: func(now stage) error {
		if now == beforeWrite {
			writes++
		}
		if writes == 2 {
			return errKilled
		}
		return nil
	}})
	if !running.end() {
		s.t.Fatalf("the job ended after %d writes, want 2", writes)
	}
	return <-running.stale
}

func fencesStaleWriter(r *rig) {
	s := &series{rig: r}
	stale := s.leaveStaleWriter()
	s.run(10, how{})
	stale.wake(r.t.Context())
	s.check()
	s.run(10, how{})
	s.check()
}

func fencesOldInstance(r *rig) {
	stale := (&series{rig: r}).leaveStaleWriter()
	r.in = &feed{}
	s := &series{rig: r}
	s.run(seriesWords, how{reset: []string{job.ResetAll}})
	stale.wake(r.t.Context())
	s.check()
}

// reset starts the job afresh on new input. The clock is set back, so that sequences start below those written.
func (r *rig) reset(records ...string) {
	r.t.Helper()
	r.in, r.clockOffset = &feed{}, r.clockOffset-time.Hour
	r.in.add(records...)
	r.start(spi.Drain, how{reset: []string{job.ResetAll}}).end()
}

func addsAfterReset(r *rig) {
	const same = `{"n":1,"word":"a"}`
	r.drain(same)
	r.reset(same, `{"n":2,"word":"b"}`)
	r.holds("1 a", "1 a", "2 b")
}

func replacesAfterReset(r *rig) {
	r.drain(words("a", "a", "b")...)
	r.reset(words("a", "c")...)
	r.holds("a 1", "b 1", "c 1")
	r.drain(words("b", "b")...)
	r.holds("a 1", "b 2", "c 1")
}

func clearsOldInstance(r *rig) {
	r.drain(at(101, "a"), at(102, "b"))
	r.holds("a 1", "b 1")
	r.reset(at(1, "b"), at(2, "b"), at(3, "c"))
	r.holds("b 2", "c 1")
	for _, word := range []string{"d", "e"} {
		r.in = &feed{}
		r.in.add(at(1, word))
		r.start(spi.Once, how{}).end()
		r.holds(word + " 1")
	}
}

func writesAfterRestore(r *rig) {
	saved := words("a", "b")
	r.drain(saved...)
	snapshot, err := inspect.OpenSnapshot(r.store, r.dir, "")
	r.must(err)
	var backup bytes.Buffer
	r.must(snapshot.WriteBackup(&backup))
	snapshot.Close()
	r.drain(words("a", "a", "a")...)

	r.in, r.store = &feed{}, persistence.NewMemory()
	r.must(checkpoint.Restore(r.store, &backup))
	if r.drain(saved...); r.sink.Table {
		r.holds("a 1", "b 1")
	}
	r.drain(words("a")...)
	r.holds("a 2", "b 1")
}
