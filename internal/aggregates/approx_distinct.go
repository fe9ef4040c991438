package aggregates

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	"github.com/axiomhq/hyperloglog"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

func newApproxDistinct(o Options) keyed.Aggregate {
	if o.Retracts {
		return newDistinct(o) // a sketch cannot retract a value
	}
	return keyed.Aggregate{New: func() keyed.Accumulator { return new(approxDistinct) }}
}

// approxDistinct lists the hashes of its values while they are few, and then turns to a HyperLogLog of 16 KiB. The
// library's own sparse form allocates at every merge, and gives results that depend on when it was compacted.
type approxDistinct struct {
	hashes  []uint64 // in order
	sketch  *hyperloglog.Sketch
	spelled []byte
}

const mostHashes = 1024

// The first byte of the state.
const (
	holdsHashes = iota
	holdsSketch
)

func (a *approxDistinct) Reset() { a.hashes, a.sketch = a.hashes[:0], nil }

func (a *approxDistinct) Add(v record.Value, _ int64, _ *keyed.Stamp) {
	a.spelled = v.AppendKeyText(a.spelled[:0], time.UTC)
	a.add(xxh3.Hash(a.spelled))
}

func (a *approxDistinct) add(hash uint64) {
	if a.sketch != nil {
		a.sketch.InsertHash(hash)
	} else if at, found := slices.BinarySearch(a.hashes, hash); !found {
		a.hashes = slices.Insert(a.hashes, at, hash)
		if len(a.hashes) > mostHashes {
			a.adopt(hyperloglog.NewNoSparse())
		}
	}
}

func (a *approxDistinct) adopt(sketch *hyperloglog.Sketch) {
	for _, hash := range a.hashes {
		sketch.InsertHash(hash)
	}
	a.hashes, a.sketch = a.hashes[:0], sketch
}

func (a *approxDistinct) Merge(state []byte) {
	r := record.NewReader(state)
	if r.Byte() == holdsHashes {
		for r.Len() > 0 {
			a.add(r.Uint64())
		}
		return
	}
	other := new(hyperloglog.Sketch)
	if err := other.UnmarshalBinary(r.Rest()); err != nil {
		panic(fmt.Errorf("approx_distinct: %w", err))
	}
	if a.sketch == nil {
		a.adopt(other)
	} else {
		_ = a.sketch.Merge(other) // only a different precision fails
	}
}

func (a *approxDistinct) Append(dst []byte) []byte {
	if a.sketch != nil {
		dst, _ = a.sketch.AppendBinary(append(dst, holdsSketch)) // only a zero Sketch fails
	} else if len(a.hashes) > 0 {
		dst = append(dst, holdsHashes)
		for _, hash := range a.hashes {
			dst = binary.LittleEndian.AppendUint64(dst, hash)
		}
	}
	return dst
}

func (a *approxDistinct) Result() record.Value {
	if a.sketch == nil {
		return record.Int(int64(len(a.hashes)))
	}
	return record.Int(int64(a.sketch.Estimate()))
}
