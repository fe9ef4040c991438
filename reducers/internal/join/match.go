package join

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// The flags of a cell, which are stored. See [matcher].
const (
	flagNull = 1 << iota
	flagMixed
)

func flagsOf(cells []cell) (flags int64) {
	for i := range cells {
		flags |= cells[i].flags
	}
	return flags
}

// matcher finds the rows of one key's cells that pair.
//
// Cells go by [record.MatchKey]. In most cells, every row matches every row of the other side, and the counts alone say
// whether a row has a partner. There are two exceptions, each with a flag:
//
//   - Nothing in a cell matches if its key has a null.
//   - A cell is mixed once it has had a row whose key is spelled otherwise, as "1.0" is for 1. That row matches the
//     number 1 and the text "1.0", but not the text "1". So rows must be compared, which is done once for each [class].
type matcher struct {
	plan       *plan
	keyReaders [2]keyReader
	held       []row
}

// A class is the rows of one side that match the same partners: those whose keys have one spelling, and values of the
// same kinds.
type class string

// keyReader has the buffers for decoding the keys of one side's rows.
type keyReader struct {
	shape   codec.LastShape
	members []record.Field
	key     []record.Value
	class   []byte
}

// keyOf returns the values of a row's key. They share the row's memory, and are valid until the next call for that
// side.
func (m *matcher) keyOf(side int, r *row) []record.Value {
	k := &m.keyReaders[side]
	shape, values := codec.CutRow(r.data)
	if k.shape.Update(shape) {
		k.members = k.members[:0]
		for _, name := range codec.ReadShape(shape) {
			k.members = append(k.members, record.Field{Name: name})
		}
	}
	in := record.NewReader(values)
	for i := range k.members {
		k.members[i].Value = in.Value()
	}
	k.key = k.key[:0]
	for _, path := range m.plan.by[side] {
		k.key = append(k.key, record.Object(k.members).Get(path))
	}
	return k.key
}

// classOf returns a row's class, which is valid until the next call for that side.
func (m *matcher) classOf(side int, r *row) class {
	k := &m.keyReaders[side]
	k.class = k.class[:0]
	if len(r.data) > 0 {
		for _, v := range m.keyOf(side, r) {
			k.class = append(k.class, byte(v.Kind()))
		}
	}
	k.class = append(k.class, r.spelling...)
	return class(record.View(k.class))
}

// memoize returns what is known of a class, and calls find the first time.
func memoize[T any](known map[class]T, c class, find func() T) T {
	answer, found := known[c]
	if !found {
		c = class(strings.Clone(string(c)))
		answer = find()
		known[c] = answer
	}
	return answer
}

// equal reports whether the keys of a pair from mixed cells are equal.
func (m *matcher) equal(p *pair) bool {
	l, r := &p[left], &p[right]
	if bytes.Equal(l.spelling, r.spelling) {
		return true
	}
	// Format 1 kept no values for an old row, and paired only keys that were spelled alike.
	if len(l.data) == 0 || len(r.data) == 0 {
		return false
	}
	return slices.EqualFunc(m.keyOf(left, l), m.keyOf(right, r), func(a, b record.Value) bool {
		return record.Equal(a, b, m.plan.zone)
	})
}

// cross calls visit for each pair that two selections of opposite sides make. It holds only the smaller one in memory.
func (m *matcher) cross(few, many selection, visit func(pair)) {
	if few.atMost() > many.atMost() {
		few, many = many, few
	}
	flags := flagsOf(few.cells) | flagsOf(many.cells)
	if few.atMost() == 0 || flags&flagNull != 0 {
		return
	}
	held := m.held[:0]
	few.each(func(r row) { held = append(held, r) })
	m.held = held
	if len(held) == 0 {
		return
	}
	if m.plan.isInterval {
		slices.SortFunc(held, func(a, b row) int { return cmp.Compare(a.time, b.time) })
	}
	if flags&flagMixed == 0 {
		many.each(func(r row) { m.pairWith(unmatched(many.side, r), few.side, held, visit) })
	} else {
		m.crossClasses(m.byClass(few.side, held), many, visit)
	}
	clear(held)
}

// pairWith completes a pair with each of a side's rows in turn. In an interval join, it takes only the rows that are
// near enough, and they must be in order of time.
func (m *matcher) pairWith(p pair, side int, partners []row, visit func(pair)) {
	if m.plan.isInterval {
		t, within := p[1-side].time, m.plan.within
		from := sort.Search(len(partners), func(i int) bool { return partners[i].time >= t-within })
		partners = partners[from:]
		count := sort.Search(len(partners), func(i int) bool { return partners[i].time > t+within })
		partners = partners[:count]
	}
	for i := range partners {
		p[side] = partners[i]
		visit(p)
	}
}

// byClass divides rows into their classes, and keeps their order. The result may share the slice.
func (m *matcher) byClass(side int, all []row) (classes [][]row) {
	if len(all) == 1 {
		return [][]row{all}
	}
	indexes := map[class]int{}
	for i := range all {
		at := memoize(indexes, m.classOf(side, &all[i]), func() int { return len(classes) })
		if at == len(classes) {
			classes = append(classes, nil)
		}
		classes[at] = append(classes[at], all[i])
	}
	return classes
}

// crossClasses compares each row once with each class, so that rows which do not match cost no time for each pair.
func (m *matcher) crossClasses(classes [][]row, many selection, visit func(pair)) {
	other := 1 - many.side
	many.each(func(r row) {
		p := unmatched(many.side, r)
		for _, members := range classes {
			p[other] = members[0]
			if m.equal(&p) {
				m.pairWith(p, other, members, visit)
			}
		}
	})
}

// eachPartner calls visit for those of others whose keys equal that of a row of the opposite side, until it returns
// false.
func (m *matcher) eachPartner(r row, others selection, visit func(partner row) bool) {
	p := unmatched(1-others.side, r)
	others.while(func(other row) bool {
		p[others.side] = other
		return !m.equal(&p) || visit(other)
	})
}

// hasPartner reports whether the key of a row of mixed cells equals that of any of others.
func (m *matcher) hasPartner(r row, others selection) (found bool) {
	m.eachPartner(r, others, func(row) bool {
		found = true
		return false
	})
	return found
}

// partnerTest returns hasPartner for many rows, which searches only once for each class.
func (m *matcher) partnerTest(others selection) func(row) bool {
	known := map[class]bool{}
	return func(r row) bool {
		return memoize(known, m.classOf(1-others.side, &r), func() bool { return m.hasPartner(r, others) })
	}
}
