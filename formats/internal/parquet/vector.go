package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"time"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"
	"github.com/x448/float16"

	"github.com/weir/weir/formats/internal/groups"
	"github.com/weir/weir/internal/parquetwriter"
	"github.com/weir/weir/record"
)

// vector has the values of a page or dictionary as the plain encoding lays them out, but for byte arrays, which have
// offsets and no lengths between them, and booleans, which take a byte each.
type vector struct {
	count, width int
	data         []byte
	offsets      []uint32
}

func (v *vector) bytes(i int) []byte {
	if v.width == 0 {
		return v.data[v.offsets[i]:v.offsets[i+1]]
	}
	return v.data[i*v.width : (i+1)*v.width]
}

func (v *vector) integer(i int) int64 {
	if v.width == 4 {
		return int64(int32(binary.LittleEndian.Uint32(v.data[4*i:])))
	}
	return int64(binary.LittleEndian.Uint64(v.data[8*i:]))
}

func (v *vector) decode(element *format.SchemaElement, encoding format.Encoding, data []byte, count int) (err error) {
	kind := element.Type.V
	v.count, v.width = count, [...]int{
		format.Boolean: 1, format.Int32: 4, format.Int64: 8, format.Int96: 12, format.Float: 4, format.Double: 8,
		format.ByteArray: 0, format.FixedLenByteArray: int(element.TypeLength.V),
	}[kind]
	switch {
	case count == 0:
		return nil
	case count < 0 || count > mostPageValues || kind == format.FixedLenByteArray && v.width <= 0:
		return errPage
	case kind == format.Boolean:
		v.data, err = decodeBooleans(encoding, data, count)
	case encoding == format.Plain && v.width > 0:
		v.data = data
	case encoding == format.ByteStreamSplit && v.width > 0 && len(data) == count*v.width:
		v.data = make([]byte, len(data))
		for i := range v.data {
			v.data[i] = data[i%v.width*count+i/v.width]
		}
	default:
		err = v.decodeByLibrary(kind, encoding, data)
	}
	if err == nil && (len(v.data) < count*v.width || v.width == 0 && len(v.offsets) <= count) {
		return errPage
	}
	return err
}

func (v *vector) decodeByLibrary(kind format.Type, encoding format.Encoding, data []byte) error {
	runs, known := map[format.Encoding]int{
		format.Plain: 0, format.DeltaBinaryPacked: 1, format.DeltaLengthByteArray: 1, format.DeltaByteArray: 2,
	}[encoding]
	if !known {
		return fmt.Errorf("a page is damaged, or has the encoding %s, which weir does not read for %s", encoding, kind)
	}
	rest, widest := data, 32
	// The deltas of 32-bit integers need 33 bits where a writer, such as DuckDB, does not let them wrap around.
	wide := kind == format.Int64 || kind == format.Int32
	if wide {
		widest = 64
	}
	for range runs {
		if rest, known = skipDeltas(rest, v.count, widest); !known {
			return errPage
		}
	}
	typ := library.ByteArrayType
	switch {
	case wide:
		typ = library.Int64Type
	case kind == format.FixedLenByteArray:
		typ = library.FixedLenByteArrayType(v.width)
	}
	values, err := typ.Decode(typ.NewValues(nil, v.offsets[:0]), data, library.LookupEncoding(encoding))
	v.data, v.offsets = values.Data()
	if kind == format.Int32 {
		count := len(v.data) / 8
		for i := range count {
			copy(v.data[4*i:], v.data[8*i:8*i+4])
		}
		v.data = v.data[:4*count]
	}
	return err
}

func decodeBooleans(encoding format.Encoding, data []byte, count int) ([]byte, error) {
	if encoding == format.Plain {
		data = append(binary.AppendUvarint(nil, uint64(count+7)/8<<1|1), data...) // as one packed run
	} else if runs, _, err := cutLevels(data, 1, encoding); err == nil {
		data = runs
	} else {
		return nil, err
	}
	return decodeLevels(nil, data, 1, count)
}

// converter returns the way from a column's stored values to ours.
func converter(element *format.SchemaElement, values *groups.Values) func(v *vector, i int) record.Value {
	switch element.Type.V {
	case format.Boolean:
		return func(v *vector, i int) record.Value { return record.Bool(v.data[i] != 0) }
	case format.Float:
		return func(v *vector, i int) record.Value { return values.Float32(math.Float32frombits(uint32(v.integer(i)))) }
	case format.Double:
		return func(v *vector, i int) record.Value { return record.Float(math.Float64frombits(uint64(v.integer(i)))) }
	case format.Int96:
		return func(v *vector, i int) record.Value {
			b := v.bytes(i)
			day := int64(int32(binary.LittleEndian.Uint32(b[8:]))) - parquetwriter.Julian1970
			return values.Time(time.Unix(day*24*60*60, int64(binary.LittleEndian.Uint64(b))).UTC())
		}
	case format.Int32, format.Int64:
		return integerConverter(annotation(element), values)
	}
	if element.ConvertedType.Valid && element.ConvertedType.V == deprecated.Interval {
		return func(v *vector, i int) record.Value { return values.Interval(v.bytes(i)) }
	}
	switch logical := annotation(element).(type) {
	case *format.DecimalType:
		return func(v *vector, i int) record.Value { return values.WideDecimal(v.bytes(i), int(logical.Scale)) }
	case *format.UUIDType:
		return func(v *vector, i int) record.Value { return values.UUID(v.bytes(i)) }
	case *format.Float16Type:
		return func(v *vector, i int) record.Value {
			return values.Float32(float16.Frombits(binary.LittleEndian.Uint16(v.bytes(i))).Float32())
		}
	}
	return func(v *vector, i int) record.Value { return values.Bytes(v.bytes(i)) }
}

func integerConverter(logical any, values *groups.Values) func(v *vector, i int) record.Value {
	switch logical := logical.(type) {
	case *format.DecimalType:
		return func(v *vector, i int) record.Value { return values.Decimal(v.integer(i), int(logical.Scale)) }
	case *format.DateType:
		return func(v *vector, i int) record.Value { return values.Date(v.integer(i)) }
	case *format.TimeType:
		unit := logical.Unit.Value.Duration()
		return func(v *vector, i int) record.Value { return values.Clock(v.integer(i), unit) }
	case *format.TimestampType:
		unit := logical.Unit.Value.Duration()
		return func(v *vector, i int) record.Value {
			return values.Timestamp(v.integer(i), unit, !logical.IsAdjustedToUTC)
		}
	case *format.IntType:
		if !logical.IsSigned {
			return func(v *vector, i int) record.Value {
				return values.Unsigned(uint64(v.integer(i)) & (math.MaxUint64 >> (64 - 8*v.width)))
			}
		}
	}
	return func(v *vector, i int) record.Value { return record.Int(v.integer(i)) }
}
