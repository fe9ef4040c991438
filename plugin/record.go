package plugin

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/record"
)

// Record is one record as a plugin sees it. It never changes, and what it returns may be kept.
type Record struct {
	block *record.Block
	row   int
}

// Get returns a field, or a nested field such as "user.name". A field that the record lacks is null. The value shares
// memory with other records, and [record.Value.Clone] makes a copy that does not.
func (r Record) Get(path string) record.Value {
	for i, name := range r.block.Fields {
		if name == path && !r.block.Columns[i][r.row].IsMissing() {
			return r.block.Columns[i][r.row]
		}
	}
	if !strings.Contains(path, ".") {
		return record.Value{}
	}
	return r.block.Record(r.row).Get(path)
}

// Text returns a field as text, which is empty for null.
func (r Record) Text(path string) string {
	v := r.Get(path)
	if text, ok := v.AsText(); ok || v.IsNull() {
		return strings.Clone(text)
	}
	return string(v.AppendText(nil, time.UTC))
}

// Float returns a field that holds a number, or text that spells one. The error suits a dead letter.
func (r Record) Float(path string) (float64, error) {
	if number, ok := r.Get(path).Number(); ok && !number.IsNull() {
		return number.Float64(), nil
	}
	return 0, fmt.Errorf("%s is %.80s, which is not a number", path, r.Get(path).AppendJSON(nil, time.UTC))
}

// Int is like Float, for whole numbers.
func (r Record) Int(path string) (int64, error) {
	if number, ok := r.Get(path).Number(); ok && !number.IsNull() {
		if n, ok := number.AsInt(); ok {
			return n, nil
		}
		if f := number.Float64(); f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			return int64(f), nil
		}
	}
	return 0, fmt.Errorf("%s is %.80s, which is not a whole number", path, r.Get(path).AppendJSON(nil, time.UTC))
}

// Fields returns the record's fields in order.
func (r Record) Fields() []record.Field { return r.With() }

// With returns the record's fields with more added. An added field replaces any field of the same name.
func (r Record) With(more ...record.Field) []record.Field {
	fields := make([]record.Field, 0, len(r.block.Fields)+len(more))
	for i, name := range r.block.Fields {
		if v := r.block.Columns[i][r.row]; !v.IsMissing() {
			fields = append(fields, record.Field{Name: name, Value: v})
		}
	}
	return record.Unique(append(fields, more...))
}

// Time returns the record's event time or else its arrival time. It is zero for a running total, and in a transform
// that has no `time` step before it.
func (r Record) Time() time.Time {
	if r.block.Times == nil {
		return time.Time{}
	}
	return time.Unix(0, r.block.Times[r.row]).UTC()
}

// ID returns, in a sink, bytes that identify a reducer's row. The row replaces the last row with the same ID. A plain
// record has no ID.
func (r Record) ID() string {
	if r.block.IDs == nil {
		return ""
	}
	return strings.Clone(r.block.IDs[r.row])
}

// Removed reports, in a sink, whether the row with this ID is withdrawn.
func (r Record) Removed() bool { return r.block.Removed }

// String returns the record as JSON.
func (r Record) String() string { return string(record.Object(r.Fields()).AppendJSON(nil, time.UTC)) }

// Field makes a field of a row. Its value is a string, boolean, number, [time.Time] or [record.Value], or anything
// else that encoding/json can write; Field panics on any other value.
func Field[T any](name string, value T) record.Field {
	field := record.Field{Name: name}
	switch v := any(value).(type) {
	case record.Value:
		field.Value = v
	case string:
		field.Value = record.Text(strings.ToValidUTF8(v, "\uFFFD"))
	case bool:
		field.Value = record.Bool(v)
	case int:
		field.Value = record.Int(int64(v))
	case int64:
		field.Value = record.Int(v)
	case float64:
		field.Value = record.Float(v)
	case time.Time:
		field.Value = record.Time(unixNanos(v))
	default:
		field.Value = protocol.JSONValue(value)
	}
	return field
}

// unixNanos is like [time.Time.UnixNano], but clamps a time that is out of range.
func unixNanos(t time.Time) int64 { return int64(t.Sub(time.Unix(0, 0))) }
