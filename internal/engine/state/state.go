// Package state holds an operator's keyed tables. The store has all of the state, and memory has what is in use.
//
// In memory, a [table] is flat pages of entries. In the store it is one [part], or one for each key group once it is
// large. A part is a stack of sorted runs, followed by logs:
//
//	commit    writes the entries that have changed as a log
//	eviction  merges a part's entries in memory into a run, which replaces its logs, and frees the memory
//	first use replays a part's logs; a key that is then not in memory is looked up in the runs, a block at a time
//	compaction rewrites the parts that use the oldest segment as one run each, so that the segment can go
//
// Logs and runs are slices of segments, and each segment has a [Manifest] in the job's ledger that lists them. So
// opening a state reads no segment, and handing key groups to another operator rewrites only manifests.
//
// The package does no I/O of its own. A table's methods cannot return an error, so they panic with any error from the
// [Reader], and the job restarts from its last commit.
package state

import (
	"cmp"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
)

// Config sets up a State. The zero Config gives an empty state that owns every key, stays in memory and stores nothing.
type Config struct {
	Groups Groups
	// Budget is the bytes of memory above which parts are evicted, or 0 for no limit.
	Budget int64
	Reader Reader
	// Writer is nil for a state that is only read. Such a state may be changed, but then keeps those parts in memory.
	Writer Writer
}

// State implements [keyed.State]. It is used by one goroutine at a time.
type State struct {
	config Config
	tables map[keyed.TableID]*table
	// pending has the tables that the next commit has to describe, and dropped those that it has to delete.
	pending []*table
	dropped []keyed.TableID
	now     int64
	// narrowed is the range of hashes that loops see. See [State.Narrow].
	narrowed Hashes

	segments segments
	memory   memory
	logs     logWriter
	runs     runWriter
	lookup   lastLookup
	// loops counts those under way. They may be reading runs that have been replaced since.
	loops int
	// unfinished counts the loads, evictions and commits that have begun and not ended. After a panic it stays above 0.
	unfinished int

	entries    int64
	live       int64  // see [State.LiveBytes]
	divided    int    // the number of tables with a part for each key group
	largest    int64  // see [State.Scattered]
	prefetched uint64 // keeps the compiler from dropping Prefetch's loads
}

// New returns an empty state, whatever the config's Reader has. See [Open].
func New(config Config) *State {
	config.Groups = cmp.Or(config.Groups, AllGroups)
	return &State{
		config:   config,
		tables:   map[keyed.TableID]*table{},
		narrowed: AllHashes,
		segments: segments{reader: config.Reader, writer: config.Writer, groups: config.Groups},
		memory:   newMemory(cmp.Or(config.Budget, math.MaxInt64)),
	}
}

// tableOverhead is about what a table takes in the store beyond its name and its entries.
const tableOverhead = 64

// Table implements [keyed.State].
func (s *State) Table(id keyed.TableID) keyed.Table {
	t := s.tables[id]
	if t == nil {
		t = s.newTable(id)
		s.live += t.overhead()
		t.touch()
	}
	return t
}

func (s *State) newTable(id keyed.TableID) *table {
	t := &table{state: s, id: id}
	t.directory = []*page{{table: t, slots: make([]uint64, minSlots)}}
	t.parts = make([]part, 1)
	s.tables[id] = t
	return t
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
	return s.listTables(func(id keyed.TableID) bool { return id.Name == name })
}

// AllTables lists the tables by End, then Start.
func (s *State) AllTables() []keyed.TableID {
	return s.listTables(func(keyed.TableID) bool { return true })
}

func (s *State) listTables(include func(keyed.TableID) bool) []keyed.TableID {
	var ids []keyed.TableID
	for id := range s.tables {
		if include(id) {
			ids = append(ids, id)
		}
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
	if t.namedIn != nil {
		s.dropped = append(s.dropped, id)
	}
	for p := range t.pages(AllHashes) {
		s.memory.charge(p, 0)
	}
	for i := range t.parts {
		s.segments.release(&t.parts[i], 0)
	}
	if t.isDivided() {
		s.divided--
	}
	s.entries -= int64(t.count)
	s.live -= t.live + t.overhead()
	t.directory = nil
	t.parts = nil
	t.namedIn = nil
	delete(s.tables, id)
}

// Owns implements [keyed.State].
func (s *State) Owns(key keyed.Key) bool { return s.config.Groups.Has(key.Group()) }

// Groups returns the key groups that the state owns.
func (s *State) Groups() Groups { return s.config.Groups }

// Now implements [keyed.State].
func (s *State) Now() int64 { return s.now }

// SetNow sets the arrival time.
func (s *State) SetNow(now int64) { s.now = now }

// Narrow makes every loop over a table see only a range of hashes, until widen is called. The code that lists all of an
// operator's rows can then list a few at a time.
func (s *State) Narrow(to Hashes) (widen func()) {
	s.narrowed = to
	return func() { s.narrowed = AllHashes }
}

// LiveBytes is about what the state takes in the store when that is fully compacted.
func (s *State) LiveBytes() int64 { return s.live }

// Entries counts the entries of all tables. If the key groups have changed, it is exact only after the first commit.
func (s *State) Entries() int64 { return s.entries }

// Scattered returns the largest size in bytes that any table has had in this process. Updates to a table scatter over
// that much memory, so the size shows whether they fit in the processor's cache.
func (s *State) Scattered() int64 { return s.largest }

// Evicts reports whether the state has outgrown its budget.
func (s *State) Evicts() bool { return s.memory.hasEvicted }
