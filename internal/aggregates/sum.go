package aggregates

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/cockroachdb/apd/v3"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// largestTerm is small enough that 2^63 such numbers add up to a float, so no sum overflows.
const largestTerm = 1e289

func acceptTerm(v record.Value) (record.Value, error) {
	if _, isInt := v.AsInt(); isInt {
		return v, nil
	}
	number, ok := v.Number()
	if !ok {
		return v, fmt.Errorf("%s is %s, not a number%s", v, v.Kind(), v.NumberHint())
	}
	if !number.IsShort() && math.Abs(number.Float64()) > largestTerm {
		return v, fmt.Errorf("%s is too large to add up; the limit is %g", v, largestTerm)
	}
	return number, nil
}

func newSum(o Options) keyed.Aggregate {
	return keyed.Aggregate{Accept: acceptTerm, New: func() keyed.Accumulator { return &sum{retracts: o.Retracts} }}
}

func newAvg(o Options) keyed.Aggregate {
	return keyed.Aggregate{Accept: acceptTerm, New: func() keyed.Accumulator {
		return &sum{mean: true, retracts: o.Retracts}
	}}
}

// sum is a sum or a mean. It keeps integers, other exact numbers and floats apart, so that only the floats can
// depend on their order.
type sum struct {
	terms, whole int64
	// fraction is in the units of [record.Value.Split], and less than 1 in size.
	fraction int64
	// rest has the exact numbers that do not fit in those two. It is missing until there are any.
	rest record.Value
	// floats counts the inexact terms. They add up in rounded or, if they may be retracted, in unrounded.
	floats    int64
	rounded   float64
	unrounded *apd.Decimal

	mean, retracts bool
}

// The state starts with the number of terms, shifted left to make room for these flags. Then comes whole, and then the
// parts that the flags name.
const (
	hasRest = 1 << iota
	hasFloats
	flagBits = iota
)

func (s *sum) Reset() { *s = sum{mean: s.mean, retracts: s.retracts} }

func (s *sum) Add(v record.Value, weight int64, _ *keyed.Stamp) {
	s.terms += weight
	switch n, isInt := v.AsInt(); {
	case isInt && n != math.MinInt64:
		s.addWhole(n * weight)
	case s.addExact(v, weight):
	case s.retracts:
		term, _ := record.Float(v.Float64()).Decimal()
		if weight < 0 {
			term.Neg(term)
		}
		s.addUnrounded(term, weight)
	default:
		s.floats = 1
		s.rounded += v.Float64()
	}
}

// addExact adds a number if it is exact, and reports whether it is.
func (s *sum) addExact(v record.Value, weight int64) bool {
	whole, fraction, ok := v.Split()
	switch {
	case ok && whole != math.MinInt64:
		s.fraction += fraction * weight
		s.addWhole(whole * weight)
		if carry := s.fraction / record.FractionUnit; carry != 0 {
			s.fraction -= carry * record.FractionUnit
			s.addWhole(carry)
		}
	case v.IsExact():
		s.addRest(v, weight)
	default:
		return false
	}
	return true
}

// beyondWhole returns the exact part of the sum that is not in whole.
func (s *sum) beyondWhole() record.Value {
	if s.rest.IsMissing() {
		return record.Fraction(s.fraction)
	}
	total, _ := record.Add(s.rest, record.Fraction(s.fraction))
	return total
}

func (s *sum) addWhole(n int64) {
	total := s.whole + n
	if overflowed := (total > s.whole) != (n > 0); overflowed {
		s.addRest(record.Int(s.whole), 1)
		total = n
	}
	s.whole = total
}

func (s *sum) addRest(v record.Value, weight int64) {
	if s.rest.IsMissing() {
		s.rest = record.Int(0)
	}
	if weight > 0 {
		s.rest, _ = record.Add(s.rest, v)
	} else {
		s.rest, _ = record.Subtract(s.rest, v)
	}
}

func (s *sum) addUnrounded(term *apd.Decimal, floats int64) {
	s.floats += floats
	if s.unrounded == nil {
		s.unrounded = term
		return
	}
	_, _ = apd.BaseContext.Add(s.unrounded, s.unrounded, term) // it never rounds, and floats are well within its range
}

func (s *sum) Merge(state []byte) {
	r := record.NewReader(state)
	head := r.Varint()
	s.terms += head >> flagBits
	s.addWhole(r.Varint())
	if head&hasRest != 0 {
		s.addExact(r.Value(), 1)
	}
	switch {
	case head&hasFloats == 0:
	case s.retracts:
		floats := r.Varint()
		term, _, _ := apd.NewFromString(r.Text())
		s.addUnrounded(term, floats)
	default:
		s.floats = 1
		s.rounded += math.Float64frombits(r.Uint64())
	}
}

func (s *sum) Append(dst []byte) []byte {
	head := s.terms << flagBits
	if !s.mean && !s.retracts {
		head = min(s.terms, 1) << flagBits // it only matters that there are some
	}
	var rest record.Value
	if s.fraction != 0 || !s.rest.IsMissing() {
		rest = s.beyondWhole()
		if n, isInt := rest.AsInt(); !isInt || n != 0 {
			head |= hasRest
		}
	}
	if s.floats != 0 || s.unrounded != nil && !s.unrounded.IsZero() {
		head |= hasFloats
	}
	if head == 0 && s.whole == 0 {
		return dst
	}
	dst = binary.AppendVarint(binary.AppendVarint(dst, head), s.whole)
	if head&hasRest != 0 {
		dst = record.AppendValue(dst, rest)
	}
	switch {
	case head&hasFloats == 0:
		return dst
	case s.retracts:
		s.unrounded.Reduce(s.unrounded)
		return record.AppendBytes(binary.AppendVarint(dst, s.floats), s.unrounded.Text('e'))
	default:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(s.rounded))
	}
}

func (s *sum) Result() record.Value {
	if s.terms <= 0 {
		return record.Null()
	}
	total := record.Int(s.whole)
	if s.fraction != 0 || !s.rest.IsMissing() {
		total, _ = record.Add(total, s.beyondWhole())
	}
	switch {
	case s.floats == 0:
	case s.retracts:
		// The two parts may all but cancel, so they are rounded together.
		all, _ := total.Decimal()
		_, _ = apd.BaseContext.Add(all, all, s.unrounded)
		nearest, _ := all.Float64()
		total = record.Float(nearest)
	default:
		total = record.Float(total.Float64() + s.rounded)
	}
	if s.mean {
		total, _ = record.Divide(total, record.Int(s.terms))
	}
	return total
}
