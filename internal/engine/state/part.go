package state

import (
	"iter"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
)

// part is the unit in which a table is stored, loaded and evicted. A small table is one part, which costs little however
// many windows there are. A large one has a part for each key group, so that no step needs more than one group's data.
type part struct {
	// runs and logs are oldest first, and every log is newer than every run that shares a key group with it.
	runs []*run
	logs []slice

	count     int
	live      int64
	residence residence
	// searches counts the keys that were looked for in the runs since the part was last evicted.
	searches int
	// loggedMarks is the [slice.marks] of the last log that has marks.
	loggedMarks uint32
	// uncounted says that count and live are unknown, and stand at 0. They were saved for other key groups.
	uncounted bool
	// The next commit has to save the size of a part that is recounted, and to delete the slices of one that is cleared.
	recounted, cleared bool
}

// residence says how much of a part is in memory.
type residence uint8

const (
	// whole has every entry in memory.
	whole residence = iota
	// overlaid has in memory every entry that differs from the runs, and a tombstone for each that has been deleted.
	overlaid
	// unread has nothing in memory, and has logs to replay.
	unread
)

// slice is a range of a segment that belongs to one part. It holds only for the key groups of the segment's manifest.
type slice struct {
	segment        *segment
	offset, length int
	checksum       uint32
	// marks is 0 if no entry is marked. Otherwise the marks count only while it equals [table.markEra].
	marks uint32
}

// dividedFrom is the size from which a table has a part for each key group.
const dividedFrom = 256 << 10

func (p *part) isStored() bool { return len(p.runs)+len(p.logs) > 0 }

// slices yields the indexes of the runs' pieces, and then the logs.
func (p *part) slices() iter.Seq[*slice] {
	return func(yield func(*slice) bool) {
		for _, r := range p.runs {
			for _, piece := range r.pieces {
				if !yield(&piece.index) {
					return
				}
			}
		}
		for i := range p.logs {
			if !yield(&p.logs[i]) {
				return
			}
		}
	}
}

// storedResidence is that of a part with nothing in memory.
func (p *part) storedResidence() residence {
	switch {
	case len(p.logs) > 0:
		return unread
	case len(p.runs) > 0:
		return overlaid
	}
	return whole
}

func (t *table) isDivided() bool { return len(t.parts) > 1 }

// partAt returns the index of the part that holds a hash.
func (t *table) partAt(hash uint32) int { return int(uint64(hash) * uint64(len(t.parts)) >> 32) }

// partsIn returns the range of the indexes of the parts that hold some hashes.
func (t *table) partsIn(hashes Hashes) (from, to int) {
	return t.partAt(uint32(hashes.From)), t.partAt(uint32(hashes.To-1)) + 1
}

func (t *table) hashesOf(index int) Hashes {
	if t.isDivided() {
		return HashesOf(uint8(index))
	}
	return AllHashes
}

func (t *table) setResidence(p *part, r residence) {
	if p.residence != whole {
		t.partial--
	}
	if r != whole {
		t.partial++
	}
	p.residence = r
}

// resize adds to the size of a part, and so of the table and the state.
func (t *table) resize(p *part, entries int, bytes int64) {
	s := t.state
	p.count += entries
	t.count += entries
	s.entries += int64(entries)
	p.live += bytes
	t.live += bytes
	s.live += bytes
	s.largest = max(s.largest, t.live)
}

// divide gives a table a part for each key group. The new parts share the old slices, so nothing is rewritten.
func (t *table) divide() {
	s := t.state
	old := &t.parts[0]
	t.resize(old, -old.count, -old.live)
	t.parts = old.divided(s.config.Groups)
	s.divided++
	t.partial = 0
	for i := range t.parts {
		p := &t.parts[i]
		s.segments.retain(p)
		if len(p.runs) > 0 || old.residence == unread && p.isStored() {
			t.setResidence(p, old.residence)
		}
	}
	s.segments.release(old, 0)
	t.countEntries(AllHashes)
}

// divided returns a part for each key group, with the slices that hold for that group. They are uncounted.
func (p *part) divided(owned Groups) []part {
	parts := make([]part, keyed.KeyGroups)
	for group := range owned.All() {
		parts[group] = part{
			runs: slices.DeleteFunc(slices.Clone(p.runs), func(r *run) bool { return !r.groups().Has(group) }),
			logs: slices.DeleteFunc(slices.Clone(p.logs), func(l slice) bool { return !l.segment.groups.Has(group) }),

			loggedMarks: p.loggedMarks,
			cleared:     p.cleared,
			uncounted:   true,
		}
	}
	return parts
}

// countEntries finds the sizes of the parts that hold some hashes, which must stand at 0.
func (t *table) countEntries(hashes Hashes) {
	for key, value := range t.within(hashes, false) {
		t.resize(&t.parts[t.partAt(key.Hash)], 1, entryBytes(key, value))
	}
	from, to := t.partsIn(hashes)
	for i := from; i < to; i++ {
		t.parts[i].uncounted = false
		t.parts[i].recounted = true
	}
	t.addPending()
}

// countUncounted makes the table's size exact.
func (t *table) countUncounted() {
	if !t.hasUncounted {
		return
	}
	t.hasUncounted = false
	for i := range t.parts {
		if t.parts[i].uncounted {
			t.countEntries(t.hashesOf(i))
		}
	}
}
