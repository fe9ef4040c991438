package hbase

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/weir/weir/plugin/spi"
)

const (
	mostWitnesses = 8
	// searchEvery is how often a busy sink that has no witnesses looks for some.
	searchEvery = 5 * time.Second
)

// witness is a row that the job has written and not removed, by which the sink tells that the table still has its rows.
//
// A marker row would be simpler, but would show in every scan of the user's table. Witnesses are kept oldest first. One
// that is written again gives way to another, so they come to be rows that seldom change. That matters because the
// gateway holds a put back while a table is truncated, and then writes it to the new table.
type witness struct {
	Key   []byte `json:"key"`
	Stamp int64  `json:"stamp"`
}

// hasWritten reports whether this instance has made any row durable in this destination.
func (w *writer) hasWritten() bool { return w.durable > w.note.Elsewhere && w.note.Sequence != 0 }

// followEdit forgets what the note says of another destination, whose rows this one was never given.
func (w *writer) followEdit() {
	if w.note.Destination != "" && w.note.Destination != w.destination {
		w.note.Witnesses = nil
		w.note.Region = 0
		w.note.Elsewhere = w.durable
	}
	w.note.Destination = w.destination
}

// orGone returns err, unless its cause is that the table has been dropped.
func (w *writer) orGone(ctx context.Context, err error) error {
	if statusOf(err) == 0 || !w.hasWritten() {
		return err
	}
	if _, cause := w.gateway.families(ctx); isMissing(cause) {
		return w.gone()
	}
	return err
}

func (w *writer) gone() error {
	return spi.Lost.Wrap(fmt.Errorf("table %s is gone", w.gateway.table))
}

// watch looks for a loss as the writer opens, and notes which regions the table has now.
func (w *writer) watch(ctx context.Context) error {
	// The regions are read first, or those of a table that is truncated just after the look would pass for the old.
	region, err := w.gateway.oldestRegion(ctx)
	if status := statusOf(err); err != nil && status != http.StatusForbidden && status != http.StatusNotFound {
		return err
	}
	if err := w.look(ctx); err != nil || region == w.note.Region {
		return err
	}
	w.note.Region = region
	return w.save(ctx)
}

// lookBefore looks for a loss before a delivery is written. A delivery of rows could cover the loss up.
func (w *writer) lookBefore(ctx context.Context, d *spi.Delivery) error {
	if len(d.Blocks) == 0 || len(w.note.Witnesses) == 0 && time.Duration(d.Time-w.looked).Abs() < searchEvery {
		return nil
	}
	w.looked = d.Time
	return w.look(ctx)
}

// Look implements [spi.Looker].
func (w *writer) Look(ctx context.Context) error {
	if !w.hasWritten() && len(w.note.Witnesses) == 0 {
		// There is nothing to lose yet, but the gateway can be down.
		return w.ensureTable(ctx)
	}
	return w.orGone(ctx, w.look(ctx))
}

func (w *writer) look(ctx context.Context) error {
	w.retireExpiring()
	if !w.hasWritten() && len(w.note.Witnesses) == 0 {
		return nil
	}
	if len(w.note.Witnesses) == 0 || w.blind {
		return w.adopt(ctx)
	}
	oldest := w.note.Witnesses[0]
	row := scanner{StartRow: oldest.Key, EndRow: append(slices.Clone(oldest.Key), 0), EndTime: math.MaxInt64}
	if found, err := w.hasAny(ctx, row); found || err != nil {
		return err
	}
	if found, err := w.confirm(ctx, oldest); found || err != nil || w.blind {
		return err
	}
	if err := w.judgeAbsence(ctx, oldest); err != nil {
		return err
	}
	w.dismiss(func(other witness) bool { return slices.Equal(other.Key, oldest.Key) })
	return w.save(ctx)
}

// confirm asks for a witness that scans did not find, since a scan that fails or is denied looks empty.
func (w *writer) confirm(ctx context.Context, row witness) (found bool, err error) {
	if fitsPath(string(row.Key)) && fitsPath(w.family) {
		found, err = w.gateway.has(ctx, string(row.Key), w.family)
	} else if fitsPath(w.family) {
		// A get cannot name this row, but any other shows whether the user may read.
		_, err = w.gateway.has(ctx, "weir", w.family)
	}
	if statusOf(err) == http.StatusForbidden {
		w.blind = true
		w.env.Log.Warn("the table cannot be read, so it would go unnoticed if it were emptied", "error", err)
		return false, nil
	}
	return found, err
}

// judgeAbsence returns nil if a witness has expired or been deleted by itself.
func (w *writer) judgeAbsence(ctx context.Context, absent witness) error {
	// The last delivery does not count, since it may have reached the table after the loss.
	older := scanner{EndTime: max(w.note.stampOf(w.durable), absent.Stamp+1)}
	if found, err := w.hasAny(ctx, older); found || err != nil {
		return err
	}
	// The family may have been given a TTL since the writer opened.
	if err := w.ensureTable(ctx); err != nil || w.mayHaveExpired(absent) {
		return err
	}
	w.retireExpiring()
	if w.note.Region != 0 {
		region, err := w.gateway.oldestRegion(ctx)
		if err != nil {
			return err
		}
		if region != w.note.Region {
			return spi.Lost.Wrap(fmt.Errorf("table %s has been truncated or made anew", w.gateway.table))
		}
	}
	if found, err := w.hasAny(ctx, scanner{EndTime: math.MaxInt64}); found || err != nil || len(w.note.Witnesses) < 2 {
		return err
	}
	return spi.Lost.Wrap(fmt.Errorf("family %s of table %s has been emptied", w.family, w.gateway.table))
}

// hasAny reports whether the family has a cell within a scanner's bounds. A scan that fails looks empty, so it tries twice.
func (w *writer) hasAny(ctx context.Context, bounds scanner) (bool, error) {
	for range 2 {
		rows, err := w.gateway.firstRows(ctx, w.family, bounds, 1)
		if err != nil || len(rows) > 0 {
			return len(rows) > 0, err
		}
	}
	return false, nil
}

// adopt takes rows of the table for witnesses, where removals have left none or the saved state has none.
func (w *writer) adopt(ctx context.Context) error {
	if w.searched || w.blind {
		// There is no row to look at, but the table can still be dropped.
		return w.ensureTable(ctx)
	}
	written := scanner{EndTime: w.note.stampOf(w.durable) + 1}
	if w.ttl > 0 {
		written.StartTime = min(max(0, time.Now().Add(-w.ttl/2).UnixMilli()), written.EndTime)
	}
	rows, err := w.gateway.firstRows(ctx, w.family, written, mostWitnesses)
	w.searched = true
	// A scan through many deleted rows can time out, which is no outage.
	if errors.Is(err, context.DeadlineExceeded) {
		return ctx.Err()
	} else if len(rows) == 0 {
		return err
	}
	for _, row := range rows {
		if len(row.Key) < longestKey && len(row.Cells) > 0 {
			w.note.Witnesses = append(w.note.Witnesses, witness{row.Key, row.Cells[0].Timestamp})
		}
	}
	return w.save(ctx)
}

// mayHaveExpired takes half of the TTL, which leaves the other half for clocks that differ.
func (w *writer) mayHaveExpired(row witness) bool {
	return w.ttl > 0 && time.Since(time.UnixMilli(row.Stamp)) >= w.ttl/2
}

func (w *writer) retireExpiring() { w.dismiss(w.mayHaveExpired) }

// dismiss drops some witnesses, and reports whether there were any such.
func (w *writer) dismiss(which func(witness) bool) bool {
	before := len(w.note.Witnesses)
	w.note.Witnesses = slices.DeleteFunc(w.note.Witnesses, which)
	dismissed := len(w.note.Witnesses) < before
	w.searched = w.searched && !dismissed
	return dismissed
}

// dismissErased commits that the rows which are about to be erased are no witnesses.
func (w *writer) dismissErased(ctx context.Context) error {
	if !w.dismiss(func(row witness) bool { return slices.Contains(w.erased, string(row.Key)) }) {
		return nil
	}
	return w.save(ctx)
}

// enlist fills the vacant places with rows that a delivery has written.
func (w *writer) enlist(ctx context.Context, sequence uint64, stamp int64) error {
	changed := w.dismiss(func(row witness) bool { return slices.Contains(w.written, string(row.Key)) })
	// A delivery that comes again chooses the same rows, and so none that a later one has removed unseen.
	random := rand.New(rand.NewPCG(sequence, 0))
	for keys := w.written; len(keys) > 0 && len(w.note.Witnesses) < mostWitnesses; keys = keys[1:] {
		i := random.IntN(len(keys))
		keys[0], keys[i] = keys[i], keys[0]
		if len(keys[0]) < longestKey { // the scan for a row ends at a key that is one byte longer
			w.note.Witnesses = append(w.note.Witnesses, witness{[]byte(keys[0]), stamp})
			changed = true
		}
	}
	if !changed {
		return nil
	}
	return w.save(ctx)
}
