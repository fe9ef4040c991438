package parquet

import (
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/formats/internal/groups"
	"github.com/weir/weir/record"
)

// mostDepth keeps levels within a byte.
const mostDepth = 250

// reader reads one file. A group is a row group, and its place is its index.
//
// The library, parquet-go v0.32, decodes Thrift, byte arrays and deltas for the reader, but does not read the pages:
//
//   - The library trusts the counts in a damaged file, so a few wrong bytes make it allocate gigabytes. Checking each
//     page's header is not enough, because runs and deltas have counts of their own inside the page.
//   - It returns wrong numbers, and no error, for the 33-bit deltas that DuckDB writes for 32-bit integers.
//   - It lacks Hadoop's LZ4, and refuses a footer in which a metadata key has no value.
//
// Column.DecodeDataPageV1 and its siblings take headers that only the library can build. Its encodings and Type.NewPage
// do work behind our checks, but checking a run takes nearly as much code as decoding it. That design saved about 30
// lines and took 4 to 8% more CPU time.
type reader struct {
	file   *io.SectionReader
	values *groups.Values
	meta   footer

	root    *node
	leaves  []*column
	fields  []string
	columns []*node
	left    int64
}

func open(file *io.SectionReader, values *groups.Values, choice groups.Choice) (groups.Source, error) {
	r := &reader{file: file, values: values}
	if err := readFooter(file, values.MostBytes(), &r.meta); err != nil {
		return nil, err
	}
	elements := r.meta.Schema
	root, err := r.parse(&elements, nil, 0)
	if err != nil {
		return nil, err
	}
	r.root = root
	names := make([]string, len(root.parts))
	for i, part := range root.parts {
		names[i] = part.name
	}
	wanted, err := choice.Of(names)
	for i := range wanted {
		if wanted[i] {
			r.fields, r.columns = append(r.fields, names[i]), append(r.columns, root.parts[i])
		}
	}
	return r, err
}

// shape is how a group's parts make a value.
type shape uint8

const (
	_ shape = iota // an object
	// asPart is for the groups that only wrap a list's items or a map's entries.
	asPart
	// asEntries is for the repeated group of a map's key and value.
	asEntries
)

// node is an element of the schema.
type node struct {
	name     string
	repeated bool
	// defined is the definition level from which it is there, and repeats the repetition level of a further item.
	defined, repeats byte
	shape            shape
	parts            []*node
	leaves           []*column
}

// parse takes a node and all below it from the front of elements.
func (r *reader) parse(elements *[]format.SchemaElement, parent *node, depth int) (*node, error) {
	if len(*elements) == 0 || depth > mostDepth {
		return nil, errors.New("its schema is damaged or too deeply nested")
	}
	element := &(*elements)[0]
	*elements = (*elements)[1:]
	n, first := &node{name: string([]rune(element.Name))}, len(r.leaves)
	if parent != nil {
		n.defined, n.repeats, n.repeated = parent.defined, parent.repeats, element.RepetitionType.V == format.Repeated
		if element.RepetitionType.V != format.Required {
			n.defined++
		}
		if n.repeated {
			n.repeats++
		}
	}
	for range element.NumChildren.V {
		part, err := r.parse(elements, n, depth+1)
		if err != nil {
			return nil, err
		}
		n.parts = append(n.parts, part)
	}
	if len(n.parts) == 0 && parent != nil {
		if !element.Type.Valid {
			return nil, fmt.Errorf("its column %q has no type", n.name)
		}
		r.leaves = append(r.leaves, newColumn(r, element, n))
	}
	n.leaves = r.leaves[first:]
	if len(n.parts) == 1 && n.parts[0].repeated && parent != nil {
		n.unwrap(element)
	}
	return n, nil
}

// unwrap recognises lists and maps, in the spellings of older writers too.
func (n *node) unwrap(element *format.SchemaElement) {
	_, isList := element.LogicalType.Value.(*format.ListType)
	_, isMap := element.LogicalType.Value.(*format.MapType)
	if converted := element.ConvertedType; converted.Valid {
		isList = isList || converted.V == deprecated.List
		isMap = isMap || converted.V == deprecated.Map || converted.V == deprecated.MapKeyValue
	}
	switch inner := n.parts[0]; {
	case isMap && len(inner.parts) == 2:
		n.shape, inner.shape = asPart, asEntries
	case isList || isMap:
		n.shape = asPart
		if len(inner.parts) == 1 && !inner.parts[0].repeated && inner.name != "array" && inner.name != n.name+"_tuple" {
			inner.shape = asPart
		}
	}
}

func (r *reader) Fields() []string { return r.fields }

func (r *reader) Group(place int64) (rows, next int64, err error) {
	if place == 0 {
		if err := r.checkCounts(); err != nil {
			return 0, 0, fmt.Errorf("its footer is damaged: %w", err)
		}
	}
	if place >= int64(len(r.meta.RowGroups)) {
		return 0, 0, io.EOF
	}
	group := &r.meta.RowGroups[place]
	for i, leaf := range r.leaves {
		leaf.start(&group.Columns[i])
	}
	r.left = group.NumRows
	return group.NumRows, place + 1, nil
}

// checkCounts makes sure of each row group's number of rows. Readers go by those, and some writers leave the file's own
// total wrong, so where the two differ the first column's number of values decides.
func (r *reader) checkCounts() error {
	var total int64
	for _, group := range r.meta.RowGroups {
		if group.NumRows < 0 || len(group.Columns) != len(r.leaves) {
			return errors.New("a row group does not match the schema")
		}
		total += group.NumRows
	}
	for _, group := range r.meta.RowGroups {
		if total == r.meta.NumRows && group.NumRows > 0 {
			continue
		}
		var values int64
		if len(r.leaves) > 0 {
			values = group.Columns[0].MetaData.NumValues
		}
		inLists := values > group.NumRows && group.NumRows > 0 && r.leaves[0].node.repeats > 0
		if values != group.NumRows && !inLists {
			return fmt.Errorf("a row group counts %d rows, and its first column %d values", group.NumRows, values)
		}
	}
	return nil
}

// damage carries an error up from the middle of a row.
type damage struct{ error }

func (r *reader) Row(values []record.Value) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			found, ok := cause.(damage)
			if !ok {
				panic(cause)
			}
			err = found.error
		}
	}()
	for i, n := range r.columns {
		values[i] = r.read(n)
	}
	if r.left--; r.left == 0 {
		for _, n := range r.columns {
			for _, leaf := range n.leaves {
				if leaf.more() {
					leaf.fail(errors.New("it has more values than the row group has rows"))
				}
			}
		}
	}
	return nil
}

// read returns a node's value where its parent is there.
func (r *reader) read(n *node) record.Value {
	lead := n.leaves[0]
	there := lead.defined() >= n.defined
	if !there {
		outer := n.repeats
		if n.repeated {
			outer--
		}
		for _, leaf := range n.leaves {
			leaf.skip()
			// DuckDB gives a null array of fixed size a level for each item that it would have had.
			for leaf.node.repeats > outer && leaf.more() && leaf.repeats() > outer {
				leaf.skip()
			}
		}
	}
	if !n.repeated {
		if there {
			return r.readOne(n)
		}
		return record.Null()
	}
	begun := r.values.Begin()
	for ; there; there = lead.more() && lead.repeats() == n.repeats {
		if n.shape == asEntries {
			name := r.values.Name(r.read(n.parts[0]))
			r.values.Add(name, r.read(n.parts[1]))
		} else {
			r.values.Add("", r.readOne(n))
		}
	}
	if n.shape == asEntries {
		return r.values.Object(begun)
	}
	return r.values.List(begun)
}

func (r *reader) readOne(n *node) record.Value {
	switch {
	case len(n.parts) == 0:
		return n.leaves[0].take()
	case n.shape == asPart:
		return r.read(n.parts[0])
	}
	begun := r.values.Begin()
	for _, part := range n.parts {
		r.values.Add(part.name, r.read(part))
	}
	return r.values.Object(begun)
}
