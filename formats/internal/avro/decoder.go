package avro

import (
	"encoding/binary"
	"math"

	"github.com/weir/weir/formats/internal/groups"
	"github.com/weir/weir/record"
)

// decoder reads values, and reports damage through in.Err. The library's decoder is not used because it loses the order
// of a map's entries, and builds a whole row before `max_record` could refuse it.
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
