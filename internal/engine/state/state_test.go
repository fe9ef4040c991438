package state

import (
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
		}, 20, 60},
		{"100 keys", func(_ *State, table keyed.Table) {
			for _, key := range keys[:100] {
				table.Put(key, []byte("12345678"))
			}
		}, 1400, 2200},
		{"a deletion", func(_ *State, table keyed.Table) { table.Delete(list) }, 1, 40},
		{"appends to a long value", func(_ *State, table keyed.Table) {
			for range 10 {
				table.Append(list, make([]byte, 10))
			}
		}, 100, 140},
		{"an append that moves the value", func(_ *State, table keyed.Table) { table.Append(list, make([]byte, 50_000)) }, 50_000, 50_040},
		{"a mark on a long value", func(_ *State, table keyed.Table) { table.Mark(list) }, 1, 40},
		{"a drop", func(s *State, _ keyed.Table) { s.Drop(counts) }, 1, 40},
		{"a table that came and went", func(s *State, _ keyed.Table) {
			s.Table(keyed.TableID{Name: "brief"}).Put(list, make([]byte, 1000))
			s.Drop(keyed.TableID{Name: "brief"})
		}, 0, 0},
	} {
		t.Run(c.name, func(t *testing.T) {
			log := &journal{}
			s := New(Config{Log: log.write})
			s.Table(counts).Put(list, make([]byte, 100_000))
			table := fill(s, keys, 8)
			log.pieces = nil
			c.change(s, table)
			if s.Commit(); log.size() < c.least || log.size() > c.most {
				t.Errorf("the commit has %d bytes, want %d to %d", log.size(), c.least, c.most)
			}
		})
	}
}

func TestLargeSnapshotComesInPiecesOfAboutLiveBytes(t *testing.T) {
	log := &journal{}
	s := New(Config{Log: log.write})
	fill(s, numberedKeys(10_000), 1000)
	log.pieces = nil
	s.Snapshot()
	if size := int64(log.size()); len(log.pieces) < 2 || size < s.LiveBytes()*9/10 || size > s.LiveBytes()*11/10 {
		t.Errorf("%d live bytes gave %d pieces with %d bytes", s.LiveBytes(), len(log.pieces), size)
	}
	if got := log.replay(t, Config{}).Entries(); got != 10_000 {
		t.Errorf("the snapshot has %d entries, want 10000", got)
	}
}

func TestMemoryStaysWithinTheBudget(t *testing.T) {
	const budget = 4 << 20
	keys := numberedKeys(4000)
	// The engine applies large state in order of hash too.
	slices.SortFunc(keys, func(a, b keyed.Key) int { return int(a.Group()) - int(b.Group()) })
	s := New(Config{Budget: budget, Spill: newMemorySpill()})
	for range fill(s, keys, 5000).All() {
		var held int64
		for p := range s.tables[counts].pages() {
			held += p.memory()
		}
		if held > budget {
			t.Fatalf("pages hold %d bytes, and the budget is %d", held, budget)
		}
	}
	if s.Entries() != 4000 {
		t.Errorf("there are %d entries, want 4000", s.Entries())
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

func TestAbsorbKeepsTheLatestChangeAndEmptyTables(t *testing.T) {
	into, empty := New(Config{}), keyed.TableID{Name: "empty"}
	for group, now := range []int64{20, 30, 10} {
		part := New(Config{Groups: Groups{group, group + 1}})
		part.SetNow(now)
		part.Table(counts).Put(keyed.KeyIn(uint8(group), strconv.Itoa(group)), nil)
		part.Table(empty)
		into.Absorb(part)
	}
	if table := into.Table(counts); table.Len() != 3 || table.Changed() != 30 || into.Find(empty) == nil {
		t.Errorf("got %d entries changed at %d, in the tables %v", table.Len(), table.Changed(), into.AllTables())
	}
}

func TestReplayRefusesADamagedLog(t *testing.T) {
	log := &journal{}
	fill(New(Config{Log: log.write}), numberedKeys(1), 8)
	piece := log.pieces[0]
	for name, damaged := range map[string][]byte{
		"cut short":            piece[:len(piece)-1],
		"an unknown operation": append(slices.Clone(piece), 0x7f),
		"no table":             {opUnmark},
		"a dropped table":      append(slices.Clone(piece), opDrop, opUnmark),
	} {
		if err := New(Config{}).Replay(damaged); !errors.Is(err, record.ErrDamaged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestUpdatingAKnownKeyDoesNotAllocate(t *testing.T) {
	keys := numberedKeys(1000)
	table, value := fill(New(Config{}), keys, 8), make([]byte, 8)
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
			s, keys := New(Config{Log: func([]byte) {}}), numberedKeys(n)
			table, value := fill(s, keys, 8), make([]byte, 8)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				old, _ := table.Get(keys[i%n])
				value[0] = old[0] + 1
				if table.Put(keys[i%n], value); i%100_000 == 0 {
					s.Commit()
				}
			}
		})
	}
}

func BenchmarkReplay(b *testing.B) {
	const n = 200_000
	log := &journal{}
	fill(New(Config{Log: log.write}), numberedKeys(n), 8)
	for b.Loop() {
		log.replay(b, Config{})
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/entry")
}
