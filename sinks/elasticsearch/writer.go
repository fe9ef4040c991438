package elasticsearch

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

const (
	longestID = 512
	// madeUpID starts every id that is not a key's own text.
	madeUpID = '~'
)

// address names a document.
type address struct{ index, id string }

// action puts or deletes one document.
type action struct {
	address
	// source is nil for a delete.
	source     []byte
	block, row int
	// windowEnd is in Unix milliseconds, and 0 under windowsApart.
	windowEnd int64
	// replaced is the delivery's earlier action on the document, which stands if the server refuses this one.
	replaced *action
}

type writer struct {
	settings
	instance string
	server   *server
	ledger   *ledger
	bulk     bulk
	sweeper  sweeper
	started  bool
	// ensured says until when each index is taken to exist.
	ensured map[string]time.Time

	// These belong to one delivery. Actions refer to the bytes in arena, which is only appended to.
	arena   []byte
	actions []action
	places  map[address]int
	chosen  []*action
	refused []plugin.RefusedRow
	scratch []byte
}

func newWriter(planned settings, instance string, s *server, l *ledger) *writer {
	w := &writer{
		settings: planned, instance: instance, server: s, ledger: l,
		bulk:    bulk{server: s, ledger: l, limit: requestBytes, patience: patience},
		ensured: map[string]time.Time{}, places: map[address]int{},
	}
	w.sweeper = sweeper{job: planned.job, bulk: &w.bulk, swept: map[string]int64{}, due: map[string]int64{}}
	return w
}

func (w *writer) Write(ctx context.Context, d *plugin.Delivery) (plugin.Receipt, error) {
	clear(w.places)
	w.arena, w.actions, w.chosen, w.refused = w.arena[:0], w.actions[:0], w.chosen[:0], nil
	if !w.started {
		w.started, w.ledger.durable = true, max(d.Sequence, 1)-1
	}
	rows := 0
	for i, block := range d.Blocks {
		w.addActions(d.Sequence, i, rows, block)
		rows += block.Len
	}
	if err := w.apply(ctx, d); err != nil {
		return plugin.Receipt{}, err
	}
	if d.EndsBatch || d.Flush {
		if err := w.sweeper.sweep(ctx, d.Sequence); err != nil {
			return plugin.Receipt{}, err
		}
	}
	// Until a sweep is done, the rows that called for it must come again after a crash.
	if len(w.sweeper.due) == 0 {
		w.ledger.durable = max(w.ledger.durable, d.Sequence)
		w.ledger.forgetOldIndexes()
	}
	return plugin.Receipt{Durable: w.ledger.durable, Refused: w.refused}, nil
}

func (w *writer) Close() error {
	w.server.connections.CloseIdleConnections()
	return nil
}

func (w *writer) refuse(a *action, reason error) {
	w.refused = append(w.refused, plugin.RefusedRow{Block: a.block, Row: a.row, Reason: reason})
}

func (w *writer) apply(ctx context.Context, d *plugin.Delivery) error {
	if len(w.actions) == 0 {
		return nil
	}
	if err := w.ensureIndexes(ctx, d.Blocks); err != nil {
		return err
	}
	if err := w.dropOutdated(ctx); err != nil {
		return err
	}
	if err := w.ledger.prepare(ctx, d.Sequence); err != nil {
		return err
	}
	for i := range w.actions {
		a := &w.actions[i]
		if place, seen := w.places[a.address]; seen {
			a.replaced, w.chosen[place] = w.chosen[place], a
		} else {
			w.places[a.address] = len(w.chosen)
			w.chosen = append(w.chosen, a)
		}
	}
	return w.bulk.run(ctx, d.Sequence, w.chosen, w.refuse)
}

// ensureIndexes looks again now and then, so that an index which someone deletes comes back with our mappings.
func (w *writer) ensureIndexes(ctx context.Context, blocks []*record.Block) error {
	now := time.Now()
	maps.DeleteFunc(w.ensured, func(_ string, until time.Time) bool { return now.After(until) })
	for i := range w.actions {
		index := w.actions[i].index
		if _, known := w.ensured[index]; known {
			continue
		}
		allowed, err := w.server.ensureIndex(ctx, index, blocks)
		if err != nil {
			return err
		}
		w.ensured[index] = now.Add(time.Second)
		if !allowed {
			w.ensured[index] = now.Add(time.Hour)
		}
	}
	return nil
}

// addActions adds an action for each row of a block, whose first is the delivery's row number first.
func (w *writer) addActions(sequence uint64, number, first int, block *record.Block) {
	keyColumns, key := make([][]record.Value, len(w.key)), make([]record.Value, len(w.key))
	for i, field := range w.key {
		keyColumns[i] = block.Column(field, new([]record.Value))
	}
	for row := range block.Len {
		a := action{block: number, row: row}
		var at int64
		if block.Times != nil {
			at = block.Times[row]
		} else if w.index.isLayout {
			w.refuse(&a, errors.New("the index's layout needs a time, and a running total has none"))
			continue
		}
		a.index = w.index.at(at, w.zone)
		if w.rule != windowsApart {
			a.windowEnd = time.Unix(0, at+1).UnixMilli()
		}

		start := len(w.arena)
		switch {
		case len(key) > 0:
			for i, column := range keyColumns {
				key[i] = column[row]
			}
			w.scratch = record.AppendKey(w.scratch[:0], w.zone, key...)
			w.arena = appendID(w.arena, record.View(w.scratch))
		case block.IDs != nil:
			w.arena = appendID(w.arena, block.IDs[row])
		default:
			w.arena = append(append(w.arena, madeUpID), w.instance...)
			w.arena = strconv.AppendUint(append(w.arena, '.'), sequence, 36)
			w.arena = strconv.AppendInt(append(w.arena, '.'), int64(first+row), 36)
		}
		a.id = record.View(w.arena[start:])

		if !block.Removed {
			start = len(w.arena)
			w.arena = w.appendSource(w.arena, block, row, a.windowEnd)
			a.source = w.arena[start:]
		}
		w.actions = append(w.actions, a)
	}
}

// appendID appends a key as it is where that makes a plain id, and otherwise its hash. Stored documents depend on this.
func appendID(dst []byte, key string) []byte {
	if key != "" && len(key) <= longestID && key[0] != madeUpID && utf8.ValidString(key) && !strings.ContainsFunc(key, unicode.IsControl) {
		return append(dst, key...)
	}
	start := len(dst)
	dst = append(dst, key...)
	hash := sha256.Sum256(dst[start:])
	return base64.RawURLEncoding.AppendEncode(append(dst[:start], madeUpID), hash[:18])
}

func (w *writer) appendSource(dst []byte, block *record.Block, row int, windowEnd int64) []byte {
	marked := w.rule != windowsApart
	dst = append(dst, '{')
	start := len(dst)
	add := func(name string, v record.Value) {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		dst = v.AppendJSON(append(record.AppendQuoted(dst, name), ':'), w.zone)
	}
	for i, name := range block.Fields {
		if v := block.Columns[i][row]; !v.IsMissing() && (!marked || !slices.Contains(markFields, name)) {
			add(name, v)
		}
	}
	if marked {
		add(jobField, record.Text(w.job))
		add(windowField, record.Int(windowEnd))
	}
	return append(dst, '}')
}
