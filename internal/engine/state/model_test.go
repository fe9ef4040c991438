package state

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/keyed"
)

// memorySpill spoils what is freed, so that any later use of it shows.
type memorySpill struct{ pages map[*byte]bool }

func newMemorySpill() *memorySpill { return &memorySpill{pages: map[*byte]bool{}} }

func (s *memorySpill) Hold(data []byte) ([]byte, error) {
	held := bytesOf(make([]uint64, len(data)/8+1))[:len(data):len(data)]
	copy(held, data)
	s.pages[&held[0]] = true
	return held, nil
}

func (s *memorySpill) Free(held []byte) {
	extent := &held[0]
	if !s.pages[extent] {
		panic("a page was freed twice")
	}
	copy(held, bytes.Repeat([]byte{0xff}, len(held)))
	delete(s.pages, extent)
}

// journal keeps the pieces of a log.
type journal struct{ pieces [][]byte }

func (j *journal) write(piece []byte) { j.pieces = append(j.pieces, bytes.Clone(piece)) }

func (j *journal) size() (n int) {
	for _, piece := range j.pieces {
		n += len(piece)
	}
	return n
}

func (j *journal) replay(tb testing.TB, config Config) *State {
	tb.Helper()
	s := New(config)
	for _, piece := range j.pieces {
		if err := s.Replay(piece); err != nil {
			tb.Fatal(err)
		}
	}
	return s
}

type modelEntry struct {
	value  string
	marked bool
}

type modelTable struct {
	entries map[keyed.Key]modelEntry
	changed int64
}

type model map[keyed.TableID]*modelTable

func (m model) within(groups Groups) model {
	part := model{}
	for id, table := range m {
		part[id] = &modelTable{maps.Clone(table.entries), table.changed}
		maps.DeleteFunc(part[id].entries, func(key keyed.Key, _ modelEntry) bool { return !groups.Has(key.Group()) })
	}
	return part
}

func (m model) check(t *testing.T, s *State) {
	t.Helper()
	if got := s.AllTables(); len(got) != len(m) {
		t.Fatalf("there are %d tables, want %d: %v", len(got), len(m), got)
	}
	var entries, live int64
	for id, want := range m {
		table := s.Find(id)
		if table == nil {
			t.Fatalf("table %v is missing", id)
		}
		if table.Len() != len(want.entries) || table.Changed() != want.changed {
			t.Fatalf("%v has %d entries and changed at %d, want %d and %d", id, table.Len(), table.Changed(), len(want.entries), want.changed)
		}
		marked := map[keyed.Key]bool{}
		for key := range table.Marked() {
			marked[key] = true
		}
		seen := 0
		for key, value := range table.All() {
			e, found := want.entries[key]
			if got, _ := table.Get(key); !found || e.value != string(value) || e.value != string(got) || e.marked != marked[key] {
				t.Fatalf("%v: %q has %d bytes and mark %t, want %d and %t (in the model: %t)", id, key.Text, len(value), marked[key], len(e.value), e.marked, found)
			}
			delete(marked, key)
			seen, live = seen+1, live+int64(len(key.Text)+len(value)+entryOverhead)
		}
		if seen != len(want.entries) || len(marked) > 0 {
			t.Fatalf("%v: the loop gave %d of %d entries, and %d marks have no entry", id, seen, len(want.entries), len(marked))
		}
		entries, live = entries+int64(seen), live+tableOverhead
	}
	if s.Entries() != entries || s.LiveBytes() != live {
		t.Fatalf("the state counts %d entries in %d bytes, want %d in %d", s.Entries(), s.LiveBytes(), entries, live)
	}
}

type workload struct {
	name                  string
	seeds, steps, batch   int
	tables, keys, longest int
	budget                int64
	// oneGroup makes all hashes start alike, so that a split may leave one half empty.
	oneGroup, splits bool
}

// trial does the same to a state and to its model.
type trial struct {
	workload
	t      *testing.T
	random *rand.Rand
	noise  []byte
	state  *State
	log    *journal
	model  model
	now    int64

	sawSplit, sawPaging bool
}

func (r *trial) config(groups Groups, log *journal) Config {
	config := Config{Groups: groups}
	if log != nil {
		config.Log = log.write
	}
	if r.budget > 0 {
		config.Budget, config.Spill = r.budget, newMemorySpill()
	}
	return config
}

func (r *trial) key() keyed.Key {
	text := ""
	if n := r.random.IntN(r.keys); n > 0 {
		text = strconv.Itoa(n)
	}
	if r.oneGroup {
		return keyed.KeyIn(77, text)
	}
	return keyed.NewKey(text)
}

func (r *trial) table() keyed.TableID {
	n := int64(r.random.IntN(r.tables))
	id := keyed.TableID{Name: "t" + strconv.FormatInt(n%2, 10), Start: -n, End: n}
	if r.state.Table(id); r.model[id] == nil {
		r.model[id] = &modelTable{map[keyed.Key]modelEntry{}, r.now}
	}
	return id
}

func (r *trial) change(id keyed.TableID, key keyed.Key) {
	table, want := r.state.Table(id), r.model[id]
	e, found := want.entries[key]
	if got, ok := table.Get(key); ok != found || string(got) != e.value {
		r.t.Fatalf("Get(%q) gave %d bytes and %t, want %d and %t", key.Text, len(got), ok, len(e.value), found)
	}
	data := r.noise[r.random.IntN(256):][:r.random.IntN(r.random.IntN(r.longest)+1)]
	switch op := r.random.IntN(10); {
	case op < 4:
		table.Put(key, data)
		want.entries[key], want.changed = modelEntry{string(data), e.marked}, r.now
	case op < 7:
		table.Append(key, data)
		want.entries[key], want.changed = modelEntry{e.value + string(data), e.marked}, r.now
	case op < 8:
		if table.Delete(key); found {
			delete(want.entries, key)
			want.changed = r.now
		}
	case found:
		table.Mark(key)
		want.entries[key] = modelEntry{e.value, true}
	}
}

// loop changes the entry that it is at, and other tables, and must still meet each entry once.
func (r *trial) loop(id keyed.TableID, markedOnly bool) {
	due, entries := maps.Clone(r.model[id].entries), r.state.Table(id).All()
	if markedOnly {
		entries = r.state.Table(id).Marked()
		maps.DeleteFunc(due, func(_ keyed.Key, e modelEntry) bool { return !e.marked })
	}
	stopAt := r.random.IntN(4*len(due) + 1)
	for key, value := range entries {
		if e, found := due[key]; !found || e.value != string(value) {
			r.t.Fatalf("the loop gave %q twice, or with the wrong value", key.Text)
		}
		if delete(due, key); len(due) == stopAt {
			return
		}
		for range r.random.IntN(3) {
			r.change(id, keyed.Key{Text: strings.Clone(key.Text), Hash: key.Hash})
		}
		if other := r.table(); other != id && r.random.IntN(4) == 0 {
			r.change(other, r.key())
		}
	}
	if len(due) > 0 {
		r.t.Fatalf("the loop missed %d entries", len(due))
	}
}

// rescale replays the log into three ranges, and absorbs those into one state again.
func (r *trial) rescale() {
	cuts := []int{0, 1 + r.random.IntN(60), 61 + r.random.IntN(60), keyed.KeyGroups}
	log := &journal{}
	merged := New(r.config(AllGroups, log))
	for i := range 3 {
		groups := Groups{cuts[i], cuts[i+1]}
		part := r.log.replay(r.t, r.config(groups, nil))
		r.model.within(groups).check(r.t, part)
		merged.Absorb(part)
		model{}.check(r.t, part)
	}
	merged.Snapshot()
	r.state, r.log = merged, log
}

func (r *trial) commit() {
	r.state.Commit()
	r.sawPaging = r.sawPaging || r.state.Paging()
	for _, table := range r.state.tables {
		r.sawSplit = r.sawSplit || table.depth > 0
	}
	switch r.random.IntN(6) {
	case 0:
		r.log.pieces = nil
		r.state.Snapshot()
	case 1:
		r.state = r.log.replay(r.t, r.config(AllGroups, r.log))
	case 2:
		r.rescale()
	default:
		r.model.check(r.t, r.log.replay(r.t, Config{}))
	}
	r.model.check(r.t, r.state)
	r.now += 10
	r.state.SetNow(r.now)
}

func (r *trial) step() {
	switch id, op := r.table(), r.random.IntN(2*r.batch); {
	case op == 0 && !r.splits:
		r.state.Drop(id)
		delete(r.model, id)
	case op < 3:
		r.state.Table(id).Unmark()
		for key, e := range r.model[id].entries {
			r.model[id].entries[key] = modelEntry{value: e.value}
		}
	case op < 5:
		r.loop(id, op == 3)
	case op < 7:
		r.commit()
	default:
		key := r.key()
		r.state.Table(id).Prefetch([]keyed.Message{{Key: key}})
		r.change(id, key)
	}
}

func TestTablesAgreeWithMaps(t *testing.T) {
	for _, w := range []workload{
		{name: "few keys", seeds: 8, steps: 2000, batch: 30, tables: 3, keys: 12, longest: 600},
		{name: "paged", seeds: 4, steps: 2000, batch: 60, tables: 6, keys: 60, longest: 600, budget: 4 << 10},
		{name: "split by count", seeds: 1, steps: 24_000, batch: 12_000, tables: 1, keys: 100_000, longest: 12, splits: true},
		{name: "split by size and paged", seeds: 1, steps: 700, batch: 200, tables: 2, keys: 300, longest: 30_000, budget: 1 << 20, splits: true},
		{name: "split in one group", seeds: 1, steps: 500, batch: 150, tables: 1, keys: 300, longest: 30_000, oneGroup: true, splits: true},
	} {
		for seed := range w.seeds {
			t.Run(fmt.Sprintf("%s/seed %d", w.name, seed), func(t *testing.T) {
				r := &trial{workload: w, t: t, random: rand.New(rand.NewPCG(uint64(seed), 1)), log: &journal{}, model: model{}}
				for range w.longest + 256 {
					r.noise = append(r.noise, byte(r.random.Uint32()))
				}
				r.state = New(r.config(AllGroups, r.log))
				for range w.steps {
					r.step()
				}
				r.commit()
				if w.splits && !r.sawSplit || w.budget > 0 && !r.sawPaging {
					t.Errorf("the workload is too small: a page split: %t, a page spilled: %t", r.sawSplit, r.sawPaging)
				}
				for _, id := range r.state.AllTables() {
					r.state.Drop(id)
				}
				r.state.Recycle()
				if spill, paged := r.state.config.Spill.(*memorySpill); r.state.resident != 0 || len(r.state.inMemory) > 0 || r.state.Paging() || paged && len(spill.pages) > 0 {
					t.Errorf("with no table left, %d bytes are resident, or pages are still spilled", r.state.resident)
				}
			})
		}
	}
}
