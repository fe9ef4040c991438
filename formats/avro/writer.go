package avro

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/formats/schema"
	"github.com/weir/weir/record"
)

const blockBytes = 256 << 10

// writer writes one file. Every value is a union of null and its type. Avro's integers are Go's signed varints.
type writer struct {
	columns []schema.Type
	speller schema.Speller
	codec   packer
	sync    [syncBytes]byte
	started bool

	rows          int64
	block, packed []byte
}

func newWriter(columns []schema.Type, zone *time.Location, codec packer) *writer {
	w := &writer{columns: columns, speller: schema.Speller{Zone: zone}, codec: codec}
	_, _ = rand.Read(w.sync[:]) // it never fails
	return w
}

func appendSized[S string | []byte](dst []byte, s S) []byte {
	return append(binary.AppendVarint(dst, int64(len(s))), s...)
}

func (w *writer) appendHeader(dst []byte) []byte {
	described, _ := json.Marshal(describe(&schema.Type{Kind: schema.Struct, Parts: w.columns}, new(int))) // it is plain data
	dst = append(dst, magic...)
	if untyped := schema.ListUntyped(w.columns); untyped != "" {
		dst = appendSized(appendSized(binary.AppendVarint(dst, 3), schema.UntypedKey), untyped)
	} else {
		dst = binary.AppendVarint(dst, 2)
	}
	dst = appendSized(appendSized(dst, schemaKey), described)
	dst = appendSized(appendSized(dst, codecKey), w.codec.name)
	return append(append(dst, 0), w.sync[:]...)
}

// allowedNames spells the parts' names in the letters, digits and underscores that Avro allows, and keeps them apart.
func allowedNames(parts []schema.Type) []string {
	names, taken := make([]string, len(parts)), map[string]bool{}
	for i, part := range parts {
		names[i] = strings.Map(func(r rune) rune {
			if 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9' {
				return r
			}
			return '_'
		}, part.Name)
		if names[i] == "" || names[i][0] <= '9' {
			names[i] = "_" + names[i]
		}
		taken[part.Name] = true
	}
	for i, part := range parts {
		for names[i] != part.Name && taken[names[i]] {
			names[i] += "_" + strconv.Itoa(i+1)
		}
		taken[names[i]] = true
	}
	return names
}

func (w *writer) Append(dst []byte, columns [][]record.Value, rows int) []byte {
	if !w.started {
		dst, w.started = w.appendHeader(dst), true
	}
	for row := range rows {
		for i, column := range columns {
			w.block = w.appendValue(w.block, &w.columns[i], column[row])
		}
		if w.rows++; len(w.block) >= blockBytes {
			dst = w.endBlock(dst)
		}
	}
	return dst
}

func (w *writer) appendValue(dst []byte, t *schema.Type, v record.Value) []byte {
	if v.IsNull() {
		return append(dst, 0)
	}
	dst = binary.AppendVarint(dst, 1)
	switch t.Kind {
	case schema.Bool:
		if b, _ := v.AsBool(); b {
			return append(dst, 1)
		}
		return append(dst, 0)
	case schema.Int, schema.Long, schema.Date, schema.Timestamp:
		n, _ := v.AsInt()
		return binary.AppendVarint(dst, n)
	case schema.Float:
		return binary.LittleEndian.AppendUint32(dst, math.Float32bits(float32(v.Float64())))
	case schema.Double:
		return binary.LittleEndian.AppendUint64(dst, math.Float64bits(v.Float64()))
	case schema.Decimal:
		return w.speller.AppendDecimal(binary.AppendVarint(dst, int64(t.DecimalBytes())), t, v)
	case schema.List, schema.Map:
		items := v.Items()
		if len(items) > 0 {
			dst = binary.AppendVarint(dst, int64(len(items)/len(t.Parts)))
		}
		for last := len(t.Parts) - 1; len(items) > 0; items = items[len(t.Parts):] {
			if t.Kind == schema.Map {
				dst = appendSized(dst, w.speller.Text(items[0]))
			}
			dst = w.appendValue(dst, &t.Parts[last], items[last])
		}
		return append(dst, 0)
	case schema.Struct:
		for i := range t.Parts {
			dst = w.appendValue(dst, &t.Parts[i], t.Member(v.Fields(), i))
		}
		return dst
	}
	return appendSized(dst, w.speller.Text(v))
}

func (w *writer) endBlock(dst []byte) []byte {
	if w.rows > 0 {
		w.packed = w.codec.pack(w.packed[:0], w.block)
		dst = append(appendSized(binary.AppendVarint(dst, w.rows), w.packed), w.sync[:]...)
		w.rows, w.block = 0, w.block[:0]
	}
	return dst
}

func (w *writer) Flush(dst []byte) []byte {
	dst = w.endBlock(dst)
	w.block, w.packed = nil, nil
	return dst
}

func (w *writer) Close(dst []byte) ([]byte, error) { return dst, nil }
