package upsert

import (
	"github.com/weir/weir/internal/engine/keyed"
)

// Two things about a partition depend on the rows of all keys: its newest window, and whether it is still changing. So
// before each commit, a router sends every operator a notice for each partition that it has had rows for. A notice is a
// [row] that has only a section and an end. It counts as a retraction if all those rows were retractions.

// notices is what a router has yet to tell the operators, by partition.
type notices struct {
	byPartition map[keyed.TableID]row
	// last spares the map a look-up for each of the rows of one window.
	last row
}

// note takes in the header of a row that has been sent.
func (r *router) note(sent *row) {
	n := &r.notices
	if n.byPartition == nil {
		n.byPartition = map[keyed.TableID]row{}
	} else if sent.end == n.last.end && sent.retracted == n.last.retracted && sent.section == n.last.section {
		return
	}
	n.last = row{isNotice: true, retracted: sent.retracted, end: sent.end, section: sent.section}
	id := r.partitionID(hashOfSection(sent.section), sent.end)
	known, found := n.byPartition[id]
	if !found || !sent.retracted && (known.retracted || sent.end > known.end) {
		n.byPartition[id] = n.last
	}
}

// Flush sends the notices.
func (r *router) Flush(out keyed.Shuffle) {
	for _, notice := range r.notices.byPartition {
		r.payload = notice.append(r.payload[:0])
		for group := range uint8(keyed.KeyGroups) {
			if out.(keyed.BlockShuffle).Owner(group) == group {
				out.Send(keyed.KeyIn(group, ""), r.payload)
			}
		}
	}
	r.notices = notices{}
}

// takeNotice applies a notice that came under a key.
func (o *operator) takeNotice(p *partition, key keyed.Key, notice row) {
	if !notice.retracted {
		p.sawWindow(o.state, notice.end)
	}
	// A write that leaves nothing behind moves the table's time of change, which is saved.
	p.standbys.Put(key, nil)
	p.standbys.Delete(key)
}
