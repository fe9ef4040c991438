package aggregates

import (
	"bytes"
	"cmp"
	"encoding/binary"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

func appendOrder(dst []byte, order keyed.Order) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(dst, order.Major), order.Minor)
}

func readOrder(r *record.Reader) keyed.Order {
	return keyed.Order{Major: r.Uvarint(), Minor: r.Uvarint()}
}

func compareOrders(a, b keyed.Order) int {
	if a.Major != b.Major {
		return cmp.Compare(a.Major, b.Major)
	}
	return cmp.Compare(a.Minor, b.Minor)
}

func (wins direction) newFirstOrLast(Options) keyed.Aggregate {
	return keyed.Aggregate{Ordered: true, New: func() keyed.Accumulator { return &firstOrLast{wins: wins} }}
}

// firstOrLast is first or last. Values from different splits can have the same stamp, and then go by their encoding.
type firstOrLast struct {
	wins    direction
	stamp   keyed.Stamp
	encoded []byte // empty while there is no value
}

func (e *firstOrLast) Reset() { e.encoded = e.encoded[:0] }

// compare returns e.wins for a stamp that is better than the one held, and 0 for the same.
func (e *firstOrLast) compare(stamp *keyed.Stamp) direction {
	switch {
	case len(e.encoded) == 0:
		return e.wins
	case stamp.Time != e.stamp.Time:
		return direction(cmp.Compare(stamp.Time, e.stamp.Time))
	}
	return direction(compareOrders(stamp.Order, e.stamp.Order))
}

func (e *firstOrLast) Add(v record.Value, _ int64, stamp *keyed.Stamp) {
	switch e.compare(stamp) {
	case e.wins:
		e.stamp = *stamp
		e.encoded = record.AppendValue(e.encoded[:0], v)
	case 0:
		e.offer(stamp, record.AppendValue(nil, v))
	}
}

func (e *firstOrLast) offer(stamp *keyed.Stamp, encoded []byte) {
	if order := e.compare(stamp); order == e.wins || order == 0 && bytes.Compare(encoded, e.encoded) < 0 {
		e.stamp = *stamp
		e.encoded = append(e.encoded[:0], encoded...)
	}
}

func (e *firstOrLast) Merge(state []byte) {
	if r := record.NewReader(state); r.Len() > 0 {
		stamp := keyed.Stamp{Time: r.Varint(), Order: readOrder(&r)}
		e.offer(&stamp, r.Rest())
	}
}

func (e *firstOrLast) Append(dst []byte) []byte {
	if len(e.encoded) == 0 {
		return dst
	}
	return append(appendOrder(binary.AppendVarint(dst, e.stamp.Time), e.stamp.Order), e.encoded...)
}

func (e *firstOrLast) Result() record.Value {
	if len(e.encoded) == 0 {
		return record.Null()
	}
	return decode(e.encoded).Clone()
}
