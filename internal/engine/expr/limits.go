package expr

import (
	"fmt"
	"slices"

	"github.com/weir/weir/record"
)

// These keep a record from being blown up to fill the memory.
const (
	// maxText bounds one text result, and all the text in one list or object.
	maxText = 256 << 20
	// maxValues bounds the values in one list or object, at any depth, and those that one record's evaluation holds at
	// a time. A list that is in another twice takes no more memory here, but counts twice, as it does once it is written.
	maxValues = 5_000_000
	// crowdedBytes is roughly how much [Evaluator.Leading] lets the results of a block take.
	crowdedBytes = 32 << 20
	valueBytes   = 32
)

var (
	errLongText   = fmt.Errorf("the result is longer than %d MiB", maxText>>20)
	errManyValues = fmt.Errorf("the expression makes lists or objects of more than %d million values", maxValues/1_000_000)
)

// size is how much a value takes when it is written out.
type size struct{ values, text int }

func (s *size) excess() error {
	switch {
	case s.values > maxValues:
		return errManyValues
	case s.text > maxText:
		return errLongText
	}
	return nil
}

// add counts the text of a value and all that is inside it. It stops once there are too many values.
func (s *size) add(v record.Value) {
	if text, isText := v.AsText(); isText {
		s.text += len(text)
		return
	}
	items, fields := v.Items(), v.Fields()
	s.values += len(items) + len(fields)
	for i := 0; i < len(items) && s.values <= maxValues; i++ {
		if items[i].Kind() >= record.KindText {
			s.add(items[i])
		}
	}
	for i := 0; i < len(fields) && s.values <= maxValues; i++ {
		s.text += len(fields[i].Name)
		s.add(fields[i].Value)
	}
}

// bounded returns a list or object that was put together from other values, or fails the row if it is too large.
func (e *Evaluator) bounded(v record.Value) record.Value {
	var total size
	total.add(v)
	if err := total.excess(); err != nil {
		return e.fail(err)
	}
	return v
}

// mark is how full the arenas are.
type mark struct{ bytes, items, members int }

func (e *Evaluator) mark() mark { return mark{len(e.bytes), len(e.items), len(e.members)} }

// held is how many values the evaluation of this row holds.
func (e *Evaluator) held() int { return len(e.items) + len(e.members) - e.rowItems - e.rowMembers }

// hasRoom fails the row unless it may hold n more values.
func (e *Evaluator) hasRoom(n int) bool {
	if e.held()+n > maxValues {
		e.fail(errManyValues)
		return false
	}
	return true
}

// reserve is hasRoom for n items. It doubles the arena, since results keep each smaller arena alive.
func (e *Evaluator) reserve(n int) bool {
	if !e.hasRoom(n) {
		return false
	}
	if cap(e.items)-len(e.items) < n {
		e.items = slices.Grow(e.items, max(n, len(e.items)))
	}
	return true
}

// addPiece adds text to the list in hand, and reports whether there was room.
func (e *Evaluator) addPiece(text string) bool {
	if len(e.items) == cap(e.items) && !e.reserve(1) {
		return false
	}
	e.items = append(e.items, record.Text(text))
	return true
}

// keepOnly frees what was made since a mark, as far as v cannot refer to it.
func (e *Evaluator) keepOnly(v record.Value, since mark) {
	if v.Kind() >= record.KindList {
		return
	}
	e.items, e.members = e.items[:since.items], e.members[:since.members]
	if _, isInt := v.AsInt(); isInt || v.Kind() < record.KindNumber {
		e.bytes = e.bytes[:since.bytes]
	}
}

// endRow follows a row that has made lists or objects. Its result stays, and counts for no later row.
func (e *Evaluator) endRow(result record.Value) {
	e.keepOnly(result, mark{len(e.bytes), e.rowItems, e.rowMembers})
	if cap(e.items) >= maxValues/2 && len(e.items) == 0 {
		e.items = nil // one large record is no reason to keep its memory
	}
	e.rowItems, e.rowMembers = len(e.items), len(e.members)
}

// isCrowded reports whether the results so far take much memory.
func (e *Evaluator) isCrowded() bool {
	return len(e.bytes)+(e.rowItems+e.rowMembers)*valueBytes > crowdedBytes
}
