package aggregates

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
)

func appendOrder(dst []byte, order operator.Order) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, order.Major), order.Minor)
}

func readOrder(r *record.Reader) operator.Order {
	return operator.Order{Major: r.Uvarint(), Minor: r.Uvarint()}
}

func compareOrders(a, b operator.Order) int {
	if a.Major != b.Major {
		return cmp.Compare(a.Major, b.Major)
	}
	return cmp.Compare(a.Minor, b.Minor)
}

func newEnd(wins direction, retracts bool) (operator.Aggregate, error) {
	if retracts {
		return operator.Aggregate{}, errNoOrder
	}
	return operator.Aggregate{Ordered: true, New: func() operator.Accumulator { return &end{wins: wins} }}, nil
}

// end is first or last. Values from different splits can have the same stamp, and then go by their encoding.
type end struct {
	wins    direction
	stamp   operator.Stamp
	encoded []byte // empty while there is no value
}

func (e *end) Reset() { e.encoded = e.encoded[:0] }

// compare returns e.wins for a stamp that is better than the one held, and 0 for the same.
func (e *end) compare(stamp *operator.Stamp) direction {
	switch {
	case len(e.encoded) == 0:
		return e.wins
	case stamp.Time != e.stamp.Time:
		return direction(cmp.Compare(stamp.Time, e.stamp.Time))
	}
	return direction(compareOrders(stamp.Order, e.stamp.Order))
}

func (e *end) Add(v record.Value, _ int64, stamp *operator.Stamp) {
	switch e.compare(stamp) {
	case e.wins:
		e.stamp, e.encoded = *stamp, record.AppendValue(e.encoded[:0], v)
	case 0:
		e.offer(stamp, record.AppendValue(nil, v))
	}
}

func (e *end) offer(stamp *operator.Stamp, encoded []byte) {
	if order := e.compare(stamp); order == e.wins || order == 0 && bytes.Compare(encoded, e.encoded) < 0 {
		e.stamp, e.encoded = *stamp, append(e.encoded[:0], encoded...)
	}
}

func (e *end) Merge(state []byte) {
	if r := record.NewReader(state); r.Len() > 0 {
		stamp := operator.Stamp{Time: r.Varint(), Order: readOrder(&r)}
		e.offer(&stamp, r.Rest())
	}
}

func (e *end) Append(dst []byte) []byte {
	if len(e.encoded) == 0 {
		return dst
	}
	return append(appendOrder(binary.AppendVarint(dst, e.stamp.Time), e.stamp.Order), e.encoded...)
}

func (e *end) Result() record.Value {
	if len(e.encoded) == 0 {
		return record.Null()
	}
	return decode(e.encoded).Clone()
}

func newCollect(o Options) operator.Aggregate {
	if o.Retracts {
		return operator.Aggregate{New: func() operator.Accumulator { return &retractingCollect{zone: o.Zone} }}
	}
	return operator.Aggregate{Ordered: true, New: func() operator.Accumulator { return new(collect) }}
}

// collect holds each value behind its order, and sorts them only for a result.
type collect struct{ state, spelled []byte }

func (c *collect) Reset()                   { c.state = c.state[:0] }
func (c *collect) Merge(state []byte)       { c.state = append(c.state, state...) }
func (c *collect) Append(dst []byte) []byte { return append(dst, c.state...) }

func (c *collect) Add(v record.Value, _ int64, stamp *operator.Stamp) {
	c.spelled = record.AppendValue(c.spelled[:0], v)
	c.state = record.AppendBytes(appendOrder(c.state, stamp.Order), c.spelled)
}

func (c *collect) Result() record.Value {
	type item struct {
		order   operator.Order
		encoded []byte
	}
	var items []item
	for r := record.NewReader(bytes.Clone(c.state)); r.Len() > 0; {
		items = append(items, item{readOrder(&r), r.Bytes()})
	}
	slices.SortFunc(items, func(a, b item) int {
		if a.order != b.order {
			return compareOrders(a.order, b.order)
		}
		return bytes.Compare(a.encoded, b.encoded)
	})
	values := make([]record.Value, len(items))
	for i := range items {
		values[i] = decode(items[i].encoded)
	}
	return record.List(values)
}

// retractingCollect sorts by value, because rows that are replaced have no order.
type retractingCollect struct {
	multiset
	zone *time.Location
}

func (c *retractingCollect) Result() record.Value {
	values := make([]record.Value, 0, c.present)
	for _, member := range c.members {
		if member.count > 0 {
			v := decode(member.bytes).Clone()
			for range member.count {
				values = append(values, v)
			}
		}
	}
	return sortedList(values, c.zone)
}

// sortedList orders values that are equal, such as 7 and 7.0, by their encoding.
func sortedList(values []record.Value, zone *time.Location) record.Value {
	var left, right []byte
	slices.SortFunc(values, func(a, b record.Value) int {
		if order := record.Compare(a, b, zone); order != 0 {
			return order
		}
		left, right = record.AppendValue(left[:0], a), record.AppendValue(right[:0], b)
		return bytes.Compare(left, right)
	})
	return record.List(values)
}
