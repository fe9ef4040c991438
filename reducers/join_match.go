package reducers

import (
	"bytes"
	"cmp"
	"slices"
	"sort"
	"strings"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// A join's cells go by [record.MatchKey]. In most cells, every row matches every row of the other side, and counts say
// whether a row has a partner. This file is for the two kinds of cell where that is not so:
//
//   - Nothing in a cell matches if its key has a null.
//   - A cell is mixed once it has had a row whose key is spelled otherwise, as "1.0" is for 1. That matches the number 1
//     and the text "1.0", but not the text "1", so rows must be compared.

// The flags of a cell, which are stored.
const (
	joinHasNull = 1 << iota
	joinMixed
)

func joinFlags(cells []joinCell) (flags int64) {
	for i := range cells {
		flags |= cells[i].flags
	}
	return flags
}

// A joinClass is the same for rows of a side that match the same partners: those whose keys have one spelling, and
// values of the same kinds.
type joinClass string

// keyOf returns the values of a row's key, which share the row, and are valid until the next call for that side.
func (s *joinStore) keyOf(side int, row *joinRow) []record.Value {
	k := &s.keyReaders[side]
	shape, values := cutSized(row.whole)
	if !bytes.Equal(shape, k.shape) {
		k.shape, k.members = append(k.shape[:0], shape...), k.members[:0]
		for _, name := range shapeFields(shape) {
			k.members = append(k.members, record.Field{Name: name})
		}
	}
	r := record.NewReader(values)
	for i := range k.members {
		k.members[i].Value = r.Value()
	}
	k.key = k.key[:0]
	for _, path := range s.by[side] {
		k.key = append(k.key, record.Object(k.members).Get(path))
	}
	return k.key
}

type joinKeyReader struct {
	shape   []byte
	members []record.Field
	key     []record.Value
	class   []byte
}

// classOf returns a row's class, which is valid until the next call for that side.
func (s *joinStore) classOf(side int, row *joinRow) joinClass {
	k := &s.keyReaders[side]
	k.class = k.class[:0]
	if len(row.whole) > 0 {
		for _, v := range s.keyOf(side, row) {
			k.class = append(k.class, byte(v.Kind()))
		}
	}
	k.class = append(k.class, row.spelling...)
	return joinClass(record.View(k.class))
}

// equal reports whether the keys of a pair from mixed cells are equal.
func (s *joinStore) equal(pair *joinPair) bool {
	left, right := &pair[joinLeft], &pair[joinRight]
	if alike := bytes.Equal(left.spelling, right.spelling); alike || len(left.whole) == 0 || len(right.whole) == 0 {
		// Format 1 kept no values for a row that was gone, and paired only keys that were spelled alike.
		return alike
	}
	return slices.EqualFunc(s.keyOf(joinLeft, left), s.keyOf(joinRight, right), func(a, b record.Value) bool {
		return record.Equal(a, b, s.zone)
	})
}

// cross calls visit for each pair that the rows of two sides make. It holds only the fewer of them in memory.
func (s *joinStore) cross(few, many joinRows, visit func(joinPair)) {
	if few.most() > many.most() {
		few, many = many, few
	}
	flags := joinFlags(few.cells) | joinFlags(many.cells)
	if few.most() == 0 || flags&joinHasNull != 0 {
		return
	}
	held := s.held[:0]
	few.each(func(row joinRow) { held = append(held, row) })
	if s.held = held; len(held) == 0 {
		return
	}
	if s.near {
		slices.SortFunc(held, func(a, b joinRow) int { return cmp.Compare(a.time, b.time) })
	}
	if flags&joinMixed == 0 {
		many.each(func(row joinRow) { s.pairWith(joinAlone(many.side, row), few.side, held, visit) })
	} else {
		s.crossClasses(s.byClass(few.side, held), many, visit)
	}
	clear(held)
}

// pairWith completes a pair with each of a side's rows that is near enough. Under `within` they are in order of time.
func (s *joinStore) pairWith(pair joinPair, side int, partners []joinRow, visit func(joinPair)) {
	if t := pair[1-side].time; s.near {
		partners = partners[sort.Search(len(partners), func(i int) bool { return partners[i].time >= t-s.within }):]
		partners = partners[:sort.Search(len(partners), func(i int) bool { return partners[i].time > t+s.within })]
	}
	for _, pair[side] = range partners {
		visit(pair)
	}
}

// byClass divides rows into their classes, keeping their order. It may reuse rows.
func (s *joinStore) byClass(side int, rows []joinRow) (classes [][]joinRow) {
	if len(rows) == 1 {
		return [][]joinRow{rows}
	}
	places := map[joinClass]int{}
	for i := range rows {
		at := remember(places, s.classOf(side, &rows[i]), func() int { return len(classes) })
		if at == len(classes) {
			classes = append(classes, nil)
		}
		classes[at] = append(classes[at], rows[i])
	}
	return classes
}

// crossClasses compares each row once with each class, so that rows which do not match cost no time for each pair.
func (s *joinStore) crossClasses(classes [][]joinRow, many joinRows, visit func(joinPair)) {
	many.each(func(row joinRow) {
		pair := joinAlone(many.side, row)
		for _, class := range classes {
			if pair[1-many.side] = class[0]; s.equal(&pair) {
				s.pairWith(pair, 1-many.side, class, visit)
			}
		}
	})
}

// remember returns what is known of a class, and works it out the first time.
func remember[T any](known map[joinClass]T, class joinClass, find func() T) T {
	answer, found := known[class]
	if !found {
		class = joinClass(strings.Clone(string(class)))
		answer = find()
		known[class] = answer
	}
	return answer
}

// partners calls visit for those of others that are equal to a row of the other side, until it returns false.
func (s *joinStore) partners(row joinRow, others joinRows, visit func(partner joinRow) bool) {
	pair := joinAlone(1-others.side, row)
	others.while(func(other joinRow) bool {
		pair[others.side] = other
		return !s.equal(&pair) || visit(other)
	})
}

// partnerTest returns a function that reports whether a row of mixed cells is equal to any of others.
func (s *joinStore) partnerTest(others joinRows) func(row joinRow) bool {
	known := map[joinClass]bool{}
	return func(row joinRow) bool {
		return remember(known, s.classOf(1-others.side, &row), func() (found bool) {
			s.partners(row, others, func(joinRow) bool {
				found = true
				return false
			})
			return found
		})
	}
}

// current returns a row as it stands now. It reports false if the row is gone, or is back with its key spelled
// otherwise, which gives its pairs other IDs.
func (r joinRow) current() (joinRow, bool) {
	if !r.gone {
		return r, true
	}
	if r.successor == nil {
		return joinRow{}, false
	}
	now := readJoinRow(r.successor)
	return now, bytes.Equal(now.spelling, r.spelling)
}

// withdrawBrokenPairs removes the pairs of mixed cells that a row's new form no longer makes.
func (s *joinStore) withdrawBrokenPairs(key operator.Key, window windows.Span, own, around []joinCell) {
	removeIfBroken := func(pair joinPair) {
		left, leftStays := pair[joinLeft].current()
		right, rightStays := pair[joinRight].current()
		if !leftStays || !rightStays || !s.equal(&joinPair{left, right}) {
			s.remove(key, window, pair)
		}
	}
	s.cross(joinRows{own, joinLeft, joinReplaced}, joinRows{around, joinRight, joinKept | joinReplaced}, removeIfBroken)
	s.cross(joinRows{own, joinRight, joinReplaced}, joinRows{around, joinLeft, joinKept}, removeIfBroken)
}
