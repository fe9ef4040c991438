package coordinator

import (
	"errors"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// Past these, reading pauses.
const (
	// outboxLimit is for each sink.
	outboxLimit      = 1 << 30
	deadLettersLimit = 4 << 30
)

// receivers is the coordinator's view of the receivers' actors.
type receivers struct {
	all []epoch.ReceiverID
	// reading has those whose input has not ended.
	reading map[epoch.ReceiverID]bool
	// unacknowledged counts the commits that they have yet to act on.
	unacknowledged int
	// paused is what they were last told, and overLimit says which limit keeps them so, if one does.
	paused    bool
	overLimit string
}

func newReceivers(layout message.Layout) receivers {
	r := receivers{all: layout.Receivers(layout.Plan.Receivers...), reading: map[epoch.ReceiverID]bool{}}
	for _, id := range r.all {
		r.reading[id] = true
	}
	return r
}

func (c *Coordinator) sendReceivers(m any) {
	for _, id := range c.receivers.all {
		c.send(message.ReceiverAt(id), m)
	}
}

// checkLimits sees whether too much output or too many dead letters have piled up.
func (c *Coordinator) checkLimits() {
	reason := ""
	for _, q := range c.sinks {
		if q.bytes >= outboxLimit {
			reason = fmt.Sprintf("sink %s is %s behind", q.plan.Handle, humanize.IBytes(outboxLimit))
		}
	}
	if c.commits.deadLetters.Bytes >= deadLettersLimit {
		reason = fmt.Sprintf("dead letters have reached %s; save them with `weir dead`, and start again with `--reset %s`",
			humanize.IBytes(deadLettersLimit), job.ResetDeadLetters)
		if c.config.Finite {
			c.fail(spi.Fatal(errors.New(reason)))
		}
	}
	c.receivers.overLimit = reason
}

// pauseOrResume also keeps the receivers paused until the sinks' first hooks have run, which may well make the input.
func (c *Coordinator) pauseOrResume() {
	isUnprepared := func(q *sinkQueue) bool { return q.needsBefore }
	paused := c.config.ReadNothing || c.receivers.overLimit != "" || slices.ContainsFunc(c.sinks, isUnprepared)
	if paused != c.receivers.paused {
		c.receivers.paused = paused
		c.sendReceivers(message.Pause{Paused: paused})
	}
}
