package upsert

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

// The names of a partition's tables, which are stored.
const (
	winnersTable  = "rows"
	standbysTable = "behind"
	// newestTable is an empty table whose ID holds the hash of the section, and the partition's newestRow.
	newestTable = "newest"
)

// partition is the part of the state that is dropped together: one section or, if the key holds the window, one hour of
// one section. Its tables' IDs have the hash of the section as their Start, and the end of the hour as their End.
type partition struct {
	id keyed.TableID
	// winners has each key's winner, or its retraction until the batch ends.
	winners keyed.Table
	// standbys has a list for each key. No standby is of a newer window than its winner.
	standbys keyed.Table
	// newest is the end of the newest window that has had a row, or that has closed after it. oldest is the end of the
	// oldest window whose rows may still be there, which matters only under NewestOnly.
	newest, oldest int64
	// newestRow is what newest was before the watermark moved it.
	newestRow int64
	// isChanged is true while the partition is in the operator's list of changed partitions.
	isChanged bool

	keyBuffer, buffer []byte
}

func winnersID(start, end int64) keyed.TableID {
	return keyed.TableID{Name: winnersTable, Start: start, End: end}
}

func hashOfSection(section string) int64 { return int64(xxh3.HashString(section)) }

func (u *plan) partitionID(sectionHash, windowEnd int64) keyed.TableID {
	id := winnersID(sectionHash, math.MaxInt64)
	if u.keyHasWindow {
		const hour = int64(time.Hour)
		id.End = windowEnd - windowEnd%hour + hour
	}
	return id
}

func openPartition(state keyed.State, id keyed.TableID) *partition {
	p := &partition{id: id, newest: math.MinInt64, newestRow: math.MinInt64, oldest: math.MaxInt64}
	p.winners = state.Table(id)
	p.standbys = state.Table(p.span().Table(standbysTable))
	return p
}

// span returns the two numbers of the partition's ID, which are also part of its rows' IDs.
func (p *partition) span() windows.Span { return windows.Span{Start: p.id.Start, End: p.id.End} }

func (p *partition) newestID() keyed.TableID {
	return keyed.TableID{Name: newestTable, Start: p.id.Start, End: p.newestRow}
}

// sawWindow notes that a window has had a row, and saves that if the window is the newest.
func (p *partition) sawWindow(state keyed.State, end int64) {
	p.newest = max(p.newest, end)
	if end > p.newestRow {
		state.Drop(p.newestID())
		p.newestRow = end
		state.Table(p.newestID())
	}
}

// sawWinner is sawWindow for a row that is among the winners.
func (p *partition) sawWinner(state keyed.State, end int64) {
	p.sawWindow(state, end)
	p.oldest = min(p.oldest, end)
}

func (p *partition) setWinner(key keyed.Key, r row) {
	p.buffer = r.append(p.buffer[:0])
	p.winners.Put(key, p.buffer)
}

// loadStandbys returns a key's list, whose counts are stored in its first extra entry.
func (p *partition) loadStandbys(key keyed.Key) rows.List {
	list := rows.List{Table: p.standbys, Owner: key, KeyBuffer: &p.keyBuffer}
	if p.standbys.Len() == 0 {
		return list
	}
	if counts, found := p.standbys.Get(list.ExtraKey(0)); found {
		r := record.NewReader(counts)
		list.Slots = r.Varint()
		list.Live = r.Varint()
	}
	return list
}

func (p *partition) saveStandbys(list *rows.List) {
	list.Compact()
	if list.Live == 0 {
		p.standbys.Delete(list.ExtraKey(0))
		return
	}
	p.buffer = binary.AppendVarint(p.buffer[:0], list.Slots)
	p.buffer = binary.AppendVarint(p.buffer, list.Live)
	p.standbys.Put(list.ExtraKey(0), p.buffer)
}

func (p *partition) addStandby(key keyed.Key, r row) {
	list := p.loadStandbys(key)
	p.buffer = r.append(p.buffer[:0])
	list.Add(p.buffer)
	p.saveStandbys(&list)
}

func (p *partition) removeStandby(key keyed.Key, id string) {
	if list := p.loadStandbys(key); list.Live > 0 {
		p.buffer, _, _ = list.Remove(p.buffer[:0], []byte(id))
		p.saveStandbys(&list)
	}
}

// takeBestStandby takes out the row that is to replace a winner whose window has that end.
func (p *partition) takeBestStandby(key keyed.Key, end int64) (best row, found bool) {
	list := p.loadStandbys(key)
	// The search starts at the last to come, and can stop at a row of the winner's own window.
	for slot := list.Slots - 1; slot >= 0 && (!found || best.end < end); slot-- {
		stored, filled := list.Get(slot)
		if !filled {
			continue
		}
		if r := readRow(stored); !found || r.end > best.end {
			best = r
			found = true
		}
	}
	if !found {
		return row{}, false
	}
	taken, _, _ := list.Remove(nil, []byte(best.id))
	p.saveStandbys(&list)
	return readRow(taken), true
}

func (p *partition) dropStandbys(key keyed.Key, unwanted func(row) bool) {
	list := p.loadStandbys(key)
	before := list.Live
	for _, stored := range list.Between(0, list.Slots) {
		if r := readRow(stored); unwanted(r) {
			p.buffer, _, _ = list.Remove(p.buffer[:0], []byte(r.id))
		}
	}
	if list.Live < before {
		p.saveStandbys(&list)
	}
}

// prune drops the standbys that can never win, because a better row is final: the step before has dropped
// that row's window, and so will never retract it.
func (p *partition) prune(now keyed.Progress, keep time.Duration) {
	if p.standbys.Len() == 0 {
		return
	}
	isFinal := func(r row) bool { return r.end <= now.Expiry && now.Now-r.arrived > int64(keep) }
	for key, winner := range p.winners.All() {
		newestFinal := int64(math.MinInt64)
		list := p.loadStandbys(key)
		for _, stored := range list.Between(0, list.Slots) {
			if r := readRow(stored); isFinal(r) {
				newestFinal = max(newestFinal, r.end)
			}
		}
		winnerIsFinal := isFinal(readRow(winner))
		p.dropStandbys(key, func(r row) bool { return winnerIsFinal || r.end < newestFinal })
	}
}
