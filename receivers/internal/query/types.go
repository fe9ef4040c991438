package query

import (
	"encoding/hex"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/isotime"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
)

// Type is what the text of a column stands for.
type Type uint8

// The types.
const (
	Text Type = iota
	Number
	// Bool is true for text that starts with t, T or 1.
	Bool
	// Clock is a date and a time of day in no zone, such as 2020-01-31 23:59:59.5.
	Clock
	// Instant is a Clock followed by an offset, such as +08 or +05:30.
	Instant
	JSON
)

// fileTypes has the servers' names for each type of a Parquet or Avro column. The values decide any other.
var fileTypes = map[string][]string{
	"int": {
		"TINYINT", "SMALLINT", "MEDIUMINT", "INT", "INT2", "INT4", "YEAR",
		"UNSIGNED TINYINT", "UNSIGNED SMALLINT", "UNSIGNED MEDIUMINT",
	},
	"bigint":        {"BIGINT", "INT8", "UNSIGNED INT", "OID"},
	"decimal(20,0)": {"UNSIGNED BIGINT"},
	"decimal":       {"DECIMAL", "NUMERIC"},
	"double":        {"FLOAT", "DOUBLE", "FLOAT4", "FLOAT8"},
	"boolean":       {"BOOL", "BOOLEAN"},
	"date":          {"DATE"},
	"timestamp":     {"DATETIME", "TIMESTAMP", "TIMESTAMPTZ"},
	"string":        {"CHAR", "BPCHAR", "VARCHAR", "TEXT", "STRING"},
	"binary":        {"BYTEA", "BINARY", "VARBINARY", "TINYBLOB", "BLOB", "MEDIUMBLOB", "LONGBLOB"},
}

// Parse returns the value that a server's text spells, which may share the text. A Clock is read in zone. What no value
// of the type can hold, such as NaN or the year 9999, stays text, and bytes that are not UTF-8 become \x and their hex.
func (t Type) Parse(text string, zone *time.Location) record.Value {
	switch t {
	case Number:
		if v, ok := record.ParseNumber(text); ok {
			return v
		}
	case Bool:
		return record.Bool(text != "" && (text[0] == 't' || text[0] == 'T' || text[0] == '1'))
	case Clock, Instant:
		if at, err := isotime.Parse(text, zone); err == nil {
			if nanos, err := timetext.Nanos(at); err == nil {
				return record.Time(nanos)
			}
		}
	case JSON:
		if v, err := record.ParseJSON(text); err == nil {
			return v
		}
	}
	if !utf8.ValidString(text) {
		return record.Text(`\x` + hex.EncodeToString([]byte(text)))
	}
	return record.Text(text)
}
