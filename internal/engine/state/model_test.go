package state

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/keyed"
)

type modelEntry struct {
	value  string
	marked bool
}

type modelTable struct {
	entries map[keyed.Key]modelEntry
	changed int64
}

type model map[keyed.TableID]*modelTable

// absorb adds what another operator's model has of some groups.
func (m model) absorb(other model, groups Groups) {
	for id, from := range other {
		if m[id] == nil {
			m[id] = &modelTable{map[keyed.Key]modelEntry{}, from.changed}
		}
		m[id].changed = max(m[id].changed, from.changed)
		for key, e := range from.entries {
			if groups.Has(key.Group()) {
				m[id].entries[key] = e
			}
		}
	}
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
			if got, _ := table.Get(key); !found || e.value != string(value) || e.value != string(got) || e.marked != marked[key] || e.marked != table.IsMarked(key) {
				t.Fatalf("%v: %q has %d bytes and mark %t, want %d and %t (in the model: %t)", id, key.Text, len(value), marked[key], len(e.value), e.marked, found)
			}
			delete(marked, key)
			seen, live = seen+1, live+int64(len(key.Text)+len(value)+entryOverhead)
		}
		if seen != len(want.entries) || len(marked) > 0 {
			t.Fatalf("%v: the loop gave %d of %d entries, and %d marks have no entry", id, seen, len(want.entries), len(marked))
		}
		entries, live = entries+int64(seen), live+tableOverhead+int64(len(id.Name))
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

// operator is a state and its model.
type operator struct {
	state *State
	model model
}

// trial does the same to some operators' states and to their models.
type trial struct {
	workload
	t       *testing.T
	random  *rand.Rand
	noise   []byte
	storage *meter
	all     []operator
	// operator is the one of all that is being changed.
	operator
	now int64

	sawSplit, sawEviction bool
}

func (r *trial) open(groups Groups, writer Writer) *State {
	// Each life has another budget, so that what one has evicted is whole in the next.
	budget := r.budget << (4 * r.random.IntN(2) * r.random.IntN(3))
	s, err := Open(Config{Groups: groups, Budget: budget, Reader: r.storage, Writer: writer})
	if err != nil {
		r.t.Fatal(err)
	}
	return s
}

func (r *trial) key() keyed.Key {
	for {
		text := ""
		if n := r.random.IntN(r.keys); n > 0 {
			text = strconv.Itoa(n)
		}
		key := keyed.NewKey(text)
		if r.oneGroup || r.random.IntN(50) == 0 {
			key = keyed.KeyIn(r.state.Groups().First(), text)
		}
		if r.state.Owns(key) {
			return key
		}
	}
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
	if r.random.IntN(2) == 0 {
		if got, ok := table.Get(key); ok != found || string(got) != e.value {
			r.t.Fatalf("Get(%q) gave %d bytes and %t, want %d and %t", key.Text, len(got), ok, len(e.value), found)
		}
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

// assign deals the key groups to one to three operators, in ranges or scattered.
func (r *trial) assign() []Groups {
	n := 1 + r.random.IntN(3)
	if r.random.IntN(2) == 0 {
		return EvenRanges(n)
	}
	sets := make([]Groups, n)
	for i, group := range r.random.Perm(keyed.KeyGroups) {
		sets[i%n] = sets[i%n].Union(Group(uint8(group)))
	}
	return sets
}

// restart opens the operators anew. Some inherit the memory of the one that had their place.
func (r *trial) restart(sets []Groups) {
	var next []operator
	for i, groups := range sets {
		opened := operator{r.open(groups, r.storage), model{}}
		for _, old := range r.all {
			if old.state.Groups().Overlaps(groups) {
				opened.model.absorb(old.model, groups)
			}
		}
		if i < len(r.all) && r.random.IntN(2) == 0 {
			opened.state.Inherit(r.all[i].state)
		}
		next = append(next, opened)
	}
	r.all = next
}

// checkReadOnly reads some groups of each operator as a query of the last commit does.
func (r *trial) checkReadOnly() {
	for _, o := range r.all {
		groups := o.state.Groups()
		if some := groups.Intersect(GroupRange(0, r.random.IntN(2*keyed.KeyGroups))); !some.IsEmpty() {
			groups = some
		}
		want := model{}
		want.absorb(o.model, groups)
		want.check(r.t, r.open(groups, nil))
	}
}

func (r *trial) commit() {
	var sets []Groups
	for _, o := range r.all {
		o.state.Commit()
		sets = append(sets, o.state.Groups())
		r.sawEviction = r.sawEviction || o.state.Evicts()
		for _, table := range o.state.tables {
			r.sawSplit = r.sawSplit || table.depth > 0
		}
	}
	r.checkStorage()
	switch r.random.IntN(8) {
	case 0:
		r.restart(sets)
	case 1:
		r.restart(r.assign())
	case 2:
		r.checkReadOnly()
	case 3:
		// A check loads much of the state, so most commits have none.
		r.model.check(r.t, r.state)
	}
	r.now += 10
	for _, o := range r.all {
		o.state.SetNow(r.now)
	}
	r.operator = r.all[r.random.IntN(len(r.all))]
}

// checkStorage holds the sizes in the manifests to the models, and the storage to its bound.
func (r *trial) checkStorage() {
	var keys, live int64
	for _, o := range r.all {
		live += o.state.LiveBytes()
		for _, table := range o.model {
			keys += int64(len(table.entries))
		}
	}
	if got := SizeOf(r.storage.Manifests()); got != (Size{keys, live}) {
		r.t.Fatalf("the manifests say %+v, want %d keys in %d bytes", got, keys, live)
	}
	r.storage.Collect()
	stored := r.storage.stored()
	// What evictions have wasted in this epoch is compacted in the next.
	if stored > 4*live+4<<20+int64(r.storage.written) {
		r.t.Fatalf("%d live bytes take %d", live, stored)
	}
	r.storage.written = 0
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
	case op < 12:
		r.operator = r.all[r.random.IntN(len(r.all))]
	default:
		key := r.key()
		r.state.Table(id).Prefetch([]keyed.Message{{Key: key}})
		r.change(id, key)
	}
}

func TestTablesAgreeWithMaps(t *testing.T) {
	for _, w := range []workload{
		{name: "few keys", seeds: 8, steps: 2000, batch: 30, tables: 3, keys: 12, longest: 600},
		{name: "evicted", seeds: 6, steps: 2000, batch: 60, tables: 6, keys: 60, longest: 600, budget: 4 << 10},
		{name: "compacted", seeds: 4, steps: 4000, batch: 20, tables: 4, keys: 20, longest: 9000, budget: 64 << 10},
		{name: "divided and evicted", seeds: 3, steps: 5000, batch: 150, tables: 2, keys: 1000, longest: 3000, budget: 32 << 10},
		{name: "split by count", seeds: 1, steps: 60_000, batch: 30_000, tables: 1, keys: 200_000, longest: 12, splits: true},
		{name: "split by size", seeds: 2, steps: 1500, batch: 200, tables: 2, keys: 500, longest: 30_000, budget: 2 << 20, splits: true},
		{name: "one group", seeds: 2, steps: 1200, batch: 150, tables: 1, keys: 300, longest: 30_000, budget: 2 << 20, oneGroup: true, splits: true},
	} {
		for seed := range w.seeds * *moreSeeds {
			t.Run(fmt.Sprintf("%s/seed %d", w.name, seed), func(t *testing.T) {
				t.Parallel()
				r := &trial{workload: w, t: t, random: rand.New(rand.NewPCG(uint64(seed), 1)), storage: newMeter()}
				r.run()
				if seed == 0 && (w.splits && !r.sawSplit || w.budget > 0 && !r.sawEviction) {
					t.Errorf("the workload is too small: a page split: %t, a part was evicted: %t", r.sawSplit, r.sawEviction)
				}
			})
		}
	}
}

var moreSeeds = flag.Int("seeds", 1, "how many times the usual number of seeds to run")

func (r *trial) run() {
	for range r.longest + 256 {
		r.noise = append(r.noise, byte(r.random.Uint32()))
	}
	r.restart([]Groups{AllGroups})
	r.operator = r.all[0]
	for range r.steps {
		r.step()
	}
	r.commit()
	for _, o := range r.all {
		o.model.check(r.t, o.state)
		for _, id := range o.state.AllTables() {
			o.state.Drop(id)
		}
		o.state.Commit()
		if held := o.state.memory.held; held != 0 || len(o.state.memory.pages) > 0 {
			r.t.Errorf("with no table left, %d bytes are held", held)
		}
		for _, segment := range o.state.segments.committed {
			if segment.users != 0 {
				r.t.Errorf("with no table left, a segment has %d users", segment.users)
			}
		}
	}
}
