package hbase

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"time"

	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
)

const (
	noteVersion = 1
	// headStart is how many milliseconds a new instance keeps above the newest cell. It covers the last deletes of an
	// earlier instance, which no scan shows, and the deliveries that a stale writer of it may still hold.
	headStart = 500
	// jobColumn marks the rows that a later instance of the job is to delete.
	jobColumn = "weir_job"
)

// note is what outlives a restart.
//
// Timestamps are versions: a cell with a higher one wins, in whatever order they come. They are also milliseconds, by
// which HBase expires cells and which other clients write. So each delivery takes two, the lower for its deletes,
// counted on from an anchor which moves up to the end of each batch, above any delete that someone else made before.
// A move is committed before it is used, so a node that has lost the job stays below its successor.
type note struct {
	Version int    `json:"version"`
	Family  string `json:"family"`
	// Stamp is the timestamp of delivery Sequence. Before the first delivery, it is the least to be used.
	Sequence uint64 `json:"sequence"`
	Stamp    int64  `json:"stamp"`
	// Sweep says that rows of earlier instances are yet to be deleted.
	Sweep bool `json:"sweep"`
	// Fields has every field that a row has had, up to mostFields. A row with fewer cells may have old ones to delete.
	Fields []string `json:"fields"`
	// Witnesses and Region, which is the ID of the table's oldest region or 0, tell whether the table has lost its rows.
	Witnesses []witness `json:"witnesses,omitempty"`
	Region    int64     `json:"region,omitempty"`
	// Destination is where those are, since an edit of a step with an id may change that and keep the note. The
	// deliveries up to Elsewhere went to another.
	Destination string `json:"destination,omitempty"`
	Elsewhere   uint64 `json:"elsewhere,omitempty"`
}

func (w *writer) save(ctx context.Context) error {
	saved, err := json.Marshal(w.note)
	if err != nil {
		return err
	}
	return w.env.Commit(ctx, w.durable, saved)
}

// start checks the table, and on this instance's first run takes over from earlier ones.
func (w *writer) start(ctx context.Context) error {
	isNew := len(w.env.Note) == 0
	if !isNew && (json.Unmarshal(w.env.Note, &w.note) != nil || w.note.Version != noteVersion) {
		return spi.Fatal(errors.New("the sink's saved state is damaged, or from a newer weir"))
	}
	w.followEdit()
	err := w.ensureTable(ctx)
	if status := statusOf(err); isNew && (status == http.StatusUnauthorized || status == http.StatusForbidden) {
		return spi.Fatal(fmt.Errorf("%w; check user, password and the user's rights, and that the gateway is not read-only (Kerberos is not supported)", err))
	}
	if err == nil && isNew {
		err = w.begin(ctx)
	}
	if err == nil && w.note.Sweep {
		err = w.sweep(ctx)
	}
	if err == nil {
		err = w.watch(ctx)
	}
	for _, field := range w.note.Fields {
		w.fields[field] = true
	}
	return err
}

func (w *writer) ensureTable(ctx context.Context) error {
	w.family = cmp.Or(w.family, w.note.Family)
	families, err := w.gateway.families(ctx)
	if isMissing(err) || statusOf(err) == http.StatusNotFound && w.durable == 0 {
		if w.hasWritten() {
			return w.gone()
		}
		if err = w.gateway.create(ctx, w.table, cmp.Or(w.family, defaultFamily)); err == nil {
			families, err = w.gateway.families(ctx)
		}
	}
	if err != nil {
		return err
	}
	var names []string
	for _, family := range families {
		if family.Name == w.family || w.family == "" && len(families) == 1 {
			w.family, w.ttl = family.Name, family.lifetime()
			return nil
		}
		names = append(names, family.Name)
	}
	return spi.Fatal(fmt.Errorf("table %s has the column families %q; name one of them in `family`", w.gateway.table, names))
}

// begin chooses a timestamp above those in the table, where another clock may have been ahead of ours.
func (w *writer) begin(ctx context.Context) error {
	stamp := time.Now().UnixMilli()
	if w.layout.Naming != tables.Inserted {
		recent := scanner{Columns: [][]byte{[]byte(w.family)}, StartTime: stamp - headStart, EndTime: math.MaxInt64}
		// New cells ask for no further scan, or one beside a busy writer would never end.
		err := w.gateway.scanUntilQuiet(ctx, recent, func(rows []storedRow) (bool, error) {
			for _, row := range rows {
				for _, c := range row.Cells {
					if c.Timestamp > math.MaxInt64/2 {
						return false, spi.Fatal(fmt.Errorf("row %.200q of %s has timestamp %d, which leaves no room above it; write to another family",
							row.Key, w.gateway.table, c.Timestamp))
					}
					stamp = max(stamp, c.Timestamp+headStart)
				}
			}
			return false, nil
		})
		if err != nil {
			return err
		}
	}
	w.note = note{
		Version: noteVersion, Family: w.family, Stamp: stamp, Sweep: w.layout.NewestOnly, Destination: w.destination,
	}
	return w.save(ctx)
}

// owner is the value of jobColumn. Two sinks of one job do not take over from each other.
func (w *writer) owner() string { return w.job + "/" + w.env.Owner() }

// sweep deletes the rows that earlier instances of the job left.
func (w *writer) sweep(ctx context.Context) error {
	marked := scanner{Columns: [][]byte{[]byte(w.family + ":" + jobColumn)}, EndTime: w.note.Stamp}
	err := w.gateway.scanUntilQuiet(ctx, marked, func(rows []storedRow) (bool, error) {
		var keys []string
		for _, row := range rows {
			if len(row.Cells) > 0 && string(row.Cells[0].Value) == w.owner() {
				keys = append(keys, string(row.Key))
			}
		}
		return len(keys) > 0, w.eraseAll(ctx, keys, w.note.Stamp-1)
	})
	if err != nil {
		return err
	}
	w.note.Sweep = false
	return w.save(ctx)
}

// stampOf returns the timestamp of a delivery. For one from before the anchor's last move, it is an upper bound.
func (n *note) stampOf(sequence uint64) int64 {
	if n.Sequence == 0 {
		return n.Stamp
	}
	return n.Stamp + 2*int64(sequence-n.Sequence)
}

// stampFor returns the timestamp of a delivery's cells, and whether the note has changed for it.
func (n *note) stampFor(d *spi.Delivery) (stamp int64, moved bool) {
	stamp = n.stampOf(d.Sequence)
	if batch := d.Time / int64(time.Millisecond); n.Sequence == 0 || d.Sequence > n.Sequence && batch > stamp {
		n.Sequence, n.Stamp = d.Sequence, max(stamp, batch)
		return n.Stamp, true
	}
	return stamp, false
}
