package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
)

const (
	// markersTable stands beside the user's table. Each row says how far one writer has come.
	markersTable = "weir_markers"
	// remembered is how many superseded instances a marker lists.
	remembered = 32
)

// owner names this step of this job on this table, in all its instances.
func (w *writer) owner() string {
	return tables.ID(fmt.Sprintf("%q %q %q", w.table.name, w.job, w.env.Owner()))
}

// supersedes reports whether an instance ends the earlier ones. Those that only add rows or run once do not.
func (s *sink) supersedes() bool { return !s.once && s.layout.Naming != tables.Inserted }

func (w *writer) markerID() string {
	if w.supersedes() {
		return w.owner()
	}
	return tables.ID(w.owner() + w.env.Instance)
}

func (w *writer) beside(name string) tableName { return tableName{w.table.schema, name} }

func (w *writer) markers() string { return w.beside(markersTable).quoted(w.quoteMark) }

// ensureBooks creates the tables that are our own. It looks first, for a user who may not create any.
func (w *writer) ensureBooks(ctx context.Context) error {
	text := func(name string) newColumn { return newColumn{quoted: name, declared: w.types[textKind]} }
	sequence := newColumn{quoted: "sequence", declared: "BIGINT"}
	books := map[string][]newColumn{
		markersTable: {text("table_name"), text("job"), text("instance"), sequence, text("superseded")},
	}
	if w.layout.NewestOnly {
		books[rowsTable] = []newColumn{text("row_key")}
	}
	for name, columns := range books {
		t, err := w.session.describe(ctx, w.beside(name))
		if err == nil && t == nil {
			err = w.session.create(ctx, w.beside(name), columns, ownComment, "id")
		}
		if err != nil {
			return fmt.Errorf("cannot create the table %s, in which weir notes what it has written: %w", name, err)
		}
	}
	return nil
}

type marker struct {
	// instance is empty if there is no marker, and sequence is 0 until the instance has written.
	instance string
	sequence uint64
	// superseded has the last instances before it, newest first. Sequences cannot tell which is older, as clocks go back.
	superseded []string
	// contents is stored as a last word of that list, so that a table of markers which we may not alter will do.
	contents contents
}

// lockMarker begins a transaction, and holds other writers off until its end. It fails if this instance may not write,
// or if the marker does not show all that it has written.
func (w *writer) lockMarker(ctx context.Context) (m marker, err error) {
	if err := w.session.begin(ctx); err != nil {
		return m, err
	}
	rows, err := w.conn.query(ctx, "SELECT instance, sequence, superseded FROM "+w.markers()+" WHERE id = "+w.parameter(1)+" FOR UPDATE", w.markerID())
	if err != nil {
		return m, err
	}
	if len(rows) > 0 {
		m.instance, m.superseded = rows[0][0], strings.Fields(rows[0][2])
		m.sequence, _ = strconv.ParseUint(rows[0][1], 10, 64) // a null is behind everything
	}
	if last := len(m.superseded) - 1; last >= 0 && strings.HasPrefix(m.superseded[last], "+") {
		m.superseded, m.contents = m.superseded[:last], contents(m.superseded[last])
	}
	w.marker = m
	switch {
	case slices.Contains(m.superseded, w.env.Instance):
		return m, w.superseded()
	case w.durable > 0 && (m.instance != w.env.Instance || m.sequence < w.durable):
		return m, w.markerIsBehind(ctx)
	}
	return m, nil
}

// moveMarker replaces a locked marker with ours.
func (w *writer) moveMarker(ctx context.Context, m marker, sequence uint64) error {
	if m.instance != "" && m.instance != w.env.Instance {
		m.superseded = slices.Insert(m.superseded[:min(len(m.superseded), remembered-1)], 0, m.instance)
		m.contents = maybeEmpty
	}
	w.marker = marker{instance: w.env.Instance, sequence: sequence, superseded: m.superseded, contents: m.contents}
	words := strings.TrimSpace(strings.Join(m.superseded, " ") + " " + string(m.contents))
	p := w.parameter
	values := cellsOf(w.env.Instance, strconv.FormatUint(sequence, 10), words, w.markerID(), w.table.name, w.job)
	if m.instance != "" {
		return w.conn.exec(ctx, fmt.Sprintf("UPDATE %s SET instance = %s, sequence = %s, superseded = %s WHERE id = %s",
			w.markers(), p(1), p(2), p(3), p(4)), values[:4]...)
	}
	err := w.conn.exec(ctx, fmt.Sprintf("INSERT INTO %s (instance, sequence, superseded, id, table_name, job) VALUES (%s, %s, %s, %s, %s, %s)",
		w.markers(), p(1), p(2), p(3), p(4), p(5), p(6)), values...)
	if sqldb.FaultOf(err) == sqldb.Violation {
		return errors.New("another writer made the marker at the same moment")
	}
	return err
}

// claim checks the marker and the table's rows, and supersedes an earlier instance. That comes before the first delivery, so that a writer
// which is paused with its own first one in hand is known to its successor.
func (w *writer) claim(ctx context.Context) error {
	if err := w.ensureBooks(ctx); err != nil {
		return err
	}
	m, err := w.lockMarker(ctx)
	if err != nil {
		return err
	}
	count, err := w.checkContents(ctx, m, 1)
	switch {
	case errors.Is(err, errLostBeforeReceipt):
		m.contents = maybeEmpty
		err = w.moveMarker(ctx, m, 0)
	case err != nil:
	case m.instance != w.env.Instance && w.supersedes():
		err = w.moveMarker(ctx, m, 0)
	case m.sequence > 0:
		err = w.setContents(ctx, count > 0)
	}
	if err != nil {
		return err
	}
	return w.conn.exec(ctx, "COMMIT")
}

// advance begins a delivery's transaction, and reports whether the delivery has been written before. count is for
// [writer.noteContents].
func (w *writer) advance(ctx context.Context, sequence uint64) (written bool, count int, err error) {
	m, err := w.lockMarker(ctx)
	if err != nil {
		return false, 0, err
	}
	if m.instance != "" && m.instance != w.env.Instance {
		return false, 0, w.superseded()
	}
	count, err = w.checkContents(ctx, m, w.enoughRows())
	if err != nil || sequence <= m.sequence {
		return err == nil, count, err
	}
	if count == 0 && w.isWatched() {
		if err := w.tellOthers(ctx, wiped); err != nil {
			return false, 0, err
		}
	}
	if err = w.moveMarker(ctx, m, sequence); err == nil && m.sequence == 0 && w.layout.NewestOnly {
		err = w.removeNotedRows(ctx)
	}
	return false, count, err
}

func (w *writer) superseded() error {
	return spi.Fatal(fmt.Errorf("table %s has been taken over by a newer run of a job named %s; stop that one and start this with `--reset %s`, "+
		"or give one of them another name", w.table, w.job, w.env.Step))
}

// removeMarker ends a run that keeps no state, so that no delivery can come again.
func (w *writer) removeMarker(ctx context.Context) error {
	if t, err := w.session.describe(ctx, w.beside(markersTable)); t == nil {
		return err
	}
	return w.conn.exec(ctx, "DELETE FROM "+w.markers()+" WHERE id = "+w.parameter(1), cellsOf(w.markerID())...)
}
