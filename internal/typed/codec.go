package typed

import (
	"fmt"
	"reflect"
	"strconv"
	"time"
	"unsafe"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Codec converts between T and a value. It may be shared.
type Codec[T any] struct {
	*coder
	// Row says that T is a struct whose fields are those of a record.
	Row     bool
	members []member
}

// For returns the codec of T, or says why a record cannot hold one.
func For[T any]() (*Codec[T], error) {
	t := reflect.TypeFor[T]()
	c := &Codec[T]{Row: isRow(t)}
	var err error
	if c.coder, err = compile(t, nil); err == nil && c.Row {
		c.members, err = membersOf(t, nil)
	}
	return c, err
}

// ForRecords is like [For], for a T that stands for a whole record: a struct or, if any is set, a [record.Value].
func ForRecords[T any](anyFields bool) (*Codec[T], error) {
	c, err := For[T]()
	if t := reflect.TypeFor[T](); err == nil && !c.Row && (!anyFields || t != reflect.TypeFor[record.Value]()) {
		err = fmt.Errorf("%s has no fields, so it cannot be a record; use a struct such as struct{ Line string }", t)
	}
	return c, err
}

// ForSaving is like [For], for a T that must come back from its value whole.
func ForSaving[T any]() (*Codec[T], error) {
	c, err := For[T]()
	if err == nil {
		err = leftOut(reflect.TypeFor[T]())
	}
	return c, err
}

// leftOut names a field that the coder of t passes over.
func leftOut(t reflect.Type) error {
	if t == reflect.TypeFor[record.Value]() || reflect.PointerTo(t).Implements(reflect.TypeFor[textual]()) {
		return nil
	}
	if containers[t.Kind()] != nil {
		return leftOut(t.Elem())
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	for field := range t.Fields() {
		if field.Name == "_" {
			continue
		}
		if field.Tag.Get("json") == "-" || !field.IsExported() && !isEmbedded(field) {
			return fmt.Errorf(`the field %s of %s would be lost between partial results; start its name with a capital, and do not tag it json:"-"`, field.Name, t)
		}
		if err := leftOut(field.Type); err != nil {
			return err
		}
	}
	return nil
}

// Fields returns the names of a struct's fields.
func (c *Codec[T]) Fields() []string {
	fields := make([]string, len(c.members))
	for i, m := range c.members {
		fields[i] = m.name
	}
	return fields
}

// Reads returns what decoding a record looks at.
func (c *Codec[T]) Reads() spi.Reads {
	reads := spi.Reads{Only: c.Row}
	for _, m := range c.members {
		if m.optional {
			reads.Optional = append(reads.Optional, m.name)
		} else {
			reads.Required = append(reads.Required, m.name)
		}
	}
	return reads
}

// Decode sets *to from v, with which it then shares no memory. Null gives the zero value.
func (c *Codec[T]) Decode(s *Scratch, v record.Value, to *T) error {
	*to = *new(T)
	return c.read(s, v, unsafe.Pointer(to))
}

// DecodeAll decodes each value into its place in to, which is as long.
func (c *Codec[T]) DecodeAll(s *Scratch, values []record.Value, to []T, reject func(at int, reason error)) {
	integers := isInt64(c.coder)
	for i := range values {
		if n, ok := values[i].AsInt(); ok && integers {
			*(*int64)(unsafe.Pointer(&to[i])) = n
		} else if err := c.Decode(s, values[i], &to[i]); err != nil {
			reject(i, err)
		}
	}
}

func isInt64(c *coder) bool {
	return c == scalars[reflect.Int64] || c == scalars[reflect.Int] && strconv.IntSize == 64
}

// Encode returns *from as a value, which shares nothing with it that can change.
func (c *Codec[T]) Encode(from *T) (record.Value, error) { return c.encode(unsafe.Pointer(from)) }

// Reader decodes the rows of blocks.
type Reader[T any] struct {
	codec          *Codec[T]
	Scratch        Scratch
	block          *record.Block
	columns, built [][]record.Value
}

// NewReader returns a reader for one goroutine.
func (c *Codec[T]) NewReader(zone *time.Location) *Reader[T] {
	n := len(c.members)
	return &Reader[T]{codec: c, Scratch: Scratch{Zone: zone}, columns: make([][]record.Value, n), built: make([][]record.Value, n)}
}

// Start begins on a block.
func (r *Reader[T]) Start(block *record.Block) {
	r.block = block
	for i, m := range r.codec.members {
		r.columns[i] = block.Column(m.name, &r.built[i])
	}
}

// Read sets *to from a row of the block.
func (r *Reader[T]) Read(row int, to *T) error {
	if !r.codec.Row {
		return r.codec.Decode(&r.Scratch, r.block.Record(row), to)
	}
	*to = *new(T)
	for i := range r.codec.members {
		m := &r.codec.members[i]
		if err := m.read(&r.Scratch, r.columns[i][row], unsafe.Add(unsafe.Pointer(to), m.offset)); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return nil
}

// ReadRecord sets *to from a plugin's record.
func (r *Reader[T]) ReadRecord(from plugin.Record, to *T) error {
	if !r.codec.Row {
		return r.codec.Decode(&r.Scratch, record.Object(from.Fields()), to)
	}
	for i, m := range r.codec.members {
		r.columns[i] = append(r.built[i][:0], from.Get(m.name))
		r.built[i] = r.columns[i]
	}
	return r.Read(0, to)
}
