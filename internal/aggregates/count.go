package aggregates

import (
	"encoding/binary"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

func newCount(Options) keyed.Aggregate {
	return keyed.Aggregate{Accept: skipFalse, New: func() keyed.Accumulator { return new(count) }}
}

// skipFalse lets count(condition) count the records for which the condition holds.
func skipFalse(v record.Value) (record.Value, error) {
	if holds, isBool := v.AsBool(); isBool && !holds {
		return record.Null(), nil
	}
	return v, nil
}

type count int64

func (c *count) Add(_ record.Value, weight int64, _ *keyed.Stamp) { *c += count(weight) }
func (c *count) Result() record.Value                             { return record.Int(int64(*c)) }
func (c *count) Reset()                                           { *c = 0 }

func (c *count) Merge(state []byte) {
	n, _ := binary.Varint(state)
	*c += count(n)
}

func (c *count) Append(dst []byte) []byte {
	if *c == 0 {
		return dst
	}
	return binary.AppendVarint(dst, int64(*c))
}
