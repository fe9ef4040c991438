package record

import (
	"encoding/binary"
	"errors"
	"slices"
)

// ErrDamaged means that encoded bytes are not what this package wrote.
var ErrDamaged = errors.New("encoded records are damaged")

// AppendBytes appends s behind its length, for [Reader.Bytes] or [Reader.Text].
func AppendBytes[S ~string | ~[]byte](dst []byte, s S) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(s))), s...)
}

// AppendValue appends v for [Reader.Value]. The first byte holds the form and, above it, the scale.
func AppendValue(dst []byte, v Value) []byte {
	if v.scale > smallPlaces {
		var spelled [24]byte
		return AppendBytes(append(dst, byte(formDigits)|longResult<<4), v.appendNumber(spelled[:0]))
	}
	dst = append(dst, byte(v.form)|v.scale<<4)
	switch v.form {
	case formBool, formInt, formDecimal:
		return binary.AppendVarint(dst, v.n)
	case formFloat, formTime:
		return binary.LittleEndian.AppendUint64(dst, uint64(v.n))
	case formText, formDigits:
		return AppendBytes(dst, v.str())
	case formList:
		dst = binary.AppendUvarint(dst, uint64(v.n))
		for _, item := range v.Items() {
			dst = AppendValue(dst, item)
		}
	case formObject:
		dst = binary.AppendUvarint(dst, uint64(v.n))
		for _, field := range v.Fields() {
			dst = AppendValue(AppendBytes(dst, field.Name), field.Value)
		}
	}
	return dst
}

const (
	hasTimes = 1 << iota
	hasStarts
	hasIDs
	isRemoved
)

// AppendBlock appends b for [Reader.Block].
func AppendBlock(dst []byte, b *Block) []byte {
	var flags byte
	for i, set := range [...]bool{b.Times != nil, b.Starts != nil, b.IDs != nil, b.Removed} {
		if set {
			flags |= 1 << i
		}
	}
	dst = binary.AppendUvarint(append(dst, flags), uint64(b.Len))
	dst = binary.AppendUvarint(dst, uint64(len(b.Fields)))
	for i, name := range b.Fields {
		dst = AppendBytes(dst, name)
		for _, v := range b.Columns[i] {
			dst = AppendValue(dst, v)
		}
	}
	dst = appendDeltas(appendDeltas(dst, b.Times), b.Starts)
	for _, id := range b.IDs {
		dst = AppendBytes(dst, id)
	}
	return dst
}

func appendDeltas(dst []byte, times []int64) []byte {
	var last int64
	for _, t := range times {
		dst, last = binary.AppendVarint(dst, t-last), t
	}
	return dst
}

// Reader decodes what the Append functions here and the varint functions of encoding/binary wrote. What it returns
// shares the bytes that it reads. After damage it returns zeros, and [Reader.Err] reports it.
type Reader struct {
	data    []byte
	at      int
	damaged bool
}

// NewReader returns a reader of data.
func NewReader(data []byte) Reader { return Reader{data: data} }

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.data) - r.at }

// Rest returns the unread bytes without reading them.
func (r *Reader) Rest() []byte { return r.data[r.at:] }

// Err returns [ErrDamaged] if any read failed.
func (r *Reader) Err() error {
	if r.damaged {
		return ErrDamaged
	}
	return nil
}

func (r *Reader) fail() { r.at, r.damaged = len(r.data), true }

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if r.at >= len(r.data) {
		r.damaged = true
		return 0
	}
	r.at++
	return r.data[r.at-1]
}

// Uvarint reads an unsigned varint.
func (r *Reader) Uvarint() uint64 {
	var n uint64
	for at, shift := r.at, uint(0); at < len(r.data) && shift < 64; at, shift = at+1, shift+7 {
		b := r.data[at]
		n |= uint64(b&0x7f) << shift
		if b < 0x80 {
			r.at = at + 1
			return n
		}
	}
	r.fail()
	return 0
}

// Varint reads a signed varint.
func (r *Reader) Varint() int64 {
	n := r.Uvarint()
	return int64(n>>1) ^ -int64(n&1)
}

// Uint64 reads eight bytes in little-endian order.
func (r *Reader) Uint64() uint64 {
	if r.Len() < 8 {
		r.fail()
		return 0
	}
	r.at += 8
	return binary.LittleEndian.Uint64(r.data[r.at-8:])
}

// Count reads the length of something whose every element takes a byte or more.
func (r *Reader) Count() int {
	n := r.Uvarint()
	if n > uint64(r.Len()) {
		r.fail()
		return 0
	}
	return int(n)
}

// Next reads n bytes.
func (r *Reader) Next(n int) []byte {
	if n > r.Len() {
		r.fail()
		return nil
	}
	r.at += n
	return r.data[r.at-n : r.at : r.at]
}

// Bytes reads what [AppendBytes] wrote.
func (r *Reader) Bytes() []byte { return r.Next(r.Count()) }

// Text reads what [AppendBytes] wrote, without copying it.
func (r *Reader) Text() string { return View(r.Bytes()) }

// Value reads what [AppendValue] wrote.
func (r *Reader) Value() Value { return r.value(0) }

func (r *Reader) value(depth int) Value {
	head := r.Byte()
	v := Value{form: form(head & 15), scale: head >> 4}
	// Steps may wrap the deepest input in further lists and objects.
	if v.scale > smallPlaces || depth > 2*MaxDepth {
		r.fail()
		return Value{}
	}
	switch v.form {
	case formMissing, formNull:
	case formBool, formInt, formDecimal:
		v.n = r.Varint()
	case formFloat, formTime:
		v.n = int64(r.Uint64())
	case formText:
		return Text(r.Text())
	case formDigits:
		number := digits(r.Text())
		number.scale = v.scale
		return number
	case formList:
		items := make([]Value, r.Count())
		for i := range items {
			items[i] = r.value(depth + 1)
		}
		return List(items)
	case formObject:
		fields := make([]Field, r.Count())
		for i := range fields {
			fields[i] = Field{r.Text(), r.value(depth + 1)}
		}
		return Object(fields)
	default:
		r.fail()
		return Value{}
	}
	return v
}

// Block reads what [AppendBlock] wrote into b, reusing the memory of a block that it filled before.
func (r *Reader) Block(b *Block) {
	const mostRows = 1 << 28
	flags, rows, width := r.Byte(), r.Uvarint(), r.Count()
	if rows > mostRows || (width > 0 || flags&^isRemoved != 0) && rows*uint64(max(width, 1)) > uint64(r.Len()) {
		r.fail()
		flags, rows, width = 0, 0, 0
	}
	times, starts, ids := b.Times, b.Starts, b.IDs
	b.Reset(slices.Grow(b.Fields[:0], width)[:width])
	b.Len, b.Removed = int(rows), flags&isRemoved != 0
	for i := range b.Fields {
		b.Fields[i] = r.Text()
		column := slices.Grow(b.Columns[i], b.Len)[:b.Len]
		for row := range column {
			column[row] = r.value(0)
		}
		b.Columns[i] = column
	}
	if flags&hasTimes != 0 {
		b.Times = r.deltas(times, b.Len)
	}
	if flags&hasStarts != 0 {
		b.Starts = r.deltas(starts, b.Len)
	}
	if flags&hasIDs != 0 {
		b.IDs = slices.Grow(ids[:0], b.Len)[:b.Len]
		for row := range b.IDs {
			b.IDs[row] = r.Text()
		}
	}
}

func (r *Reader) deltas(dst []int64, n int) []int64 {
	dst = slices.Grow(dst[:0], n)[:n]
	var last int64
	for i := range dst {
		last += r.Varint()
		dst[i] = last
	}
	return dst
}

// MarshalBinary implements [encoding.BinaryMarshaler].
func (v Value) MarshalBinary() ([]byte, error) { return AppendValue(nil, v), nil }

// UnmarshalBinary implements [encoding.BinaryUnmarshaler].
func (v *Value) UnmarshalBinary(data []byte) error {
	r := NewReader(slices.Clone(data))
	*v = r.Value()
	return r.Err()
}
