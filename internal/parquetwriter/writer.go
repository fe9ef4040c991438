package parquetwriter

import (
	"cmp"
	"reflect"
	"time"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/record"
)

// writer writes one file, with the plain encoding and the first kind of data page, which every reader knows.
type writer struct {
	file    *library.GenericWriter[any]
	out     appender
	err     error
	speller schema.Speller
	// shownIn is the zone in which Hive will show an INT96.
	shownIn *time.Location
	columns []shredder
	// leaves has the values of the rows in hand for each column of the file, and text the bytes that they refer to.
	leaves [][]library.Value
	text   []byte
}

type appender []byte

func (a *appender) Write(p []byte) (int, error) {
	*a = append(*a, p...)
	return len(p), nil
}

// shredder is a type with the range of the file's columns that hold it.
type shredder struct {
	*schema.Type
	parts      []shredder
	first, end int
}

func newWriter(columns []schema.Type, zone, shownIn *time.Location, codec compress.Codec) *writer {
	w := &writer{speller: schema.Speller{Zone: zone}, shownIn: shownIn}
	root, node := w.plan(&schema.Type{Kind: schema.Struct, Parts: columns})
	w.columns = root.parts
	options := append(optionsForHive(root.Type, shownIn), library.NewSchema("row", node), library.Compression(codec),
		library.DataPageVersion(1), library.DefaultEncoding(&library.Plain), library.DataPageStatistics(false),
		library.PageBufferSize(64<<10), library.WriteBufferSize(0))
	w.file = library.NewGenericWriter[any](&w.out, options...)
	if untyped := schema.ListUntyped(columns); untyped != "" {
		w.file.SetKeyValueMetadata(schema.UntypedKey, untyped)
	}
	return w
}

// ordered is a group whose fields keep their order, which the library's own sorts by name.
type ordered struct {
	library.Group
	fields []library.Field
}

func (o ordered) Fields() []library.Field { return o.fields }

// GoType spares the library making a struct, whose rules on names are not ours.
func (o ordered) GoType() reflect.Type { return reflect.TypeFor[map[string]any]() }

func (w *writer) plan(t *schema.Type) (shredder, library.Node) {
	s := shredder{Type: t, first: len(w.leaves)}
	var nodes []library.Node
	for i := range t.Parts {
		part, node := w.plan(&t.Parts[i])
		s.parts, nodes = append(s.parts, part), append(nodes, library.Optional(node))
	}
	if len(t.Parts) == 0 {
		w.leaves = append(w.leaves, nil)
	}
	s.end = len(w.leaves)
	switch t.Kind {
	case schema.Struct:
		var group ordered
		for i, node := range nodes {
			group.fields = append(group.fields, library.Group{t.Parts[i].Name: node}.Fields()[0])
		}
		return s, group
	case schema.List:
		return s, library.List(nodes[0])
	case schema.Map:
		return s, library.Map(nodes[0], nodes[1])
	}
	return s, leafNode(t)
}

func (w *writer) Append(dst []byte, columns [][]record.Value, _ int) []byte {
	writers := w.file.ColumnWriters()
	for i, column := range columns {
		s := &w.columns[i]
		for _, v := range column {
			w.shred(s, v, 0, 0, 0)
		}
		for leaf := s.first; leaf < s.end; leaf++ {
			_, err := writers[leaf].WriteRowValues(w.leaves[leaf])
			w.err, w.leaves[leaf] = cmp.Or(w.err, err), w.leaves[leaf][:0]
		}
		w.text = w.text[:0]
	}
	return dst
}

// shred adds a value to its leaves. repeat is the level of the first that it adds to each, defined counts the levels
// above it that are there, and lists those that repeat.
func (w *writer) shred(s *shredder, v record.Value, repeat, defined, lists int) {
	if v.IsNull() {
		w.absent(s, repeat, defined)
		return
	}
	switch s.Kind {
	case schema.Struct:
		for i := range s.parts {
			w.shred(&s.parts[i], s.Member(v.Fields(), i), repeat, defined+1, lists)
		}
	case schema.List, schema.Map:
		items := v.Items()
		if len(items) == 0 {
			w.absent(s, repeat, defined+1)
		}
		for ; len(items) > 0; items, repeat = items[len(s.parts):], lists+1 {
			if s.Kind == schema.Map {
				w.shred(&s.parts[0], items[0], repeat, defined+1, lists+1) // a key has no level for being there
			}
			last := len(s.parts) - 1
			w.shred(&s.parts[last], items[last], repeat, defined+2, lists+1)
		}
	default:
		w.leaves[s.first] = append(w.leaves[s.first], w.leaf(s.Type, v).Level(repeat, defined+1, s.first))
	}
}

func (w *writer) absent(s *shredder, repeat, defined int) {
	for leaf := s.first; leaf < s.end; leaf++ {
		w.leaves[leaf] = append(w.leaves[leaf], library.NullValue().Level(repeat, defined, leaf))
	}
}

func (w *writer) leaf(t *schema.Type, v record.Value) library.Value {
	start := len(w.text)
	n, _ := v.AsInt()
	switch t.Kind {
	case schema.Bool:
		b, _ := v.AsBool()
		return library.BooleanValue(b)
	case schema.Int, schema.Date:
		return library.Int32Value(int32(n))
	case schema.Long:
		return library.Int64Value(n)
	case schema.Float:
		return library.FloatValue(float32(v.Float64()))
	case schema.Double:
		return library.DoubleValue(v.Float64())
	case schema.Timestamp:
		if !t.Int96 {
			return library.Int64Value(n)
		}
		return int96(sameClock(n, w.speller.Zone, w.shownIn))
	case schema.Decimal:
		w.text = w.speller.AppendDecimal(w.text, t, v)
		return library.FixedLenByteArrayValue(w.text[start:])
	}
	w.text = append(w.text, w.speller.Text(v)...)
	return library.ByteArrayValue(w.text[start:])
}

// into has the library append to dst during a call.
func (w *writer) into(dst []byte, call func() error) []byte {
	w.out = append(dst, w.out...)
	w.err = cmp.Or(w.err, call())
	dst, w.out = w.out, nil
	return dst
}

func (w *writer) Flush(dst []byte) []byte {
	clear(w.leaves)
	w.text = nil
	return w.into(dst, w.file.Flush)
}

func (w *writer) Close(dst []byte) ([]byte, error) {
	dst = w.into(dst, w.file.Close)
	if w.err != nil {
		return dst, w.err
	}
	return mendFooter(dst)
}
