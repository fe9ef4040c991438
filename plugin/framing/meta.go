package framing

import (
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/record"
)

// MetaAdder adds a chunk's Meta to its decoded rows. A field of Meta replaces a row's own field of that name, unless
// the two agree: the row's value then stays, since that value has a type and a folder's name has none.
type MetaAdder struct {
	// Zone is the job's time zone.
	Zone *time.Location

	block   record.Block
	names   []string
	columns [][]record.Value
}

// ToBlock returns the rows of a block with meta added. The result is valid until the next call.
func (a *MetaAdder) ToBlock(block *record.Block, meta []record.Field) *record.Block {
	if len(meta) == 0 {
		return block
	}
	a.names = a.names[:0]
	for i, field := range meta {
		if i == len(a.columns) {
			a.columns = append(a.columns, nil)
		}
		column := a.columns[i][:0]
		for range block.Len {
			column = append(column, field.Value)
		}
		if own := slices.Index(block.Fields, field.Name); own >= 0 {
			for row := range column {
				column[row] = a.choose(block.Columns[own][row], field.Value)
			}
		}
		a.names = append(a.names, field.Name)
		a.columns[i] = column
	}
	a.block.Extend(block, a.names, a.columns)
	return &a.block
}

// ToRecord returns a whole record with meta added.
func (a *MetaAdder) ToRecord(whole record.Value, meta []record.Field) record.Value {
	if len(meta) == 0 {
		return whole
	}
	fields := slices.Clone(whole.Fields())
	for _, field := range meta {
		fields = append(fields, record.Field{Name: field.Name, Value: a.choose(whole.Get(field.Name), field.Value)})
	}
	return record.Object(record.Unique(fields))
}

func (a *MetaAdder) choose(own, given record.Value) record.Value {
	if own.IsMissing() {
		return given
	}
	if record.Equal(own, given, a.Zone) {
		return own
	}
	// A folder has one name for null and for empty text, and may pad a number with zeros.
	text, isText := own.AsText()
	if isText && text == "" && given.IsNull() {
		return own
	}
	if n, err := strconv.ParseInt(text, 10, 64); isText && err == nil && record.Equal(record.Int(n), given, a.Zone) {
		return own
	}
	return given
}
