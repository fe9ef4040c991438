package top

import (
	"github.com/klauspost/compress/snappy"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// journal holds changes that have not been made to a group's list yet. Most rows of a window never lead and are never
// retracted, so they wait here in compressed runs, at a fraction of the cost of an indexed slot each.
//
// The list always has the leaders. While there is a journal it has every change too, in order, so that replaying it
// leaves each row in its last form. That happens once, for good: when a leader is lost and the list may have to be
// searched, or when the journal has grown to twice what its first batch put in it.
type journal struct {
	runs, changes int64
	// limit is 0 until the journal's first batch ends. Then it is the most changes allowed, or journalReplayed.
	limit int64
}

const journalReplayed = -1

func (j *journal) isFull() bool { return j.limit > 0 && j.changes > j.limit }

func (g *group) runKey(run int64) keyed.Key { return g.ExtraKey(run + 1) }

// addToJournal reports whether the journal took a change. Only a row that does not lead starts a journal, and one that
// has been replayed takes nothing.
func (o *operator) addToJournal(g *group, e entry, addsNonLeader bool) bool {
	if g.journal.limit == journalReplayed || g.journal.changes == 0 && !addsNonLeader {
		return false
	}
	o.run = record.AppendBytes(o.run, e)
	g.journal.changes++
	return true
}

// storeRun stores the changes that addToJournal has gathered.
func (o *operator) storeRun(g *group) {
	if len(o.run) == 0 {
		return
	}
	o.buffer = snappy.Encode(o.buffer[:cap(o.buffer)], o.run)
	g.Table.Put(g.runKey(g.journal.runs), o.buffer)
	g.journal.runs++
	o.run = o.run[:0]
}

// replayJournal makes the journal's changes to the list.
func (o *operator) replayJournal(g *group) {
	o.storeRun(g)
	for run := range g.journal.runs {
		stored, _ := g.Table.Get(g.runKey(run))
		changes, err := snappy.Decode(o.buffer[:cap(o.buffer)], stored)
		if err != nil {
			panic(err) // stored segments have checksums, so only a bug gets here
		}
		g.Table.Delete(g.runKey(run))
		for r := record.NewReader(changes); r.Len() > 0; {
			e := r.Bytes()
			id, rest := codec.CutSized(e)
			o.removeFromList(g, id)
			if len(rest) > 0 {
				g.Add(e)
			}
		}
	}
	g.journal = journal{limit: journalReplayed}
}
