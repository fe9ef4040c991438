package aggregates

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/DataDog/sketches-go/ddsketch/mapping"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

const quantileError = 0.01

// logScale has buckets a little narrower than the error allowed, so that any number in one can stand for all of it.
var logScale, _ = mapping.NewLogarithmicMapping(0.49 * quantileError)

// firstBucket is added to the scale's indexes to make them all positive, which leaves the sign for the number's.
const firstBucket = 1 << 17

func checkQuantile(parameters []record.Value) error {
	if len(parameters) != 1 {
		return errors.New("quantile takes a value and a fraction, as in quantile(ms, 0.99)")
	}
	q, ok := parameters[0].Number()
	if !ok || q.Float64() < 0 || q.Float64() > 1 {
		return fmt.Errorf("a quantile is from 0 to 1, such as 0.99, and %s is not", parameters[0])
	}
	return nil
}

func newQuantile(o Options) keyed.Aggregate {
	q, _ := o.Parameters[0].Number()
	return keyed.Aggregate{Accept: acceptTerm, New: func() keyed.Accumulator { return &quantile{q: q.Float64()} }}
}

// quantile counts numbers in the buckets of a DDSketch. The library's own stores refuse negative counts, which
// retractions need.
type quantile struct {
	q       float64
	buckets []int32 // in order
	counts  []int64
}

func (q *quantile) Reset() { q.buckets, q.counts = q.buckets[:0], q.counts[:0] }

func (q *quantile) Add(v record.Value, weight int64, _ *keyed.Stamp) {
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
		q.buckets = slices.Insert(q.buckets, at, bucket)
		q.counts = slices.Insert(q.counts, at, 0)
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
			dst = binary.AppendVarint(dst, int64(bucket-last))
			dst = binary.AppendVarint(dst, q.counts[i])
			last = bucket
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
		rank -= count
		if rank <= 0 {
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
