package sql

import (
	"context"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// withdrawRefused deletes the old versions of the results that the table has refused in this transaction.
func (w *writer) withdrawRefused(ctx context.Context, d *spi.Delivery) error {
	if len(w.batch.refused) == 0 {
		return nil
	}
	rows := make([][]int32, len(d.Blocks))
	for _, refused := range w.batch.refused {
		if w.layout.Withdraws(d.Blocks[refused.Block], refused.Row) {
			rows[refused.Block] = append(rows[refused.Block], int32(refused.Row))
		}
	}
	removals := new(spi.Delivery)
	for i, block := range d.Blocks {
		if len(rows[i]) > 0 {
			removal := new(record.Block)
			removal.Take(block, rows[i])
			removal.Removed = true
			removals.Blocks = append(removals.Blocks, removal)
		}
	}
	sweeper, err := w.sweep(ctx, removals, "the old version of a refused row cannot be deleted")
	if err != nil || !w.layout.NewestOnly {
		return err
	}
	return sweeper.noteRows(ctx, removals)
}

// sweep applies removals that are no part of the delivery in hand, in its transaction. It logs those that a constraint
// turns down, and returns the writer whose batch holds them all.
func (w *writer) sweep(ctx context.Context, removals *spi.Delivery, warning string) (*writer, error) {
	sweeper := w.newWriter(w.env)
	sweeper.conn, sweeper.session = w.conn, w.session
	sweeper.target = w.target
	sweeper.prepare(removals)
	for _, c := range sweeper.batch.changes {
		if err := sweeper.apply(ctx, c, c.rows); err != nil {
			return nil, err
		}
	}
	for _, kept := range sweeper.batch.refused {
		w.env.Log.Warn(warning, "row", removals.Blocks[kept.Block].Record(kept.Row).String(), "error", kept.Reason)
	}
	return sweeper, nil
}
