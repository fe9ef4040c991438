package avro

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/weir/weir/formats/groups"
	"github.com/weir/weir/record"
)

// node is a part of a schema. Only what reading needs is checked: files in use break Avro's rules on names and defaults.
type node struct {
	kind, logical          string
	size, precision, scale int
	// unit is set for a time of day or a timestamp.
	unit    time.Duration
	fields  []field
	symbols []string
	// inner has a union's branches, an array's item or a map's value.
	inner []*node
}

type field struct {
	name string
	node *node
}

// named has the types that a schema has defined so far, by their full names.
type named map[string]*node

func parseSchema(text string) (*node, error) {
	var tree any
	if err := json.Unmarshal([]byte(text), &tree); err != nil {
		return nil, err
	}
	return named{}.parse(tree, "")
}

func (known named) parse(tree any, space string) (*node, error) {
	switch tree := tree.(type) {
	case string:
		switch tree {
		case "null", "boolean", "int", "long", "float", "double", "bytes", "string":
			return &node{kind: tree}, nil
		}
		for _, name := range []string{space + "." + tree, tree, "." + tree} {
			if n := known[name]; n != nil {
				return n, nil
			}
		}
		return nil, fmt.Errorf("there is no type %.40q", tree)
	case []any:
		return known.around(&node{kind: "union"}, space, tree...)
	case map[string]any:
		return known.parseObject(tree, space)
	}
	return nil, errors.New("a type is missing")
}

func (known named) around(n *node, space string, trees ...any) (*node, error) {
	for _, tree := range trees {
		inner, err := known.parse(tree, space)
		if err != nil {
			return nil, err
		}
		n.inner = append(n.inner, inner)
	}
	return n, nil
}

func attribute[T any](object any, name string) T {
	attributes, _ := object.(map[string]any)
	value, _ := attributes[name].(T)
	return value
}

func (known named) parseObject(tree map[string]any, space string) (*node, error) {
	n := &node{
		kind: attribute[string](tree, "type"), logical: attribute[string](tree, "logicalType"),
		size: int(attribute[float64](tree, "size")), scale: int(attribute[float64](tree, "scale")),
		precision: int(attribute[float64](tree, "precision")),
	}
	if logical, unit, _ := strings.Cut(strings.Replace(n.logical, "local-", "local", 1), "-"); strings.Contains(logical, "time") {
		n.logical, n.unit = logical, map[string]time.Duration{"millis": time.Millisecond, "micros": time.Microsecond, "nanos": 1}[unit]
	}
	switch n.kind {
	case "array":
		return known.around(n, space, tree["items"])
	case "map":
		return known.around(n, space, tree["values"])
	case "boolean", "int", "long", "float", "double", "bytes", "string":
		return n, nil
	case "error":
		n.kind = "record"
	case "record", "enum", "fixed":
	default:
		return known.parse(tree["type"], space)
	}
	name := attribute[string](tree, "name")
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		space, name = name[:dot], name[dot+1:]
	} else if own, ok := tree["namespace"].(string); ok {
		space = own
	}
	known[space+"."+name] = n
	for _, symbol := range attribute[[]any](tree, "symbols") {
		n.symbols = append(n.symbols, fmt.Sprint(symbol))
	}
	for _, member := range attribute[[]any](tree, "fields") {
		inner, err := known.parse(attribute[any](member, "type"), space)
		if err != nil {
			return nil, err
		}
		name, renamed := attribute[any](member, nameKey).(string)
		if !renamed {
			name = attribute[string](member, "name")
		}
		n.fields = append(n.fields, field{name, inner})
	}
	return n, nil
}

// decoder reads values. Damage shows in in.Err.
type decoder struct {
	in     record.Reader
	values *groups.Values
	// skipping says that the value is not wanted.
	skipping bool
	// stalled counts the values in a row that took no bytes, of which a few bytes can ask for any number.
	stalled, unread int
}

func (d *decoder) fail() record.Value {
	d.in.Next(math.MaxInt)
	return record.Null()
}

func (d *decoder) next(size int64) []byte {
	if size < 0 || size > int64(d.in.Len()) {
		d.fail()
		return nil
	}
	return d.in.Next(int(size))
}

func (d *decoder) sized() []byte { return d.next(d.in.Varint()) }

// count reads the number of items in the next run of an array or map.
func (d *decoder) count() int64 {
	n := d.in.Varint()
	if n < 0 {
		d.in.Varint() // the run's length in bytes
		return -n
	}
	return n
}

func (d *decoder) value(n *node, depth int) record.Value {
	if d.stalled++; depth == 0 || d.unread != d.in.Len() {
		d.stalled, d.unread = 0, d.in.Len()
	}
	if depth >= record.MaxDepth || d.stalled > mostEmptyRows || d.in.Err() != nil {
		return d.fail()
	}
	switch n.kind {
	case "union":
		if branch := uint64(d.in.Varint()); branch < uint64(len(n.inner)) {
			return d.value(n.inner[branch], depth)
		}
		return d.fail()
	case "boolean":
		return record.Bool(d.in.Byte() != 0)
	case "int", "long":
		return d.integer(n, d.in.Varint())
	case "float":
		if b := d.next(4); b != nil && !d.skipping {
			return d.values.Float32(math.Float32frombits(binary.LittleEndian.Uint32(b)))
		}
	case "double":
		return record.Float(math.Float64frombits(d.in.Uint64()))
	case "string", "bytes":
		return d.bytes(n, d.sized())
	case "fixed":
		return d.bytes(n, d.next(int64(n.size)))
	case "enum":
		if symbol := uint64(d.in.Varint()); symbol < uint64(len(n.symbols)) {
			return record.Text(n.symbols[symbol])
		}
		return d.fail()
	case "record", "array", "map":
		return d.nested(n, depth+1)
	}
	return record.Null()
}

func (d *decoder) integer(n *node, value int64) record.Value {
	switch {
	case n.logical == "" || d.skipping:
	case n.logical == "date":
		return d.values.Date(value)
	case n.unit != 0 && n.logical == "time":
		return d.values.Clock(value, n.unit)
	case n.unit != 0:
		return d.values.Timestamp(value, n.unit, n.logical == "localtimestamp")
	}
	return record.Int(value)
}

func (d *decoder) bytes(n *node, b []byte) record.Value {
	switch {
	case d.skipping:
		return record.Null()
	case n.logical == "decimal" && n.kind != "string":
		return d.values.WideDecimal(b, n.scale)
	case n.logical == "duration" && n.kind == "fixed" && len(b) == 12:
		return d.values.Interval(b)
	case n.logical == "uuid" && n.kind == "fixed" && len(b) == 16:
		return d.values.UUID(b)
	}
	return d.values.Bytes(b)
}

func (d *decoder) nested(n *node, depth int) record.Value {
	begun := d.values.Begin()
	add := func(name string, inner *node) {
		if value := d.value(inner, depth); !d.skipping {
			d.values.Add(name, value)
		}
	}
	if n.kind == "record" {
		for _, member := range n.fields {
			add(member.name, member.node)
		}
		return d.values.Object(begun)
	}
	for count := d.count(); count > 0; count = d.count() {
		for ; count > 0 && d.in.Err() == nil; count-- {
			var name string
			if n.kind == "map" {
				name, _ = d.bytes(n, d.sized()).AsText()
			}
			add(name, n.inner[0])
		}
	}
	if n.kind == "map" {
		return d.values.Object(begun)
	}
	return d.values.List(begun)
}
