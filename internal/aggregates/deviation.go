package aggregates

import (
	"encoding/binary"
	"math"

	"github.com/cockroachdb/apd/v3"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

func newStddev(Options) keyed.Aggregate {
	return keyed.Aggregate{Accept: acceptTerm, New: func() keyed.Accumulator { return new(deviation) }}
}

// deviation is the standard deviation of a sample. It adds up the numbers and their squares without rounding. So the
// result does not depend on their order, a number can be retracted, and nothing cancels when they lie close together
// far from zero, as times do.
type deviation struct {
	terms        int64
	sum, squares apd.Decimal
	term         apd.Decimal
}

// The contexts do not fail here: unrounded has no precision to exceed, and no term has an exponent beyond a float's.
var (
	unrounded = apd.BaseContext
	nearFloat = apd.BaseContext.WithPrecision(25)
)

func (d *deviation) Reset() {
	d.terms = 0
	d.sum.SetInt64(0)
	d.squares.SetInt64(0)
}

func (d *deviation) Add(v record.Value, weight int64, _ *keyed.Stamp) {
	if !v.IsExact() {
		v = record.Float(v.Float64())
	}
	add := unrounded.Add
	if weight < 0 {
		add = unrounded.Sub
	}
	d.terms += weight
	v.SetDecimal(&d.term)
	_, _ = add(&d.sum, &d.sum, &d.term)
	_, _ = unrounded.Mul(&d.term, &d.term, &d.term)
	_, _ = add(&d.squares, &d.squares, &d.term)
}

func (d *deviation) Merge(state []byte) {
	r := record.NewReader(state)
	if r.Len() == 0 {
		return
	}
	d.terms += r.Varint()
	for _, total := range [...]*apd.Decimal{&d.sum, &d.squares} {
		d.term.Form = apd.Finite
		d.term.Exponent = int32(r.Varint())
		d.term.Negative = r.Byte() == 1
		d.term.Coeff.SetBytes(r.Bytes())
		_, _ = unrounded.Add(total, total, &d.term)
	}
}

func (d *deviation) Append(dst []byte) []byte {
	if d.terms == 0 && d.sum.IsZero() && d.squares.IsZero() {
		return dst
	}
	dst = binary.AppendVarint(dst, d.terms)
	for _, total := range [...]*apd.Decimal{&d.sum, &d.squares} {
		var negative byte
		if total.Negative {
			negative = 1
		}
		dst = append(binary.AppendVarint(dst, int64(total.Exponent)), negative)
		size := (total.Coeff.BitLen() + 7) / 8
		dst = append(binary.AppendUvarint(dst, uint64(size)), make([]byte, size)...)
		total.Coeff.FillBytes(dst[len(dst)-size:])
	}
	return dst
}

// Result is the root of (n·Σx² − (Σx)²) / (n·(n − 1)).
func (d *deviation) Result() record.Value {
	if d.terms < 2 {
		return record.Null()
	}
	var variance, squaredSum, pairs apd.Decimal
	_, _ = unrounded.Mul(&variance, apd.New(d.terms, 0), &d.squares)
	_, _ = unrounded.Mul(&squaredSum, &d.sum, &d.sum)
	_, _ = unrounded.Sub(&variance, &variance, &squaredSum)
	if variance.IsZero() {
		return record.Float(0)
	}
	_, _ = unrounded.Mul(&pairs, apd.New(d.terms, 0), apd.New(d.terms-1, 0))
	_, _ = nearFloat.Quo(&variance, &variance, &pairs)
	if f, err := variance.Float64(); err == nil && f > 1e-300 {
		return record.Float(math.Sqrt(f))
	}
	// The root of what is too large or too small for a float may still be one.
	_, _ = nearFloat.Sqrt(&variance, &variance)
	root, _ := variance.Float64()
	return record.Float(root)
}
