package parquetwriter

import (
	"cmp"
	"time"

	library "github.com/parquet-go/parquet-go"

	"github.com/weir/weir/internal/schema"
)

// Adapt stores a new column's nanoseconds as INT96, since Spark and Hive read no other timestamp of nanoseconds.
func Adapt(t *schema.Type) {
	t.Int96 = t.Kind == schema.Timestamp && t.Unit == time.Nanosecond
}

func leafNode(t *schema.Type) library.Node {
	switch {
	case t.Unsigned:
		return library.Uint(cmp.Or(t.Size, 64))
	case t.Int96:
		return library.Leaf(library.Int96Type)
	case t.Kind == schema.Int && t.Size < 32:
		return library.Int(t.Size)
	}
	switch t.Kind {
	case schema.Bool:
		return library.Leaf(library.BooleanType)
	case schema.Int:
		return library.Leaf(library.Int32Type)
	case schema.Long:
		return library.Leaf(library.Int64Type)
	case schema.Float:
		return library.Leaf(library.FloatType)
	case schema.Double:
		return library.Leaf(library.DoubleType)
	case schema.Decimal:
		return library.Decimal(t.Scale, t.Precision, library.FixedLenByteArrayType(t.DecimalBytes()))
	case schema.Date:
		return library.Date()
	case schema.Timestamp:
		return library.TimestampAdjusted(timeUnits[t.Unit], !t.Local)
	case schema.Binary:
		return library.Leaf(library.ByteArrayType)
	}
	return library.String()
}

var timeUnits = map[time.Duration]library.TimeUnit{
	time.Millisecond: library.Millisecond, time.Microsecond: library.Microsecond, time.Nanosecond: library.Nanosecond,
}
