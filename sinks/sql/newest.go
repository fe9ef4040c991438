package sql

import (
	"context"
	"encoding/base64"
	"fmt"

	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// rowsTable lists the keys that a job has in a table of the newest window only. A new instance of the job deletes
// those rows, which it does not know of, and leaves the rows of other writers alone.
const rowsTable = "weir_rows"

// notesPerPage bounds the memory that taking over needs.
const notesPerPage = 20000

// noteRows lists the keys that a delivery has put, and strikes out those that it has removed.
func (w *writer) noteRows(ctx context.Context, d *spi.Delivery) error {
	id := &column{name: "id", quoted: "id", kind: textKind, holder: "text"}
	t := &table{quoted: w.beside(rowsTable).quoted(w.quoteMark), indexes: []*index{{unique: true, columns: []*column{id}}}}
	removed := &change{action: remove, table: t, columns: []*column{id}, keys: []bool{false}}
	put := &change{action: upsert, table: t, columns: []*column{id, {quoted: "row_key", kind: textKind, holder: "text"}}, keys: []bool{false}}
	owner, keys := w.owner(), make([][][]record.Value, len(d.Blocks))
	for i, block := range d.Blocks {
		for _, field := range w.layout.Key {
			keys[i] = append(keys[i], block.Column(field, new([]record.Value)))
		}
	}
	key := make([]record.Value, len(w.layout.Key))
	var encoded []byte
	for _, r := range w.batch.rows {
		if r.refused {
			continue
		}
		for i, values := range keys[r.block] {
			key[i] = values[r.index]
		}
		encoded = record.AppendKey(encoded[:0], w.zone, key...)
		if name := owner + tables.ID(record.View(encoded)); r.change.action == remove {
			removed.rows = append(removed.rows, &row{cells: cellsOf(name)})
		} else {
			encoded = record.AppendValue(encoded[:0], record.List(key))
			put.rows = append(put.rows, &row{cells: cellsOf(name, base64.StdEncoding.EncodeToString(encoded))})
		}
	}
	for _, c := range []*change{removed, put} {
		if len(c.rows) > 0 {
			if err := w.session.apply(ctx, c, c.rows); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeNotedRows deletes what earlier instances left.
func (w *writer) removeNotedRows(ctx context.Context) error {
	// The ids of an owner are its own name followed by hexadecimal digits.
	from := fmt.Sprintf("FROM %s WHERE id > %s AND id < %s", w.beside(rowsTable).quoted(w.quoteMark), w.parameter(1), w.parameter(2))
	after, end := w.owner(), w.owner()+"g"
	for {
		notes, err := w.conn.query(ctx, fmt.Sprintf("SELECT id, row_key %s ORDER BY id LIMIT %d", from, notesPerPage), after, end)
		if err != nil {
			return err
		}
		if len(notes) == 0 {
			return w.conn.exec(ctx, "DELETE "+from, cellsOf(w.owner(), end)...)
		}
		block := new(record.Block)
		block.Reset(w.layout.Key)
		block.Removed = true
		for _, note := range notes {
			encoded, _ := base64.StdEncoding.DecodeString(note[1]) // damage leaves too few values
			reader := record.NewReader(encoded)
			if key := reader.Value().Items(); reader.Err() == nil && len(key) == len(w.layout.Key) {
				block.Append(key...)
			}
			after = note[0]
		}
		removals := &spi.Delivery{Blocks: []*record.Block{block}}
		if _, err := w.sweep(ctx, removals, "a row of an earlier run cannot be deleted"); err != nil {
			return err
		}
	}
}
