package dataflow

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// timeAssigner runs a `time` step: it gives each row its event time, and reports the greatest for the watermark.
type timeAssigner struct {
	node   *node
	parser *timetext.Parser

	times []int64
	kept  []int32
	taken record.Block
}

func newTimeAssigner(n *node) *timeAssigner {
	return &timeAssigner{node: n, parser: n.Clock.NewParser()}
}

func (a *timeAssigner) run(in *frame) {
	n := a.node
	latest := a.parse(in)
	if len(a.kept) == 0 {
		return
	}
	n.out = frame{Block: in.Block, node: n, parent: in}
	if len(a.kept) < in.Len {
		a.taken.Take(&in.Block, a.kept)
		n.out.Block = a.taken
		n.out.from = a.kept
	}
	n.out.Times = a.times
	n.out.Starts = nil

	p := n.pipeline
	p.recorder.EventTime(epoch.ClockInput{Clock: n.Step.Index, Producer: p.producer.Index, Part: p.part}, latest)
	n.counts().Out += int64(len(a.kept))
	n.pass()
}

// parse fills times and kept, rejects the other rows, and returns the greatest time.
func (a *timeAssigner) parse(in *frame) (latest int64) {
	n := a.node
	limit := min(n.pipeline.env.Now().UnixNano()+int64(n.Clock.Ahead), windows.Latest)
	times := slices.Grow(a.times[:0], in.Len)
	kept := slices.Grow(a.kept[:0], in.Len)
	latest = math.MinInt64
	for row, v := range in.Column(n.Clock.Field, &n.scratch) {
		t, err := a.parser.Parse(v)
		if err != nil || t > limit || t < windows.Earliest {
			n.Reject(row, a.refusal(v, t, err))
			continue
		}
		times = append(times, t)
		kept = append(kept, int32(row))
		latest = max(latest, t)
	}
	a.times = times
	a.kept = kept
	return latest
}

func (a *timeAssigner) refusal(v record.Value, t int64, err error) error {
	clock := a.node.Clock
	shown := time.Unix(0, t).In(a.node.pipeline.env.Plan.Zone).Format(time.RFC3339)
	switch {
	case v.IsNull():
		return fmt.Errorf("it has no time in %q", clock.Field)
	case err != nil:
		return fmt.Errorf("%s: %w", clock.Field, err)
	case t < windows.Earliest:
		return fmt.Errorf("%s: %s is before the earliest time that a window can hold", clock.Field, shown)
	}
	return fmt.Errorf("%s: %s is further past the clock than `ahead` allows (%s)", clock.Field, shown, clock.Ahead)
}
