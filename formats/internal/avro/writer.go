package avro

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"math"
	"time"

	library "github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/record"
)

const blockBytes = 256 << 10

// writer writes one file. The library writes the header and the blocks. Rows are encoded here, because the library
// takes a map's entries from a Go map, which loses their order.
type writer struct {
	columns []schema.Type
	speller schema.Speller
	options []ocf.WriterOpt
	row     []byte
	err     error

	// container is nil between groups of rows, so that an idle file does not hold a block's memory.
	container *ocf.Writer
	out       appender
	hasHeader bool
}

type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}

// unusedSchema stands in for the schema with which the library would encode rows.
var unusedSchema = library.MustParse(`"null"`)

func newWriter(columns []schema.Type, zone *time.Location, codec ocf.Codec) *writer {
	var marker [syncBytes]byte
	_, _ = rand.Read(marker[:]) // it never fails
	described, err := json.Marshal(describe(&schema.Type{Kind: schema.Struct, Parts: columns}, new(int)))
	options := []ocf.WriterOpt{
		ocf.WithSchema(string(described)), ocf.WithCodec(codec), ocf.WithSyncMarker(marker), ocf.WithBlockBytes(blockBytes),
	}
	if untyped := schema.ListUntyped(columns); untyped != "" {
		options = append(options, ocf.WithMetadata(map[string][]byte{schema.UntypedKey: []byte(untyped)}))
	}
	return &writer{columns: columns, speller: schema.Speller{Zone: zone}, options: options, err: err}
}

// into makes the library append its output to dst during a call. After an error it writes nothing more.
func (w *writer) into(dst []byte, call func() error) []byte {
	if w.err != nil {
		return dst
	}
	w.out = dst
	w.err = call()
	dst = w.out
	w.out = nil
	return dst
}

// beginGroup opens the container. Each container starts by writing the header, and only the first header is kept.
func (w *writer) beginGroup() (err error) {
	before := len(w.out)
	w.container, err = ocf.NewWriter(&w.out, unusedSchema, w.options...)
	if w.hasHeader {
		w.out = w.out[:before]
	}
	w.hasHeader = true
	return err
}

func (w *writer) Append(dst []byte, columns [][]record.Value, rows int) []byte {
	if w.container == nil {
		dst = w.into(dst, w.beginGroup)
	}
	return w.into(dst, func() error {
		for row := range rows {
			w.row = w.row[:0]
			for i, column := range columns {
				w.row = w.appendValue(w.row, &w.columns[i], column[row])
			}
			if _, err := w.container.Write(w.row); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *writer) Flush(dst []byte) []byte {
	if w.container != nil {
		dst = w.into(dst, w.container.Close)
	}
	w.container, w.row = nil, nil
	return dst
}

func (w *writer) Close(dst []byte) ([]byte, error) { return dst, w.err }

// appendValue encodes a value as a union of null and its type. Avro's integers are Go's signed varints.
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

func appendSized[S string | []byte](dst []byte, s S) []byte {
	return append(binary.AppendVarint(dst, int64(len(s))), s...)
}
