package sql

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// longestName is the most bytes in a [nameColumn].
const longestName = 255

// row is one of a delivery, ready for a statement.
type row struct {
	block, index int
	cells        []sqldb.Cell
	change       *change
	// earlier is the delivery's last row of the same key before it, which stands if the server refuses this one.
	earlier           *row
	replaced, refused bool
}

// batch turns a delivery into changes. Cells refer to the bytes in text, which is only appended to.
type batch struct {
	rows    []row
	cells   []sqldb.Cell
	text    []byte
	changes []*change
	// shapes finds a change by its action, columns and null keys, and latest finds a row by its key.
	shapes  map[string]*change
	latest  map[string]*row
	refused []spi.RefusedRow
	// misfit is why some block's fields do not suit the table.
	misfit error
}

// source is where a column's values are in a block. They are nil for one that is made up, or null throughout.
type source struct {
	column *column
	values []record.Value
	role   role
}

// blockPlan is how one block's fields meet the table.
type blockPlan struct {
	*record.Block
	sources []source
	key     [][]record.Value
	// strays are the fields with no column. They do no harm where they are null.
	strays []stray
	// change is that of the last row.
	change *change
}

type stray struct {
	values []record.Value
	reason error
}

// prepare fills w.batch.
func (w *writer) prepare(d *spi.Delivery) {
	b, total := &w.batch, 0
	for _, block := range d.Blocks {
		total += block.Len
	}
	clear(b.shapes)
	clear(b.latest)
	b.rows, b.cells, b.text = slices.Grow(b.rows[:0], total), b.cells[:0], b.text[:0]
	b.changes, b.refused, b.misfit = nil, nil, nil
	for number, block := range d.Blocks {
		plan := w.planBlock(block)
		for i := range block.Len {
			// What the table cannot hold was never written, so its removal has nothing to do.
			if err := w.addRow(plan, d.Sequence, number, i); err != nil && !block.Removed {
				b.refused = append(b.refused, spi.RefusedRow{Block: number, Row: i, Reason: err})
			}
		}
	}
	for i := range b.rows {
		if r := &b.rows[i]; !r.replaced {
			r.change.rows = append(r.change.rows, r)
		}
	}
	// In the order of its index, the server visits each page once. Of keys that it takes for one, the first must stay so.
	for _, c := range b.changes {
		if len(c.keys) > 0 && c.isIndexed() && w.target.looseKey == nil {
			slices.SortFunc(c.rows, func(x, y *row) int { return strings.Compare(x.cells[0].Text, y.cells[0].Text) })
		}
	}
	// A name comes as a removal only before it comes as a row.
	slices.SortStableFunc(b.changes, func(x, y *change) int { return int(y.action/remove) - int(x.action/remove) })
}

func (w *writer) planBlock(block *record.Block) *blockPlan {
	g, plan := w.target, &blockPlan{Block: block}
	given := map[*column]source{}
	for i, field := range w.layout.Key {
		plan.key = append(plan.key, block.Column(field, new([]record.Value)))
		if c := g.column(field); c != nil {
			given[c] = source{c, plan.key[i], g.role}
		}
	}
	for _, c := range g.keys {
		plan.sources = append(plan.sources, source{c, given[c].values, g.role})
	}
	if block.Removed {
		return plan
	}
	for i, field := range block.Fields {
		c, err := w.columnFor(g, field)
		if _, taken := given[c]; taken && slices.Contains(w.layout.Key, field) {
			continue
		} else if taken {
			err = fmt.Errorf("the field %q would share the column %s with another; rename it", field, c.name)
		}
		if err != nil {
			plan.strays, w.batch.misfit = append(plan.strays, stray{block.Columns[i], err}), err
		} else {
			given[c] = source{c, block.Columns[i], plainValue}
		}
	}
	own := w.columnComment()
	for _, c := range g.columns {
		// A row that replaces another must not keep what only that had: any field, where records bring what fields they
		// like, and otherwise one that an edit has taken out.
		cleared := (w.input.Fields == nil || c.comment == own) && c.nullable && !c.filled
		from, has := given[c]
		if !slices.Contains(g.keys, c) && (has || cleared) {
			plan.sources = append(plan.sources, source{c, from.values, from.role})
		}
	}
	return plan
}

func (w *writer) addRow(plan *blockPlan, sequence uint64, block, index int) error {
	for _, field := range plan.strays {
		if !field.values[index].IsNull() {
			return field.reason
		}
	}
	if !w.target.made && w.layout.IsNamesake(plan.Block, index) {
		return fmt.Errorf("each side of a full join may have a row with this null key, which the table cannot tell apart; "+
			"give it a column %s, or give the key a default with ??", nameColumn)
	}
	b := &w.batch
	first, firstByte := len(b.cells), len(b.text)
	for i, from := range plan.sources {
		start, null := len(b.text), false
		var err error
		switch {
		case i == 0 && w.target.made:
			b.text = w.appendName(b.text, plan, sequence, block, index)
		case from.values != nil && !from.values[index].IsNull():
			b.text, err = w.speller.append(b.text, from.column, from.values[index], from.role)
		case from.column.nullable:
			null = true
		default:
			err = fmt.Errorf("column %s (%s) cannot be null", from.column.name, from.column.declared)
		}
		if err != nil {
			return err
		}
		b.cells = append(b.cells, sqldb.Cell{Text: record.View(b.text[start:]), Null: null})
	}
	if size, most := len(b.text)-firstByte, w.session.largestRow(); size > most {
		return fmt.Errorf("the row has %d bytes, and the server takes at most %d in a packet", size, most)
	}
	b.rows = append(b.rows, row{block: block, index: index, cells: b.cells[first:]})
	r := &b.rows[len(b.rows)-1]
	key := r.cells[:len(w.target.keys)]
	r.change = w.changeFor(plan, key)
	if w.layout.Repeats {
		start := len(b.text)
		for _, cell := range key {
			b.text = record.AppendBytes(strconv.AppendBool(b.text, cell.Null), cell.Text)
		}
		name := record.View(b.text[start:])
		if r.earlier = b.latest[name]; r.earlier != nil {
			r.earlier.replaced = true
		}
		b.latest[name] = r
	}
	return nil
}

func (w *writer) changeFor(plan *blockPlan, key []sqldb.Cell) *change {
	if plan.change != nil && slices.EqualFunc(key, plan.change.keys, func(cell sqldb.Cell, null bool) bool { return cell.Null == null }) {
		return plan.change
	}
	c := &change{action: w.target.put, table: w.target.table}
	for _, cell := range key {
		// To a unique key, no two nulls are equal.
		if c.keys = append(c.keys, cell.Null); cell.Null {
			c.action = merge
		}
	}
	if plan.Removed {
		c.action = remove
	}
	for _, from := range plan.sources {
		c.columns = append(c.columns, from.column)
	}
	shape := fmt.Sprint(c.action, c.keys, names(c.columns))
	if plan.change = w.batch.shapes[shape]; plan.change == nil {
		plan.change, w.batch.shapes[shape], w.batch.changes = c, c, append(w.batch.changes, c)
	}
	return plan.change
}

// appendName appends the text that we make up for a row's identity. Stored rows depend on it.
func (w *writer) appendName(dst []byte, plan *blockPlan, sequence uint64, block, index int) []byte {
	switch {
	case w.layout.IsNamesake(plan.Block, index):
		return append(w.appendKeyName(dst, plan.key, index), tables.NamesakeMark...)
	case w.layout.Naming == tables.ByFields:
		return w.appendKeyName(dst, plan.key, index)
	case plan.IDs != nil && plan.IDs[index] != "":
		return append(dst, tables.ID(plan.IDs[index])...)
	}
	return append(dst, tables.ID(fmt.Sprint(w.env.Instance, " ", sequence, block, index))...)
}

// appendKeyName joins a key's values with |. A backslash escapes, and starts a null or the hash of a long name.
func (w *writer) appendKeyName(dst []byte, key [][]record.Value, index int) []byte {
	start := len(dst)
	for i, values := range key {
		if i > 0 {
			dst = append(dst, '|')
		}
		if values[index].IsNull() {
			dst = append(dst, `\N`...)
		}
		zone := w.zone
		if values[index].Kind() == record.KindTime && w.target.column(w.layout.Key[i]).holdsTimes() {
			zone = time.UTC // so that the row is still found if the job's zone changes
		}
		w.speller.scratch = values[index].AppendKeyText(w.speller.scratch[:0], zone)
		for _, char := range w.speller.scratch {
			switch char {
			case '|', '\\':
				dst = append(dst, '\\', char)
			case 0:
				dst = append(dst, `\0`...)
			default:
				dst = append(dst, char)
			}
		}
	}
	if len(dst)-start <= longestName {
		return dst
	}
	hash := sha256.Sum256(dst[start:])
	return hex.AppendEncode(append(dst[:start], `\H`...), hash[:])
}

func (c *column) holdsTimes() bool { return c != nil && (c.kind == clockKind || c.kind == instantKind) }
