package aggregates

import (
	"encoding/binary"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// multiset counts byte strings. A count is negative where a value was retracted before the state that holds it was
// merged in.
type multiset struct {
	members []member
	// index finds members once there are too many to look through.
	index map[string]int32
	arena []byte
	// present is the number of members whose count is above zero.
	present int
	// arrived has the members that became present since it was last emptied, if tracksArrivals is set.
	arrived        []int32
	tracksArrivals bool
	spelled        []byte
}

type member struct {
	bytes []byte
	count int64
}

const mostUnindexed = 8

func (m *multiset) find(key []byte) (int32, bool) {
	if len(m.members) > mostUnindexed {
		at, found := m.index[string(key)]
		return at, found
	}
	for i := range m.members {
		if string(m.members[i].bytes) == string(key) {
			return int32(i), true
		}
	}
	return 0, false
}

func (m *multiset) insert(key []byte) int32 {
	m.arena = append(m.arena, key...)
	m.members = append(m.members, member{bytes: m.arena[len(m.arena)-len(key):]})
	if len(m.members) > mostUnindexed {
		if m.index == nil {
			m.index = map[string]int32{}
		}
		for i := len(m.index); i < len(m.members); i++ {
			m.index[record.View(m.members[i].bytes)] = int32(i)
		}
	}
	return int32(len(m.members) - 1)
}

func (m *multiset) add(key []byte, weight int64) {
	at, found := m.find(key)
	if !found {
		at = m.insert(key)
	}
	was := m.members[at].count
	m.members[at].count += weight
	switch is := was + weight; {
	case was > 0 && is <= 0:
		m.present--
	case was <= 0 && is > 0:
		m.present++
		if m.tracksArrivals {
			m.arrived = append(m.arrived, at)
		}
	}
}

// Add counts a value as it is spelled.
func (m *multiset) Add(v record.Value, weight int64, _ *keyed.Stamp) {
	m.spelled = record.AppendValue(m.spelled[:0], v)
	m.add(m.spelled, weight)
}

func (m *multiset) Merge(state []byte) {
	for r := record.NewReader(state); r.Len() > 0; {
		m.add(r.Bytes(), r.Varint())
	}
}

func (m *multiset) Append(dst []byte) []byte {
	for _, member := range m.members {
		if member.count != 0 {
			dst = binary.AppendVarint(record.AppendBytes(dst, member.bytes), member.count)
		}
	}
	return dst
}

func (m *multiset) Reset() {
	// Clearing a map costs its greatest size, which one large key must not charge to every later one.
	const mostKept = 256
	if len(m.index) > mostKept {
		m.index = nil
	}
	clear(m.index)
	m.members = m.members[:0]
	m.arena = m.arena[:0]
	m.arrived = m.arrived[:0]
	m.present = 0
}

func newDistinct(Options) keyed.Aggregate {
	return keyed.Aggregate{New: func() keyed.Accumulator { return new(distinct) }}
}

// distinct counts different keys exactly.
type distinct struct{ multiset }

func (d *distinct) Add(v record.Value, weight int64, _ *keyed.Stamp) {
	d.spelled = v.AppendKeyText(d.spelled[:0], time.UTC)
	d.add(d.spelled, weight)
}

func (d *distinct) Result() record.Value { return record.Int(int64(d.present)) }
