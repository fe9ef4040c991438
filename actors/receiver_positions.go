package actors

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// positions is how far one receiver's actor has read.
type positions struct {
	plan  *job.Receiver
	saved *checkpoint.Checkpoint
	// current goes by split, and moved has those that have changed in the open epoch. A nil value ends a split.
	current, moved map[string][]byte
	// uncommitted has what has moved in each epoch that is reported and not committed, if anything has.
	uncommitted [][]spi.Position
	// unread goes by [spi.Part], and is nil until the reader has listed its parts.
	unread map[string]int64
}

func newPositions(plan *job.Receiver, saved *checkpoint.Checkpoint) positions {
	p := positions{plan: plan, saved: saved, current: map[string][]byte{}, moved: map[string][]byte{}}
	for split, entry := range saved.Under(checkpoint.Position.Key(plan.Number)) {
		p.current[split] = entry.Value
	}
	return p
}

func (p *positions) afterRead(outcome readOutcome) {
	switch {
	case outcome == readFailed:
		// The next reader lists its own parts, and one that it lacks must not hold time back.
		p.unread = nil
	case p.unread == nil && p.plan.Spreads:
		// A share may have no parts at all.
		p.unread = map[string]int64{}
	}
}

func (p *positions) move(chunk *spi.Chunk) {
	for _, position := range chunk.Positions {
		p.moved[position.Split] = position.Value
		p.current[position.Split] = position.Value
		if position.Value == nil {
			delete(p.current, position.Split)
		}
	}
	for _, part := range chunk.Parts {
		if p.unread == nil {
			p.unread = map[string]int64{}
		}
		p.unread[part.Name] = part.Unread
		if part.Gone {
			delete(p.unread, part.Name)
		}
	}
}

func (p *positions) haveMoved() bool { return len(p.moved) > 0 }

func (p *positions) unreadInAll() (total int64) {
	for _, unread := range p.unread {
		total += unread
	}
	return total
}

// caughtUpParts returns [epoch.Report.Parts]. An input that has listed no parts counts as one part with no name.
func (p *positions) caughtUpParts(allCaughtUp, canRead bool) map[string]bool {
	if p.unread == nil {
		return map[string]bool{"": allCaughtUp && canRead}
	}
	parts := map[string]bool{}
	for name, unread := range p.unread {
		parts[name] = unread == 0 && canRead
	}
	return parts
}

// endEpoch returns the changes that commit the epoch's positions.
func (p *positions) endEpoch() []persistence.Change {
	if !p.haveMoved() {
		return nil
	}
	var changes []persistence.Change
	var reported []spi.Position
	for split, value := range p.moved {
		change := checkpoint.SetBytes(checkpoint.Position.Key(p.plan.Number)+split, value)
		change.Delete = value == nil
		change.Segment = p.saved.Get(change.Key).Segment // A split that came with a backup has a segment.
		changes = append(changes, change)
		reported = append(reported, spi.Position{Split: split, Value: value})
	}
	p.uncommitted = append(p.uncommitted, reported)
	p.moved = map[string][]byte{}
	return changes
}

// takeCommitted returns the oldest positions that were reported.
func (p *positions) takeCommitted() []spi.Position {
	committed := p.uncommitted[0]
	p.uncommitted = p.uncommitted[1:]
	return committed
}
