package aggregates

import (
	"bytes"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

func newCollect(o Options) keyed.Aggregate {
	if o.Retracts {
		return keyed.Aggregate{New: func() keyed.Accumulator { return &retractingCollect{zone: o.Zone} }}
	}
	return keyed.Aggregate{Ordered: true, New: func() keyed.Accumulator { return new(collect) }}
}

// collect holds each value after its place in the input, and sorts them only for a result.
type collect struct{ state, spelled []byte }

func (c *collect) Reset()                   { c.state = c.state[:0] }
func (c *collect) Merge(state []byte)       { c.state = append(c.state, state...) }
func (c *collect) Append(dst []byte) []byte { return append(dst, c.state...) }

func (c *collect) Add(v record.Value, _ int64, stamp *keyed.Stamp) {
	c.spelled = record.AppendValue(c.spelled[:0], v)
	c.state = record.AppendBytes(appendOrder(c.state, stamp.Order), c.spelled)
}

func (c *collect) Result() record.Value {
	type item struct {
		order   keyed.Order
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
