// Package codec has the encodings that several reducers use in their messages and their state. All of them are stored.
//
// A sized value is a uvarint length, and then that many bytes. A shape is the names of a row's fields, each a sized
// value. A row is its shape as a sized value, and then the values of its fields.
package codec

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// CutSized splits off the sized value with which b starts. It trusts b, and so is cheaper than a [record.Reader].
func CutSized(b []byte) (first, rest []byte) {
	size, width := uint64(b[0]), 1
	if size >= 0x80 {
		size, width = binary.Uvarint(b)
	}
	return b[width : width+int(size)], b[width+int(size):]
}

// SealSized makes a sized value of everything after dst[at], a byte that the caller has reserved for the length. A
// value can so be written in place before its length is known.
func SealSized(dst []byte, at int) []byte {
	size := len(dst) - at - 1
	if size < 0x80 {
		dst[at] = byte(size)
		return dst
	}
	return slices.Replace(dst, at, at+1, binary.AppendUvarint(nil, uint64(size))...)
}

// AppendShape appends the shape of rows that have these fields.
func AppendShape(dst []byte, fields []string) []byte {
	for _, name := range fields {
		dst = record.AppendBytes(dst, name)
	}
	return dst
}

// ReadShape returns a copy of the names in a shape.
func ReadShape(shape []byte) (fields []string) {
	for r := record.NewReader(shape); r.Len() > 0; {
		fields = append(fields, strings.Clone(r.Text()))
	}
	return fields
}

// LastShape remembers one shape. Most rows have the same shape as the row before, and need not have it read again.
type LastShape struct{ shape []byte }

// Update remembers a shape, and reports whether it differs from the last.
func (l *LastShape) Update(shape []byte) (changed bool) {
	if string(shape) == string(l.shape) {
		return false
	}
	l.shape = append(l.shape[:0], shape...)
	return true
}

// AppendRow appends a row of a block that has this shape.
func AppendRow(dst, shape []byte, in *record.Block, row int) []byte {
	return AppendValues(record.AppendBytes(dst, shape), in.Columns, row)
}

// CutRow splits a row into its shape and its values.
func CutRow(row []byte) (shape, values []byte) { return CutSized(row) }

// AppendValues appends a row's value in each column.
func AppendValues(dst []byte, columns [][]record.Value, row int) []byte {
	for _, column := range columns {
		dst = record.AppendValue(dst, column[row])
	}
	return dst
}

// ReadValues decodes values and appends them to dst. They share the memory of encoded.
func ReadValues(dst []record.Value, encoded []byte) []record.Value {
	for r := record.NewReader(encoded); r.Len() > 0; {
		dst = append(dst, r.Value())
	}
	return dst
}

// KeyAsText returns the values of a key that has so many fields, for a dead letter that does not know their kinds.
func KeyAsText(key keyed.Key, fields int) []record.Value {
	return record.KeyValues(nil, key.Text, slices.Repeat([]record.Kind{record.KindText}, fields))
}
