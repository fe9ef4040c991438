package avro

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/schema"
)

// mostParts bounds the types of a schema whose named types refer to themselves, or to each other many times.
const mostParts = 100_000

var plainKinds = map[string]schema.Kind{
	"boolean": schema.Bool, "int": schema.Int, "long": schema.Long, "float": schema.Float, "double": schema.Double,
	"bytes": schema.Binary, "string": schema.Text,
}

var unitNames = map[time.Duration]string{
	time.Millisecond: "millis", time.Microsecond: "micros", time.Nanosecond: "nanos",
}

// Columns implements [groups.Source].
func (r *reader) Columns() []schema.Type {
	var walk typeWalk
	columns := walk.typesOf(r.columns)
	schema.MarkUntyped(columns, r.untyped)
	return columns
}

// typeWalk turns a schema's nodes into types.
type typeWalk struct {
	// inside has the records that are being turned.
	inside []*node
	parts  int
}

func (w *typeWalk) typesOf(fields []field) (types []schema.Type) {
	for _, member := range fields {
		t := w.typeOf(member.node)
		t.Name = member.name
		types = append(types, t)
	}
	return types
}

func (w *typeWalk) typeOf(n *node) schema.Type {
	w.parts++
	kind, plain := plainKinds[n.kind]
	switch {
	case w.parts > mostParts || slices.Contains(w.inside, n):
		return schema.Type{Kind: schema.Unknown, Spelling: "a record that holds itself"}
	case n.kind == "null":
		return schema.Type{Kind: schema.Text, Untyped: true}
	case n.kind == "enum":
		return schema.Type{Kind: schema.Text}
	case n.logical == "decimal" && (n.kind == "bytes" || n.kind == "fixed"):
		return schema.DecimalOf(n.precision, n.scale)
	case n.logical == "date" && n.kind == "int":
		return schema.Type{Kind: schema.Date}
	case n.unit != 0 && n.logical != "time":
		return schema.Type{Kind: schema.Timestamp, Unit: n.unit, Local: n.logical == "localtimestamp"}
	case n.unit != 0:
	case plain:
		t := schema.Type{Kind: kind}
		adapt(&t)
		return t
	case n.kind == "array":
		return schema.Type{Kind: schema.List, Parts: []schema.Type{w.typeOf(n.inner[0])}}
	case n.kind == "map":
		return schema.Type{Kind: schema.Map, Parts: []schema.Type{{Kind: schema.Text}, w.typeOf(n.inner[0])}}
	case n.kind == "record" && len(n.fields) > 0:
		w.inside = append(w.inside, n)
		parts := w.typesOf(n.fields)
		w.inside = w.inside[:len(w.inside)-1]
		return schema.Type{Kind: schema.Struct, Parts: parts}
	case n.kind == "union":
		branches := slices.DeleteFunc(slices.Clone(n.inner), func(branch *node) bool { return branch.kind == "null" })
		if len(branches) == 1 {
			return w.typeOf(branches[0])
		}
	}
	return schema.Type{Kind: schema.Unknown, Spelling: cmp.Or(n.logical, n.kind)}
}

// adapt allows for Avro having one size of small integer, and only text as the keys of a map.
func adapt(t *schema.Type) {
	switch t.Kind {
	case schema.Int:
		t.Size, t.Spelling = 32, ""
	case schema.Map:
		t.Parts[0], t.Spelling = schema.Type{Kind: schema.Text}, ""
	}
}

// describe returns a type's schema. records counts those that have been named.
func describe(t *schema.Type, records *int) any {
	type object = map[string]any
	switch t.Kind {
	case schema.Decimal:
		return object{"type": "bytes", "logicalType": "decimal", "precision": t.Precision, "scale": t.Scale}
	case schema.Date:
		return object{"type": "int", "logicalType": "date"}
	case schema.Timestamp:
		logical := "timestamp-" + unitNames[t.Unit]
		if t.Local {
			logical = "local-" + logical
		}
		return object{"type": "long", "logicalType": logical}
	case schema.List:
		return object{"type": "array", "items": []any{"null", describe(&t.Parts[0], records)}}
	case schema.Map:
		return object{"type": "map", "values": []any{"null", describe(&t.Parts[1], records)}}
	case schema.Struct:
		name := "Row"
		*records++
		if *records > 1 {
			name += strconv.Itoa(*records)
		}
		fields := make([]object, len(t.Parts))
		for i, allowed := range allowedNames(t.Parts) {
			fields[i] = object{"name": allowed, "type": []any{"null", describe(&t.Parts[i], records)}, "default": nil}
			if allowed != t.Parts[i].Name {
				fields[i][nameKey] = t.Parts[i].Name
			}
		}
		return object{"type": "record", "name": name, "fields": fields}
	}
	for name, kind := range plainKinds {
		if kind == t.Kind {
			return name
		}
	}
	return "string"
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
