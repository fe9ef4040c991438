package lawtest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/plugin/spi"
)

// ordeal takes a job through its input in many runs, each with its own settings and its own kind of end.
type ordeal struct {
	dice
	*rig
	// job is the job file but for its batch, which is one of batches.
	job     string
	batches []string
	// unsent is the input that the feeds have yet to get.
	unsent map[string][]string
}

func newOrdeal(r *rig, d dice, input map[string][]string, batches ...string) *ordeal {
	o := &ordeal{dice: d, rig: r, job: r.text, batches: batches, unsent: maps.Clone(input)}
	r.feed("labels").add(o.unsent["labels"]...)
	delete(o.unsent, "labels")
	return o
}

// send gives each feed, on average, one part in so many of what it has yet to get.
func (o *ordeal) send(parts int) {
	for _, name := range slices.Sorted(maps.Keys(o.unsent)) {
		lines := o.unsent[name]
		n := len(lines)
		if parts > 1 {
			n = min(n, o.IntN(2*n/parts+2))
		}
		o.feed(name).add(lines[:n]...)
		o.unsent[name] = lines[n:]
		o.note("  %s gets %d lines", name, n)
	}
}

func (o *ordeal) begin(mode spi.Mode) *run {
	config := actors.Config{Mode: mode, Cores: pick(o.dice, 1, 2, 3, 5), Memory: pick[int64](o.dice, 0, 0, 256<<10, 16<<10)}
	batch := pick(o.dice, o.batches...)
	o.text = fmt.Sprintf("batch: %s\n%s", batch, o.job)
	o.chunkLines.Store(pick[int64](o.dice, 1, 3, 20, 5000))
	o.sinkLag.Store(pick[int64](o.dice, 0, 0, 3))
	o.hiccup.callsLeft.Store(pick[int64](o.dice, 0, 0, 0, 0, 0, 0, 2, 9))
	o.note("%s: batch %s, %d cores, memory %d, chunks of %d lines, sink lag %d, hiccup at call %d",
		modeNames[mode], batch, config.Cores, config.Memory, o.chunkLines.Load(), o.sinkLag.Load(),
		o.hiccup.callsLeft.Load())
	return o.start(config)
}

// finite runs the job to the end of its input so far, and has the result checked.
func (o *ordeal) finite(mode spi.Mode, check func(*run)) {
	r := o.begin(mode)
	o.must(r.end())
	check(r)
	r.close()
	if o.t.Failed() {
		o.t.FailNow()
	}
}

// dawdle only chooses the moment of what comes next. Nothing depends on how long it takes.
func (o *ordeal) dawdle() { time.Sleep(time.Duration(o.IntN(1<<o.IntN(16))) * time.Microsecond) }

func (o *ordeal) interrupted() {
	mode := pick(o.dice, spi.Follow, spi.Follow, spi.Follow, spi.Drain)
	o.send(8)
	r := o.begin(mode)
	for range o.IntN(5) {
		if mode == spi.Follow {
			r.awaitRead()
			r.awaitBatches(pick[uint64](o.dice, 0, 0, 3))
			o.send(8)
		}
	}
	if o.dawdle(); o.oneIn(3) {
		o.note("  stopped")
		r.stop()
		return
	}
	o.note("  killed")
	r.Abort()
	if err := r.end(); !errors.Is(err, actors.ErrAborted) {
		o.must(err)
	}
	r.close()
}

// undergo calls check after each drain, the last of which has had all the input.
func (o *ordeal) undergo(check func(*run)) {
	for range 1 + o.IntN(4) {
		if o.oneIn(3) {
			o.send(4)
			o.finite(spi.Drain, check)
		} else {
			o.interrupted()
		}
	}
	o.send(1)
	o.finite(spi.Drain, check)
}
