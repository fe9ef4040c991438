// Package state holds an operator's keyed tables: flat in memory, paged out to stay within a budget, and written to a
// log of changes for each commit. It does no I/O of its own.
package state

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
)

// Groups is a range of key groups, [From, To).
type Groups struct{ From, To int }

// AllGroups is the range of a lone operator.
var AllGroups = Groups{0, keyed.KeyGroups}

// Has reports whether a key group is in the range.
func (g Groups) Has(group uint8) bool { return g.From <= int(group) && int(group) < g.To }

// Overlaps reports whether two ranges share a group.
func (g Groups) Overlaps(other Groups) bool { return g.From < other.To && other.From < g.To }

// Config sets up a State. Its zero value is one that owns every key, stays in memory and logs nothing.
type Config struct {
	Groups Groups
	// Budget is the memory above which pages go to Spill.
	Budget int64
	Spill  Spill
	// Log is given each piece of the log in order, and must not keep it.
	Log func(piece []byte)
}

// State implements [keyed.State]. It is used by one goroutine at a time.
type State struct {
	config  Config
	tables  map[keyed.TableID]*table
	pending []*table // changed since the last Commit
	log     logWriter
	now     int64
	// narrowed is nil unless loops are to see only some hashes.
	narrowed *Hashes

	clock      uint64 // counts changes in the pages' memory, to tell which were used last
	resident   int64
	inMemory   map[*page]struct{} // those that count towards resident
	spilled    int                // arenas and slots that the spill holds
	released   [][]byte           // those that pages have left, which a caller may still be reading
	live       int64
	largest    int64
	prefetched uint64 // keeps the compiler from dropping Prefetch's loads
}

// New returns an empty state.
func New(config Config) *State {
	if config.Groups == (Groups{}) {
		config.Groups = AllGroups
	}
	if config.Spill == nil {
		config.Budget = math.MaxInt64
	}
	return &State{config: config, tables: map[keyed.TableID]*table{}, inMemory: map[*page]struct{}{}, log: logWriter{write: config.Log}}
}

// tableOverhead is about what a table takes in the log beyond its entries.
const tableOverhead = 32

// Table implements [keyed.State].
func (s *State) Table(id keyed.TableID) keyed.Table { return s.table(id) }

func (s *State) table(id keyed.TableID) *table {
	t := s.tables[id]
	if t == nil {
		t = &table{state: s, id: id, changed: s.now}
		t.directory = []*page{{table: t, slots: make([]uint64, leastSlots)}}
		s.tables[id] = t
		t.resize(tableOverhead)
		s.enlist(t)
	}
	return t
}

func (s *State) enlist(t *table) {
	t.pending = true
	s.pending = append(s.pending, t)
}

// Find implements [keyed.State].
func (s *State) Find(id keyed.TableID) keyed.Table {
	if t := s.tables[id]; t != nil {
		return t
	}
	return nil
}

// Tables implements [keyed.State].
func (s *State) Tables(name string) []keyed.TableID {
	return slices.DeleteFunc(s.AllTables(), func(id keyed.TableID) bool { return id.Name != name })
}

// AllTables lists the tables by End, then Start.
func (s *State) AllTables() []keyed.TableID {
	ids := make([]keyed.TableID, 0, len(s.tables))
	for id := range s.tables {
		ids = append(ids, id)
	}
	slices.SortFunc(ids, func(a, b keyed.TableID) int {
		return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start), cmp.Compare(a.Name, b.Name))
	})
	return ids
}

// Drop implements [keyed.State].
func (s *State) Drop(id keyed.TableID) {
	t := s.tables[id]
	if t == nil {
		return
	}
	if t.logged {
		s.log.drop(t)
	}
	for p := range t.pages() {
		s.release(&p.heldArena)
		s.release(&p.heldSlots)
		s.setCharge(p, 0)
	}
	s.live -= t.live
	t.directory = nil
	delete(s.tables, id)
}

// Owns implements [keyed.State].
func (s *State) Owns(key keyed.Key) bool { return s.config.Groups.Has(key.Group()) }

// Now implements [keyed.State].
func (s *State) Now() int64 { return s.now }

// SetNow sets the arrival time.
func (s *State) SetNow(now int64) { s.now = now }

// LiveBytes is about the size of a snapshot.
func (s *State) LiveBytes() int64 { return s.live }

// Entries counts the entries of all tables.
func (s *State) Entries() (n int64) {
	for _, t := range s.tables {
		n += int64(t.count)
	}
	return n
}

// Scattered is the most that any table has held in this process, in bytes: the range over which its keys scatter.
func (s *State) Scattered() int64 { return s.largest }
