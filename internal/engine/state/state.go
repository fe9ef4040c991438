// Package state holds an operator's keyed tables. A table is flat bytes in memory, is spilled page by page to stay
// within a budget, and writes its changes to a changelog at each commit. The package does no I/O of its own.
package state

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
)

// Config sets up a State. The zero Config gives a state that owns every key, stays in memory and logs nothing.
type Config struct {
	Groups Groups
	// Budget is the bytes of memory above which pages move to Spill.
	Budget int64
	Spill  Spill
	// Log is given each segment of the changelog in order, and must not keep the slice.
	Log func(segment []byte)
}

// State implements [keyed.State]. It is used by one goroutine at a time.
type State struct {
	config  Config
	tables  map[keyed.TableID]*table
	pending []*table // changed since the last Commit
	log     logWriter
	now     int64
	// narrowed is the range of hashes that loops see, or nil for all hashes. See [State.Narrow].
	narrowed *Hashes

	clock      uint64             // ticks when a page's memory changes, and orders the pages by last use
	resident   int64              // bytes counted against the budget
	inMemory   map[*page]struct{} // the pages that count towards resident
	spilled    int                // how many arenas and slot arrays are in the spill
	released   [][]byte           // spilled memory that no page uses, but that a caller may still be reading
	live       int64              // see [State.LiveBytes]
	largest    int64              // see [State.Scattered]
	prefetched uint64             // keeps the compiler from dropping Prefetch's loads
}

// New returns an empty state.
func New(config Config) *State {
	if config.Groups == (Groups{}) {
		config.Groups = AllGroups
	}
	if config.Spill == nil {
		config.Budget = math.MaxInt64
	}
	return &State{
		config:   config,
		tables:   map[keyed.TableID]*table{},
		inMemory: map[*page]struct{}{},
		log:      logWriter{write: config.Log},
	}
}

// tableOverhead is about what a table takes in the log beyond its entries.
const tableOverhead = 32

// Table implements [keyed.State].
func (s *State) Table(id keyed.TableID) keyed.Table { return s.table(id) }

func (s *State) table(id keyed.TableID) *table {
	t := s.tables[id]
	if t == nil {
		t = &table{state: s, id: id, changed: s.now}
		t.directory = []*page{{table: t, slots: make([]uint64, minSlots)}}
		s.tables[id] = t
		t.resize(tableOverhead)
		s.addPending(t)
	}
	return t
}

// addPending puts a table on the list that the next Commit logs.
func (s *State) addPending(t *table) {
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
		s.release(&p.spilledArena)
		s.release(&p.spilledSlots)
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

// Scattered returns the largest size in bytes that any table has had in this process. Updates to a table scatter over
// that much memory, so the size shows whether they fit in the processor's cache.
func (s *State) Scattered() int64 { return s.largest }
