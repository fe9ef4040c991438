package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/plugin/spi"
)

// contents is what a marker says of its table. An empty table is a loss only if it was last seen with rows, so every
// transaction that fills or empties the table also changes the markers. Stored markers depend on these words.
type contents string

const (
	// maybeEmpty is also what a marker says that was written before there were such words.
	maybeEmpty contents = ""
	filled     contents = "+filled"
	// wiped is set by another sink of the table, which found it emptied and hid that by writing to it.
	wiped contents = "+wiped"
)

// fewestSwept is how many rows must vanish during a delivery for that not to be a deletion of single rows.
const fewestSwept = 10

// errLostBeforeReceipt is no loss to the job, which still has every delivery.
var errLostBeforeReceipt = errors.New("the table was emptied just after the first write")

func (w *writer) lostRows(sign string) error {
	if w.durable == 0 {
		return errLostBeforeReceipt
	}
	return w.loss(spi.Lost, fmt.Errorf("table %s has lost rows that this job wrote: %s", w.table, sign))
}

func (w *writer) loss(kind spi.Loss, err error) error {
	if w.marker.instance == w.env.Instance {
		return kind.WrapOwn(err)
	}
	return kind.Wrap(err)
}

func (w *writer) emptied() error { return w.lostRows("it has been emptied") }

// markerIsBehind tells a table that has gone back to an earlier state from one that has nothing left.
func (w *writer) markerIsBehind(ctx context.Context) error {
	if w.target == nil {
		return w.lostRows("it has been dropped")
	}
	if w.target.countable {
		count, err := w.countRows(ctx, 1)
		if err != nil {
			return err
		}
		if count == 0 {
			return w.emptied()
		}
	}
	return w.loss(spi.Reverted, fmt.Errorf("table %s has lost rows that this job wrote: "+
		"its marker in %s is missing or has gone back, as after a restore or a failover", w.table, markersTable))
}

// someRows spells a query for up to so many rows.
func (t *table) someRows(most int) string {
	order := ""
	if t.scanBy != nil {
		order = " ORDER BY " + t.scanBy.quoted
	}
	return fmt.Sprintf("SELECT 1 AS one FROM %s%s LIMIT %d", t.quoted, order, most)
}

// mayCount reports whether the user may read all of the table, which one who only inserts need not.
func (w *writer) mayCount(ctx context.Context, t *table) (bool, error) {
	if t.hidesRows {
		return false, nil
	}
	err := w.conn.exec(ctx, t.someRows(0))
	if sqldb.FaultOf(err) == sqldb.Rejected && !sqldb.IsMissingTable(err) {
		return false, nil
	}
	return err == nil, err
}

// isWatched reports whether the table is there and should not be emptied.
func (w *writer) isWatched() bool { return w.target != nil && w.target.countable && !w.mayEmpty }

func (w *writer) countRows(ctx context.Context, most int) (int, error) {
	rows, err := w.conn.query(ctx, "SELECT COUNT(*) FROM ("+w.target.someRows(most)+") some_rows")
	if err != nil {
		return 0, err
	}
	return number(rows[0][0]), nil
}

// checkContents fails if the table has lost all its rows since a locked marker was written. It returns how many rows
// there are, up to most.
func (w *writer) checkContents(ctx context.Context, m marker, most int) (count int, err error) {
	hadRows := m.instance == w.env.Instance && m.contents != maybeEmpty && !w.mayEmpty
	switch {
	case hadRows && w.target == nil:
		return 0, w.lostRows("it has been dropped")
	case !w.isWatched():
		return 0, nil
	}
	count, err = w.countRows(ctx, most)
	if err == nil && hadRows && (count == 0 || m.contents == wiped) {
		return 0, w.emptied()
	}
	return count, err
}

// noteContents ends a delivery's changes. before is how many rows the table had ahead of them, up to [writer.enoughRows].
func (w *writer) noteContents(ctx context.Context, before int) error {
	if !w.isWatched() {
		return nil
	}
	// A DELETE that was under way did not show in the first count, and only this delivery's rows have outlived it.
	onlyPuts := len(w.batch.refused) == 0 && !slices.ContainsFunc(w.batch.changes, (*change).removes)
	puts := 0
	if onlyPuts && before == w.enoughRows() && w.marker.contents == filled {
		puts = len(w.batch.rows)
	}
	after, err := w.countRows(ctx, puts+1)
	switch {
	case err != nil:
		return err
	case puts > 0 && after <= puts:
		return w.emptied()
	case after == 0 && before > 0:
		if err := w.tellOthers(ctx, maybeEmpty); err != nil {
			return err
		}
	}
	return w.setContents(ctx, after > 0)
}

// enoughRows is as far as a table is counted before a delivery.
func (w *writer) enoughRows() int { return len(w.batch.rows) + fewestSwept }

func (c *change) removes() bool { return c.action == remove }

// setContents changes our locked marker, if need be.
func (w *writer) setContents(ctx context.Context, hasRows bool) error {
	m := w.marker
	m.contents = maybeEmpty
	if hasRows {
		m.contents = filled
	}
	if m.contents == w.marker.contents {
		return nil
	}
	return w.moveMarker(ctx, m, m.sequence)
}

// tellOthers changes the markers of the other sinks that take this table to be filled, if it is empty. One statement
// reads both facts, since such a sink may fill the table at any moment.
func (w *writer) tellOthers(ctx context.Context, news contents) error {
	p := w.parameter
	others, err := w.conn.query(ctx, fmt.Sprintf(
		"SELECT id, instance FROM %s WHERE table_name = %s AND id <> %s AND superseded LIKE '%%%s' AND NOT EXISTS (%s)",
		w.markers(), p(1), p(2), filled, w.target.someRows(1)), w.table.name, w.markerID())
	if err != nil {
		return err
	}
	update := fmt.Sprintf("UPDATE %s SET superseded = REPLACE(superseded, '%s', '%s') WHERE id = %s AND instance = %s",
		w.markers(), filled, news, p(1), p(2))
	for _, other := range others {
		if err := w.conn.exec(ctx, update, cellsOf(other...)...); err != nil {
			return err
		}
	}
	return nil
}

// Look implements [spi.Looker].
func (w *writer) Look(ctx context.Context) error { return w.takeStock(ctx) }

// aroundOwnStatements runs the job's own statements, which may empty the table without that being a loss.
func (w *writer) aroundOwnStatements(ctx context.Context, run func() error) error {
	defer w.Close()
	if err := w.takeStock(ctx); err != nil {
		return w.database.Judge(err)
	}
	_, err := w.lockMarker(ctx)
	if err == nil {
		err = w.setContents(ctx, false)
	}
	if err == nil {
		err = w.conn.exec(ctx, "COMMIT")
	}
	if err != nil {
		return w.database.Judge(err)
	}
	if err := run(); err != nil {
		return err
	}
	// An error here must not run the statements again. The next start notes what this could not.
	if err := w.takeStock(ctx); err != nil {
		w.env.Log.Debug("cannot look at the table", "table", w.table.String(), "error", err)
	}
	return nil
}
