package aggregates

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/DataDog/sketches-go/ddsketch/mapping"
	"github.com/axiomhq/hyperloglog"
	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
)

const quantileError = 0.01

// logScale has buckets a little narrower than the error allowed, so that any number in one can stand for all of it.
var logScale, _ = mapping.NewLogarithmicMapping(0.49 * quantileError)

// firstBucket is added to the scale's indexes to make them all positive, which leaves the sign for the number's.
const firstBucket = 1 << 17

func newQuantile(parameters []record.Value) (operator.Aggregate, error) {
	if len(parameters) != 1 {
		return operator.Aggregate{}, errors.New("quantile takes a value and a fraction, as in quantile(ms, 0.99)")
	}
	q, ok := parameters[0].Number()
	if !ok || q.Float64() < 0 || q.Float64() > 1 {
		return operator.Aggregate{}, fmt.Errorf("a quantile is from 0 to 1, such as 0.99, and %s is not", parameters[0])
	}
	return operator.Aggregate{Accept: acceptTerm, New: func() operator.Accumulator { return &quantile{q: q.Float64()} }}, nil
}

// quantile counts numbers in the buckets of a DDSketch. The library's own stores refuse negative counts, which taking
// values back needs.
type quantile struct {
	q       float64
	buckets []int32 // in order
	counts  []int64
}

func (q *quantile) Reset() { q.buckets, q.counts = q.buckets[:0], q.counts[:0] }

func (q *quantile) Add(v record.Value, weight int64, _ *operator.Stamp) {
	switch f := v.Float64(); {
	case f > logScale.MinIndexableValue():
		q.add(int32(firstBucket+logScale.Index(f)), weight)
	case -f > logScale.MinIndexableValue():
		q.add(-int32(firstBucket+logScale.Index(-f)), weight)
	default:
		q.add(0, weight)
	}
}

func (q *quantile) add(bucket int32, weight int64) {
	at, found := slices.BinarySearch(q.buckets, bucket)
	if !found {
		q.buckets, q.counts = slices.Insert(q.buckets, at, bucket), slices.Insert(q.counts, at, 0)
	}
	q.counts[at] += weight
}

func (q *quantile) Merge(state []byte) {
	var bucket int32
	for r := record.NewReader(state); r.Len() > 0; {
		bucket += int32(r.Varint())
		q.add(bucket, r.Varint())
	}
}

func (q *quantile) Append(dst []byte) []byte {
	var last int32
	for i, bucket := range q.buckets {
		if q.counts[i] != 0 {
			dst, last = binary.AppendVarint(binary.AppendVarint(dst, int64(bucket-last)), q.counts[i]), bucket
		}
	}
	return dst
}

// Result returns the least value that has at least the fraction q of all values at or below it.
func (q *quantile) Result() record.Value {
	var total int64
	for _, count := range q.counts {
		total += count
	}
	const belowOne = 1 - 1e-15 // 0.07 * 100 is a little over 7
	rank := max(1, int64(math.Ceil(q.q*float64(total)*belowOne)))
	for i, count := range q.counts {
		if rank -= count; rank <= 0 {
			return roundestIn(q.buckets[i])
		}
	}
	return record.Null()
}

// roundestIn returns the number with the fewest digits that is near enough to all of a bucket: 42, not 41.87.
func roundestIn(bucket int32) record.Value {
	if bucket == 0 {
		return record.Int(0)
	}
	index := int(max(bucket, -bucket)) - firstBucket
	low, high := logScale.LowerBound(index+1)*(1-quantileError), logScale.LowerBound(index)*(1+quantileError)
	var round float64
	for places := 0; round < low || round > high; places++ {
		round, _ = strconv.ParseFloat(strconv.FormatFloat(logScale.Value(index), 'e', places, 64), 64)
	}
	round = math.Copysign(round, float64(bucket))
	if round == math.Trunc(round) && math.Abs(round) < 1<<53 {
		return record.Int(int64(round))
	}
	return record.Float(round)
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

func (a *approxDistinct) Add(v record.Value, _ int64, _ *operator.Stamp) {
	a.spelled = v.AppendKeyText(a.spelled[:0], time.UTC)
	a.add(xxh3.Hash(a.spelled))
}

func (a *approxDistinct) add(hash uint64) {
	if a.sketch != nil {
		a.sketch.InsertHash(hash)
	} else if at, found := slices.BinarySearch(a.hashes, hash); !found {
		if a.hashes = slices.Insert(a.hashes, at, hash); len(a.hashes) > mostHashes {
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
