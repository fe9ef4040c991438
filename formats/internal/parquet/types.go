package parquet

import (
	"slices"
	"time"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/weir/weir/internal/schema"
)

// Columns implements [groups.Source].
func (r *reader) Columns() []schema.Type {
	columns := r.root.oneType().Parts
	for _, pair := range r.meta.KeyValueMetadata {
		if pair.Key == schema.UntypedKey {
			schema.MarkUntyped(columns, pair.Value)
		}
	}
	return columns
}

// wholeType returns the type of what [reader.read] gives for a node.
func (n *node) wholeType() schema.Type {
	t := n.oneType()
	switch {
	case n.shape == asEntries && len(t.Parts[0].Parts) > 0:
		t = schema.Type{Kind: schema.Unknown, Spelling: "a map with nested keys"}
	case n.shape == asEntries:
		t.Kind = schema.Map
	case n.repeated:
		t = schema.Type{Kind: schema.List, Parts: []schema.Type{t}}
	}
	t.Name = n.name
	return t
}

// oneType returns the type of what [reader.readOne] gives for a node.
func (n *node) oneType() schema.Type {
	switch {
	case len(n.leaves) == 0:
		return schema.Type{Kind: schema.Unknown, Spelling: "a group with no fields"}
	case len(n.parts) == 0:
		return leafType(n.leaves[0].element)
	case n.shape == asPart:
		return n.parts[0].wholeType()
	}
	t := schema.Type{Kind: schema.Struct}
	for _, part := range n.parts {
		t.Parts = append(t.Parts, part.wholeType())
	}
	return t
}

func leafType(element *format.SchemaElement) schema.Type {
	physical := element.Type.V
	switch logical := annotation(element).(type) {
	case nil:
		if physical == format.Int96 {
			return schema.Type{Kind: schema.Timestamp, Unit: time.Nanosecond, Int96: true}
		}
		if physical == format.Int32 {
			return schema.Type{Kind: schema.Int, Size: 32}
		}
		if kind, plain := plainKinds[physical]; plain {
			return schema.Type{Kind: kind}
		}
	case *format.StringType, *format.EnumType, *format.JsonType:
		return schema.Type{Kind: schema.Text}
	case *format.NullType:
		return schema.Type{Kind: schema.Text, Untyped: true}
	case *format.DateType:
		return schema.Type{Kind: schema.Date}
	case *format.DecimalType:
		return schema.DecimalOf(int(logical.Precision), int(logical.Scale))
	case *format.TimestampType:
		return schema.Type{Kind: schema.Timestamp, Unit: logical.Unit.Value.Duration(), Local: !logical.IsAdjustedToUTC}
	case *format.IntType:
		if physical == format.Int64 {
			return schema.Type{Kind: schema.Long, Unsigned: !logical.IsSigned}
		}
		if slices.Contains([]int8{8, 16, 32}, logical.BitWidth) {
			return schema.Type{Kind: schema.Int, Size: int(logical.BitWidth), Unsigned: !logical.IsSigned}
		}
	case format.LogicalTypeValue:
		return schema.Type{Kind: schema.Unknown, Spelling: logical.String()}
	}
	return schema.Type{Kind: schema.Unknown, Spelling: physical.String()}
}

var plainKinds = map[format.Type]schema.Kind{
	format.Boolean: schema.Bool, format.Int64: schema.Long, format.Float: schema.Float, format.Double: schema.Double,
	format.ByteArray: schema.Binary,
}

// annotation returns an element's logical type, also from the converted type that older writers give in its place.
func annotation(element *format.SchemaElement) any {
	if element.LogicalType.Value != nil || !element.ConvertedType.Valid {
		return element.LogicalType.Value
	}
	millis, micros := library.Millisecond.TimeUnit(), library.Microsecond.TimeUnit()
	return map[deprecated.ConvertedType]any{
		deprecated.UTF8:            new(format.StringType),
		deprecated.Enum:            new(format.EnumType),
		deprecated.Json:            new(format.JsonType),
		deprecated.Decimal:         &format.DecimalType{Precision: element.Precision.V, Scale: element.Scale.V},
		deprecated.Date:            new(format.DateType),
		deprecated.TimeMillis:      &format.TimeType{Unit: millis},
		deprecated.TimeMicros:      &format.TimeType{Unit: micros},
		deprecated.TimestampMillis: &format.TimestampType{IsAdjustedToUTC: true, Unit: millis},
		deprecated.TimestampMicros: &format.TimestampType{IsAdjustedToUTC: true, Unit: micros},
		deprecated.Int8:            &format.IntType{BitWidth: 8, IsSigned: true},
		deprecated.Int16:           &format.IntType{BitWidth: 16, IsSigned: true},
		deprecated.Uint8:           &format.IntType{BitWidth: 8},
		deprecated.Uint16:          &format.IntType{BitWidth: 16},
		deprecated.Uint32:          &format.IntType{BitWidth: 32},
		deprecated.Uint64:          &format.IntType{BitWidth: 64},
	}[element.ConvertedType.V]
}
