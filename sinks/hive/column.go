package hive

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/record"
)

// parseColumn reads a type such as map<string,decimal(9,2)>, as Hive means it.
func parseColumn(name, spelling string) schema.Type {
	column := schema.Parse(name, spelling)
	column.Walk(func(part *schema.Type) {
		part.Chosen = true
		switch {
		case part.Kind == schema.Timestamp && !part.Local:
			part.Unit, part.Int96 = time.Nanosecond, true
		case strings.EqualFold(part.Spelling, "decimal"):
			part.Precision, part.Scale = 10, 0
		}
	})
	if !column.Writable() {
		return schema.Type{Name: name, Kind: schema.Unknown, Spelling: spelling}
	}
	return column
}

var keyKinds = []schema.Kind{schema.Text, schema.Bool, schema.Int, schema.Long, schema.Decimal, schema.Date}

func canPartition(column schema.Type) bool { return slices.Contains(keyKinds, column.Kind) }

// fitKey returns the text that names a value's partition.
func (f *rowFitter) fitKey(column *schema.Type, v record.Value) (record.Value, error) {
	if text, ok := v.AsText(); v.IsNull() || ok && text == "" {
		return record.Null(), nil
	} else if text == filesystem.NullPartition || strings.Contains(text, "\x00") {
		return v, fmt.Errorf("%s cannot name a partition", v)
	}
	fitted, err := f.Fit(column, v)
	if days, _ := fitted.AsInt(); err == nil && column.Kind == schema.Date {
		fitted = record.Text(time.Unix(0, 0).UTC().AddDate(0, 0, int(days)).Format(time.DateOnly))
	}
	return fitted, err
}
