package reducers

import (
	"github.com/golang/snappy"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
)

// topJournal holds changes that have not been made to a group's list yet. Most rows of a window never lead and are
// never taken back, so they wait here in compressed runs, at a fraction of the cost of an indexed slot each.
//
// The list always has the leaders. While there is a journal it has every change too, in order, so that playing it
// leaves each row in its last form. That happens once, for good: when a leader is lost and the list may have to be
// searched, or when the journal has grown to twice what its first batch put in it.
type topJournal struct {
	runs, changes int64
	// limit is 0 until the journal's first batch ends, and then the most changes or journalPlayed.
	limit int64
}

const journalPlayed = -1

func (g *topGroup) runKey(run int64) operator.Key { return g.key(listNote, run+1, nil) }

// note puts a change in the journal, unless that is over or need not begin yet.
func (o *topOperator) note(g *topGroup, entry topEntry, trails bool) bool {
	if g.journal.limit == journalPlayed || g.journal.changes == 0 && !trails {
		return false
	}
	o.run = record.AppendBytes(o.run, entry)
	g.journal.changes++
	return true
}

// sealRun stores the changes that have been noted.
func (o *topOperator) sealRun(g *topGroup) {
	if len(o.run) > 0 {
		o.buffer = snappy.Encode(o.buffer[:cap(o.buffer)], o.run)
		g.table.Put(g.runKey(g.journal.runs), o.buffer)
		g.journal.runs++
		o.run = o.run[:0]
	}
}

func (o *topOperator) play(g *topGroup) {
	o.sealRun(g)
	for run := range g.journal.runs {
		stored, _ := g.table.Get(g.runKey(run))
		changes, err := snappy.Decode(o.buffer[:cap(o.buffer)], stored)
		if err != nil {
			panic(err) // stored pieces have checksums
		}
		g.table.Delete(g.runKey(run))
		for r := record.NewReader(changes); r.Len() > 0; {
			entry := r.Bytes()
			id, rest := cutSized(entry)
			if o.old, _, _ = g.remove(o.old[:0], id); len(rest) > 0 {
				g.add(entry)
			}
		}
	}
	g.journal = topJournal{limit: journalPlayed}
}
