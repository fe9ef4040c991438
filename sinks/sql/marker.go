package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/sinks/tables"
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
	text := w.types[textKind]
	books := map[string][]newColumn{
		markersTable: {{"table_name", text}, {"job", text}, {"instance", text}, {"sequence", "BIGINT"}, {"superseded", text}},
	}
	if w.layout.NewestOnly {
		books[rowsTable] = []newColumn{{"row_key", text}}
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
	switch {
	case slices.Contains(m.superseded, w.env.Instance):
		return m, w.superseded()
	case w.durable > 0 && (m.instance != w.env.Instance || m.sequence < w.durable):
		return m, w.lostRows("its marker in " + markersTable + " is missing or has gone back, as after a restore of the database")
	}
	return m, nil
}

// moveMarker replaces a locked marker with ours.
func (w *writer) moveMarker(ctx context.Context, m marker, sequence uint64) error {
	if m.instance != "" && m.instance != w.env.Instance {
		m.superseded = slices.Insert(m.superseded[:min(len(m.superseded), remembered-1)], 0, m.instance)
	}
	p := w.parameter
	values := cellsOf(w.env.Instance, strconv.FormatUint(sequence, 10), strings.Join(m.superseded, " "), w.markerID(), w.table.name, w.job)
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

// claim checks the marker, and supersedes an earlier instance. That comes before the first delivery, so that a writer
// which is paused with its own first one in hand is known to its successor.
func (w *writer) claim(ctx context.Context) error {
	if err := w.ensureBooks(ctx); err != nil {
		return err
	}
	m, err := w.lockMarker(ctx)
	if err == nil && m.instance != w.env.Instance && w.supersedes() {
		err = w.moveMarker(ctx, m, 0)
	}
	if err != nil {
		return err
	}
	return w.conn.exec(ctx, "COMMIT")
}

// advance begins a delivery's transaction, and reports whether the delivery has been written before.
func (w *writer) advance(ctx context.Context, sequence uint64) (written bool, err error) {
	m, err := w.lockMarker(ctx)
	switch {
	case err != nil:
		return false, err
	case m.instance != "" && m.instance != w.env.Instance:
		return false, w.superseded()
	case sequence <= m.sequence:
		return true, nil
	}
	if err = w.moveMarker(ctx, m, sequence); err == nil && m.sequence == 0 && w.layout.NewestOnly {
		err = w.removeNotedRows(ctx)
	}
	return false, err
}

func (w *writer) lostRows(sign string) error {
	return plugin.Fatal(fmt.Errorf("table %s has lost rows that this job wrote: %s; start the job with `--reset %s` to write its current rows again",
		w.table, sign, w.env.Step))
}

func (w *writer) superseded() error {
	return plugin.Fatal(fmt.Errorf("table %s has been taken over by a newer run of a job named %s; stop that one and start this with `--reset %s`, "+
		"or give one of them another name", w.table, w.job, w.env.Step))
}

// removeMarker ends a run that keeps no state, so that no delivery can come again.
func (w *writer) removeMarker(ctx context.Context) error {
	if t, err := w.session.describe(ctx, w.beside(markersTable)); t == nil {
		return err
	}
	return w.conn.exec(ctx, "DELETE FROM "+w.markers()+" WHERE id = "+w.parameter(1), cellsOf(w.markerID())...)
}
