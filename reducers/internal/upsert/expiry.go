package upsert

import (
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// prunedTable is an empty table that is made anew each time the standbys are pruned. Its name is stored.
const prunedTable = "pruned"

// expire lets go of what the step before can no longer change.
func (o *operator) expire(now keyed.Progress) {
	for start, end := range o.awaitingQuiet.TakeDue(now.Now) {
		o.review(o.partitions[winnersID(start, end)], now)
	}
	for start, end := range o.awaitingExpiry.TakeDue(now.Expiry) {
		o.review(o.partitions[winnersID(start, end)], now)
	}
	if o.needsStandbys && !o.NewestOnly {
		o.pruneIfDue(now)
	}
}

// review drops a partition if the step before has dropped all of its windows, and no others will come to it. Otherwise
// it puts the partition on the agenda of what it waits for.
func (o *operator) review(p *partition, now keyed.Progress) {
	quietAt := max(p.winners.Changed(), p.standbys.Changed()) + int64(o.input.Keep) + 1
	switch {
	case now.Now < quietAt:
		o.awaitingQuiet.Add(quietAt, p.id.Start, p.id.End)
	case p.id.End <= now.Expiry || p.newest <= now.Expiry && !o.inSection(p, now.Expiry):
		o.drop(p)
	default:
		o.awaitingExpiry.Add(max(now.Expiry+1, min(p.newest, p.id.End)), p.id.Start, p.id.End)
	}
}

// drop forgets a partition. Its rows stay in the sink.
func (o *operator) drop(p *partition) {
	for key := range p.winners.All() {
		o.out.Forget(record.View(o.rowID(p, key)), 0)
	}
	o.state.Drop(p.id)
	o.state.Drop(p.span().Table(standbysTable))
	o.state.Drop(p.newestID())
	delete(o.partitions, p.id)
}

// pruneIfDue looks through the standbys once for each `keep`. The time of that is saved, so a restart adds no pass.
func (o *operator) pruneIfDue(now keyed.Progress) {
	id := keyed.TableID{Name: prunedTable}
	if last := o.state.Find(id); last != nil && now.Now-last.Changed() < int64(max(o.input.Keep, time.Minute)) {
		return
	}
	for _, p := range o.partitions {
		p.prune(now, o.input.Keep)
	}
	o.state.Drop(id)
	o.state.Table(id)
}
