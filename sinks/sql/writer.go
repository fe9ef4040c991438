package sql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	// quietTime is how long a connection may rest before it is tried, since servers close those that are idle.
	quietTime   = time.Second
	pingTimeout = 5 * time.Second
	// describeEvery is how often a busy writer describes the table anew, so that an ALTER TABLE takes effect.
	describeEvery = 5 * time.Second
)

type writer struct {
	*sink
	env     *spi.SinkEnv
	conn    timedConn
	session session
	// target is nil while the table is missing.
	target *target
	// marker is as it stands in the transaction that has locked it.
	marker          marker
	used, described time.Time
	durable         uint64
	hinted          bool
	speller         *speller
	batch           batch
}

func (s *sink) newWriter(env *spi.SinkEnv) *writer {
	return &writer{
		sink: s, env: env, durable: env.Durable, speller: newSpeller(s.zone),
		batch: batch{shapes: map[string]*change{}, latest: map[string]*row{}},
	}
}

func (s *sink) open(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
	w := s.newWriter(env)
	if err := w.takeStock(ctx); err != nil {
		_ = w.Close()
		return nil, s.database.Judge(err)
	}
	return w, nil
}

// takeStock looks at the table and the marker anew.
func (w *writer) takeStock(ctx context.Context) error {
	err := w.keepConnected(ctx)
	if err == nil {
		err = w.describe(ctx)
	}
	if err == nil {
		err = w.claim(ctx)
	}
	return err
}

// finish ends a finite run.
func (s *sink) finish(ctx context.Context, env *spi.SinkEnv) error {
	if env.Durable > 0 && !s.once {
		return nil
	}
	w := s.newWriter(env)
	defer w.Close()
	err := w.connect(ctx)
	if err == nil && env.Durable == 0 {
		err = w.writeEmptyResult(ctx)
	}
	if err == nil && s.once {
		err = w.removeMarker(ctx)
	}
	return err
}

// writeEmptyResult does what the first rows would have: it creates the table, or clears it of an earlier run's window.
func (w *writer) writeEmptyResult(ctx context.Context) error {
	switch err := w.describe(ctx); {
	case err != nil:
		return err
	case w.target == nil && w.input.Fields != nil:
		return w.createTable(ctx, nil)
	case w.target == nil:
		return nil
	}
	if err := w.addColumns(ctx, nil); err != nil || !w.layout.NewestOnly {
		return err
	}
	if err := w.claim(ctx); err != nil {
		return err
	}
	const belowEveryDelivery = 1
	_, count, err := w.advance(ctx, belowEveryDelivery)
	if err == nil {
		err = w.noteContents(ctx, count)
	}
	if err != nil {
		return err
	}
	return w.conn.exec(ctx, "COMMIT")
}

func (w *writer) connect(ctx context.Context) (err error) {
	if w.conn.Conn, err = w.database.Connect(ctx); err == nil {
		w.session, err = w.start(ctx, w.conn, w.zone)
	}
	w.used, w.described = time.Now(), time.Time{}
	return err
}

// Close ends the connection, and with it any transaction.
func (w *writer) Close() error {
	if w.conn.Conn != nil {
		_ = w.conn.Close() // what is committed is safe, and the rest comes again
		w.conn.Conn = nil
	}
	return nil
}

func (w *writer) describe(ctx context.Context) error {
	t, err := w.session.describe(ctx, w.table)
	switch w.target, w.described = nil, time.Now(); {
	case err != nil:
		return err
	case t == nil && w.durable > 0 && w.layout.Naming != tables.Inserted && !w.mayEmpty:
		return w.lostRows("it has been dropped")
	case t == nil:
		return nil
	}
	w.target, err = w.check(t)
	switch {
	case err == nil:
		w.target.countable, err = w.mayCount(ctx, t)
		return err
	case w.durable > 0 && errors.As(err, new(noColumnsError)):
		// The edit came while the database was away. Its output waits, and the job goes on once the column is there.
		return fmt.Errorf("table %s: %w", w.table, err)
	}
	return w.unfitTable(err)
}

func (s *sink) unfitTable(err error) error {
	return spi.Fatal(fmt.Errorf("table %s: %w", s.table, err))
}

func (w *writer) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	if !slices.ContainsFunc(d.Blocks, func(b *record.Block) bool { return b.Len > 0 }) {
		return spi.Receipt{Durable: w.durable}, nil
	}
	err := w.write(ctx, d)
	if sqldb.IsMissingTable(err) {
		// It has been dropped since it was described. A new look tells whether that is a loss.
		_ = w.Close()
		if err = w.takeStock(ctx); err == nil {
			err = w.write(ctx, d)
		}
	}
	if err = w.database.Judge(err); err != nil {
		return spi.Receipt{}, err
	}
	w.used = time.Now()
	w.durable = max(w.durable, d.Sequence)
	return spi.Receipt{Durable: w.durable}, nil
}

func (w *writer) write(ctx context.Context, d *spi.Delivery) error {
	if err := w.getReady(ctx, d); err != nil {
		return err
	}
	w.prepare(d)
	// One stray record is a dead letter, but a table that suits none of the first was not meant for them.
	if w.batch.misfit != nil && w.durable == 0 && len(w.batch.rows) == 0 {
		return w.unfitTable(w.batch.misfit)
	}
	written, count, err := w.advance(ctx, d.Sequence)
	if err != nil {
		return err
	}
	if written {
		return w.conn.exec(ctx, "ROLLBACK")
	}
	for _, c := range w.batch.changes {
		if !w.hinted && c.action != insert && len(c.keys) > 0 && !c.isIndexed() {
			w.hinted = true
			w.env.Log.Info("the table has no index on the rows' key, so each megabyte of rows scans it; add one if the table grows large",
				"table", w.table.String(), "key", names(w.target.keys))
		}
		apply := w.apply
		if w.needsSifting(c) {
			apply = w.applySifted
		}
		if err := apply(ctx, c, c.rows); err != nil {
			return err
		}
	}
	if w.layout.NewestOnly {
		if err := w.noteRows(ctx, d); err != nil {
			return err
		}
	}
	if err := w.withdrawRefused(ctx, d); err != nil {
		return err
	}
	if err := w.noteContents(ctx, count); err != nil {
		return err
	}
	if err := w.env.Refuse(ctx, w.batch.refused); err != nil {
		return err
	}
	return w.conn.exec(ctx, "COMMIT")
}

// getReady makes sure of a live connection and of the table. In MySQL, creating it would end a transaction.
func (w *writer) getReady(ctx context.Context, d *spi.Delivery) error {
	if err := w.keepConnected(ctx); err != nil {
		return err
	}
	if w.target == nil || time.Since(w.described) > describeEvery {
		if err := w.describe(ctx); err != nil {
			return err
		}
	}
	if w.target == nil {
		// The table must not be made anew if it held rows.
		if err := w.claim(ctx); err != nil {
			return err
		}
		if err := w.createTable(ctx, d.Blocks); err != nil {
			return err
		}
		if err := w.describe(ctx); err != nil {
			return err
		}
		if w.target == nil {
			return fmt.Errorf("the table %s is missing just after it was created", w.table)
		}
	}
	return w.addColumns(ctx, d.Blocks)
}

func (w *writer) keepConnected(ctx context.Context) error {
	if w.conn.Conn != nil && (time.Since(w.used) <= quietTime || w.isAlive(ctx)) {
		return nil
	}
	_ = w.Close()
	return w.connect(ctx)
}

func (w *writer) isAlive(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, pingTimeout)
	defer cancel()
	return w.conn.Exec(ctx, "SELECT 1") == nil
}

// try runs statements, and undoes them if the server refuses a row. Any other error ends the transaction.
func (w *writer) try(ctx context.Context, run func() error) (refusal, err error) {
	if err := w.conn.exec(ctx, "SAVEPOINT weir"); err != nil {
		return nil, err
	}
	refusal = run()
	if refusal == nil {
		return nil, w.conn.exec(ctx, "RELEASE SAVEPOINT weir")
	}
	if fault := sqldb.FaultOf(refusal); fault != sqldb.Unfit && fault != sqldb.Violation {
		return nil, refusal
	}
	return refusal, w.conn.exec(ctx, "ROLLBACK TO SAVEPOINT weir; RELEASE SAVEPOINT weir")
}

// apply makes a change with all the rows that the server will take. It finds the others by halving.
func (w *writer) apply(ctx context.Context, c *change, rows []*row) error {
	if len(rows) == 0 {
		return nil
	}
	refusal, err := w.try(ctx, func() error { return w.session.apply(ctx, c, rows) })
	if refusal == nil || err != nil {
		return err
	}
	if half := len(rows) / 2; half > 0 {
		if err := w.apply(ctx, c, rows[:half]); err != nil {
			return err
		}
		return w.apply(ctx, c, rows[half:])
	}
	r := rows[0]
	if r.refused = true; c.action != remove || sqldb.FaultOf(refusal) == sqldb.Violation {
		w.batch.refused = append(w.batch.refused, spi.RefusedRow{Block: r.block, Row: r.index, Reason: refusal})
	}
	if r.earlier == nil {
		return nil
	}
	return w.apply(ctx, r.earlier.change, []*row{r.earlier})
}
