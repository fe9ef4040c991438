package state

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

var counts = keyed.TableID{Name: "counts"}

func numberedKeys(n int) []keyed.Key {
	keys := make([]keyed.Key, n)
	for i := range keys {
		keys[i] = keyed.NewKey("key-" + strconv.Itoa(i))
	}
	return keys
}

// meter counts what goes to and from a storage.
type meter struct {
	*MemoryStorage
	read, written int
}

func newMeter() *meter { return &meter{MemoryStorage: NewMemoryStorage()} }

func (m *meter) ReadAt(segment string, offset int64, buffer []byte, checksum uint32) error {
	m.read += len(buffer)
	return m.MemoryStorage.ReadAt(segment, offset, buffer, checksum)
}

func (m *meter) WriteSegment(data []byte) string {
	m.written += len(data)
	return m.MemoryStorage.WriteSegment(data)
}

func (m *meter) Put(manifest Manifest) {
	m.written += len(manifest.Data)
	m.MemoryStorage.Put(manifest)
}

// open also starts the counts again.
func (m *meter) open(tb testing.TB, groups Groups, budget int64) *State {
	tb.Helper()
	m.read, m.written = 0, 0
	s, err := Open(Config{Groups: groups, Budget: budget, Reader: m, Writer: m})
	if err != nil {
		tb.Fatal(err)
	}
	return s
}

func (m *meter) stored() (bytes int64) {
	for _, segment := range m.segments {
		bytes += int64(len(segment))
	}
	return bytes
}

func inOrderOfHash(keys []keyed.Key) []keyed.Key {
	slices.SortFunc(keys, func(a, b keyed.Key) int { return cmp.Compare(a.Hash, b.Hash) })
	return keys
}

func fill(s *State, keys []keyed.Key, valueBytes int) keyed.Table {
	table, value := s.Table(counts), make([]byte, valueBytes)
	for _, key := range keys {
		table.Put(key, value)
	}
	s.Commit()
	return table
}

func TestCommitSizeFollowsWhatChanged(t *testing.T) {
	keys, list := numberedKeys(15_000), keyed.NewKey("list")
	for _, c := range []struct {
		name        string
		change      func(s *State, table keyed.Table)
		least, most int
	}{
		{"nothing", func(*State, keyed.Table) {}, 0, 0},
		{"reads", func(_ *State, table keyed.Table) {
			for key := range table.All() {
				table.Get(key)
			}
		}, 0, 0},
		{"one key written often", func(_ *State, table keyed.Table) {
			for i := range 1000 {
				table.Put(keys[7], make([]byte, i%20))
			}
		}, 20, 100},
		{"100 keys", func(_ *State, table keyed.Table) {
			for _, key := range keys[:100] {
				table.Put(key, []byte("12345678"))
			}
		}, 1400, 3500},
		{"a deletion", func(_ *State, table keyed.Table) { table.Delete(list) }, 1, 80},
		{"appends to a long value", func(_ *State, table keyed.Table) {
			for range 10 {
				table.Append(list, make([]byte, 10))
			}
		}, 100, 180},
		{"an append that moves the value", func(_ *State, table keyed.Table) { table.Append(list, make([]byte, 50_000)) }, 50_000, 50_080},
		{"a mark on a long value", func(_ *State, table keyed.Table) { table.Mark(list) }, 1, 80},
		{"a drop", func(s *State, _ keyed.Table) { s.Drop(counts) }, 1, 80},
		{"a table that came and went", func(s *State, _ keyed.Table) {
			s.Table(keyed.TableID{Name: "brief"}).Put(list, make([]byte, 1000))
			s.Drop(keyed.TableID{Name: "brief"})
		}, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			m := newMeter()
			s := m.open(t, AllGroups, 0)
			s.Table(counts).Put(list, make([]byte, 100_000))
			table := fill(s, keys, 8)
			m.written = 0
			c.change(s, table)
			if s.Commit(); m.written < c.least || m.written > c.most {
				t.Errorf("the commit has %d bytes, want %d to %d", m.written, c.least, c.most)
			}
		})
	}
}

func TestRestartReadsAndWritesOnlyWhatItUses(t *testing.T) {
	m, keys := newMeter(), numberedKeys(100_000)
	fill(m.open(t, AllGroups, 0), keys, 8)
	stored := int(m.stored())
	for _, operators := range []int{1, 3, 2} {
		var states []*State
		for _, groups := range EvenRanges(operators) {
			states = append(states, m.open(t, groups, 0))
		}
		for _, s := range states {
			if key := keys[operators]; s.Owns(key) {
				old, _ := s.Table(counts).Get(key)
				s.Table(counts).Put(key, append([]byte{1}, old...))
			}
			s.Commit()
		}
		if size := SizeOf(m.Manifests()); m.read > stored/64 || m.written > stored/200 || size.Keys != int64(len(keys)) {
			t.Errorf("%d operators read %d and wrote %d of %d bytes, and have %+v", operators, m.read, m.written, stored, size)
		}
	}
}

func TestHeirLoadsOnlyTheGroupsThatItGains(t *testing.T) {
	keys := numberedKeys(100_000)
	for _, isCommitted := range []bool{true, false} {
		m := newMeter()
		fill(m.open(t, AllGroups, 0), keys, 8)
		old, other := m.open(t, GroupRange(0, 64), 0), m.open(t, GroupRange(64, 128), 0)
		other.Commit()
		fill(old, slices.DeleteFunc(slices.Clone(keys), func(key keyed.Key) bool { return !old.Owns(key) }), 4)
		if !isCommitted {
			old.Table(counts).Put(keyed.KeyIn(20, "lost"), nil)
		}
		heir := m.open(t, GroupRange(16, 65), 0)
		heir.Inherit(old)
		for key, value := range heir.Table(counts).All() {
			if !heir.Owns(key) || key.Text == "lost" || (len(value) == 4) != (key.Group() < 64) {
				t.Fatalf("the heir has %q in group %d with %d bytes", key.Text, key.Group(), len(value))
			}
		}
		if oneGroup := int(heir.LiveBytes()) / 49; isCommitted != (m.read < 2*oneGroup) {
			t.Errorf("old state committed: %t; the heir read %d bytes, and a group has %d", isCommitted, m.read, oneGroup)
		}
	}
}

func TestMemoryStaysWithinTheBudget(t *testing.T) {
	const budget = 1 << 20
	for _, oneGroup := range []bool{false, true} {
		keys := numberedKeys(4000)
		for i := 0; oneGroup && i < len(keys); i++ {
			keys[i] = keyed.KeyIn(5, keys[i].Text)
		}
		m := newMeter()
		s := m.open(t, AllGroups, budget)
		table := fill(s, keys, 2000)
		for key := range table.All() {
			table.Append(key, []byte{1})
			held := s.memory.blocks.held + s.memory.indexes.held
			for p := range s.tables[counts].pages(AllHashes) {
				held += p.memory()
			}
			if held > budget {
				t.Fatalf("%d bytes are held, and the budget is %d", held, budget)
			}
		}
		if s.Commit(); s.Entries() != 4000 || m.written > 10*int(s.LiveBytes()) {
			t.Errorf("%d entries in %d bytes took %d bytes of writes", s.Entries(), s.LiveBytes(), m.written)
		}
	}
}

func TestAnUpdateOfEvictedStateReadsAFewBlocks(t *testing.T) {
	m, keys := newMeter(), inOrderOfHash(numberedKeys(60_000))
	s := m.open(t, AllGroups, 1<<20)
	table := fill(s, keys, 200)
	m.read, m.written = 0, 0
	const updates = 100
	for i := range updates {
		table.Append(keys[i*499], []byte{1})
	}
	if s.Commit(); m.read > updates*2*blockBytes || m.written > updates*300 {
		t.Errorf("%d updates read %d bytes and wrote %d", updates, m.read, m.written)
	}
}

func TestAValueLargerThanTheBudgetIsNotStoredAgainForEachAppend(t *testing.T) {
	const budget, appends, tailBytes = 64 << 10, 1000, 500
	m, list := newMeter(), keyed.NewKey("list")
	s := m.open(t, AllGroups, budget)
	lists := s.Table(keyed.TableID{Name: "lists"})
	for i, key := range numberedKeys(appends) {
		lists.Append(list, make([]byte, tailBytes))
		lists.Mark(list)
		s.Table(counts).Put(key, nil)
		if i%100 == 99 {
			s.Commit()
		}
	}
	value, _ := lists.Get(list)
	if len(value) != appends*tailBytes || m.read+m.written > 20*len(value) {
		t.Errorf("a value of %d bytes took reads of %d and writes of %d", len(value), m.read, m.written)
	}
	fill(s, numberedKeys(50_000), 8)
	if s.memory.held > 2*budget {
		t.Errorf("%d bytes are held after the value has gone cold", s.memory.held)
	}
}

func TestClosedWindowsAreEvictedFirst(t *testing.T) {
	m, keys := newMeter(), numberedKeys(500)
	s := m.open(t, AllGroups, 1<<20)
	for window := range int64(200) {
		for _, key := range keys {
			s.Table(keyed.TableID{Name: "pane", Start: window}).Put(key, []byte("12345678"))
			s.Table(counts).Put(key, []byte("12345678"))
		}
	}
	if !s.Evicts() || m.read > 0 || s.tables[counts].partial > 0 {
		t.Errorf("evicted: %t; %d bytes were read back, and %d parts in use are out", s.Evicts(), m.read, s.tables[counts].partial)
	}
}

func TestCompactionBoundsTheStoreInSmallSteps(t *testing.T) {
	m, keys := newMeter(), numberedKeys(20_000)
	s := m.open(t, AllGroups, 0)
	table, value := fill(s, keys, 600), make([]byte, 600)
	for batch := range 500 {
		m.written = 0
		for i := batch % 100; i < len(keys); i += 100 {
			table.Put(keys[i], value)
		}
		s.Commit()
		m.Collect()
		if live := s.LiveBytes(); m.stored() > 3*live || int64(m.written) > live/8 {
			t.Fatalf("batch %d wrote %d bytes, and %d live bytes take %d", batch, m.written, live, m.stored())
		}
	}
}

func TestAStateAtRestStopsWriting(t *testing.T) {
	m := newMeter()
	s := m.open(t, AllGroups, 0)
	keys := numberedKeys(2000)
	for window := range int64(30) {
		table := s.Table(keyed.TableID{Name: "pane", Start: window})
		for _, key := range keys {
			table.Put(key, make([]byte, 200))
		}
		s.Commit()
		for _, key := range keys[200:] {
			table.Delete(key)
		}
	}
	for range 100 {
		m.written = 0
		s.Commit()
	}
	if m.Collect(); m.written > 0 || m.stored() > 4*s.LiveBytes() {
		t.Errorf("a commit still writes %d bytes, and %d live bytes take %d", m.written, s.LiveBytes(), m.stored())
	}
}

func TestKeysWithOneHashStayApart(t *testing.T) {
	table, keys := New(Config{}).Table(counts), numberedKeys(100)
	for i := range keys {
		keys[i].Hash = 1<<32 - 1
		table.Put(keys[i], []byte(keys[i].Text))
	}
	for i := 0; i < len(keys); i += 2 {
		table.Delete(keys[i])
	}
	for i, key := range keys {
		if value, found := table.Get(key); found != (i%2 == 1) || found && string(value) != key.Text {
			t.Errorf("Get(%q) = %q, %t", key.Text, value, found)
		}
	}
}

func TestTablesAreListedByEndThenStart(t *testing.T) {
	s := New(Config{})
	want := []keyed.TableID{{Name: "a", Start: -5, End: -1}, {Name: "a", Start: 1, End: 3}, {Name: "a", Start: 2, End: 3}, {Name: "a", End: 9}}
	for _, id := range slices.Backward(want) {
		s.Table(id)
	}
	s.Table(counts)
	if got := s.Tables("a"); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestOpenRefusesADamagedManifest(t *testing.T) {
	m := newMeter()
	fill(m.open(t, AllGroups, 0), numberedKeys(1), 8)
	manifest := m.Manifests()[0]
	data := slices.Clip(manifest.Data)
	for name, damaged := range map[string][]byte{
		"cut short":         data[:len(data)-1],
		"an unknown record": appendRecord(data, 0x7f, allGroups, nil),
		"no table":          appendRecord(header{}.appendTo(nil), kindUnmark, allGroups, nil),
		"a dropped table":   appendRecord(appendRecord(data, kindDrop, allGroups, nil), kindUnmark, allGroups, nil),
	} {
		manifest.Data = damaged
		m.Put(manifest)
		if _, err := Open(Config{Reader: m}); !errors.Is(err, record.ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestUpdatingAKnownKeyDoesNotAllocate(t *testing.T) {
	keys := numberedKeys(1000)
	table, value := fill(newMeter().open(t, AllGroups, 0), keys, 8), make([]byte, 8)
	if allocations := testing.AllocsPerRun(5, func() {
		for _, key := range keys {
			table.Get(key)
			table.Put(key, value)
			table.Mark(key)
		}
	}); allocations > 0 {
		t.Errorf("1000 updates allocate %v times", allocations)
	}
}

// BenchmarkUpdate reads and writes one key, with its share of a commit every 100,000.
func BenchmarkUpdate(b *testing.B) {
	for _, n := range []int{1000, 1_000_000} {
		b.Run(fmt.Sprintf("keys=%d", n), func(b *testing.B) {
			m := newMeter()
			s, keys := m.open(b, AllGroups, 0), numberedKeys(n)
			table, value := fill(s, keys, 8), make([]byte, 8)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				old, _ := table.Get(keys[i%n])
				value[0] = old[0] + 1
				if table.Put(keys[i%n], value); i%100_000 == 0 {
					s.Commit()
					m.Collect()
				}
			}
		})
	}
}

// BenchmarkLoad opens a state and reads all its keys, from logs or from runs.
func BenchmarkLoad(b *testing.B) {
	const n = 500_000
	for name, budget := range map[string]int64{"logs": 0, "runs": 1 << 20} {
		b.Run(name, func(b *testing.B) {
			m, keys := newMeter(), inOrderOfHash(numberedKeys(n))
			fill(m.open(b, AllGroups, budget), keys, 8)
			for b.Loop() {
				table := m.open(b, AllGroups, 0).Table(counts)
				for _, key := range keys {
					table.Get(key)
				}
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/entry")
		})
	}
}
