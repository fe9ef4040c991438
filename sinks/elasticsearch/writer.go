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

	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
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
	// replaced is the delivery's earlier action on the document, which stands if the server refuses this one.
	replaced *action
	// withdraws says that the document is deleted instead, if the server refuses this action.
	withdraws bool
	// stored says that the server has taken the document.
	stored bool
	// races counts the times that it was refused for a field which another document had just mapped.
	races uint8
}

type writer struct {
	settings
	instance string
	server   *server
	ledger   *ledger
	bulk     bulk
	watch    watch
	// takenOver has the indexes that this writer has cleared of the documents of earlier instances.
	takenOver map[string]bool
	// ensured says until when each index is taken to exist.
	ensured map[string]time.Time
	// mapped has the indexes whose mappings were seen to, with the time fields that they were given.
	mapped map[string][]string
	typed  typedFields

	// These belong to one delivery. Actions refer to the bytes in arena, which is only appended to.
	arena    []byte
	actions  []action
	places   map[address]int
	chosen   []*action
	refused  []spi.RefusedRow
	scratch  []byte
	document []record.Field
}

func newWriter(planned settings, instance string, s *server, l *ledger) *writer {
	return &writer{
		settings: planned, instance: instance, server: s, ledger: l,
		bulk:    bulk{server: s, ledger: l, limit: requestBytes, patience: patience},
		watch:   watch{server: s, ledger: l, index: planned.index, zone: planned.zone, now: time.Now},
		ensured: map[string]time.Time{}, mapped: map[string][]string{},
		takenOver: map[string]bool{}, places: map[address]int{},
	}
}

func (w *writer) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	clear(w.places)
	w.arena, w.actions, w.chosen, w.refused = w.arena[:0], w.actions[:0], w.chosen[:0], nil
	// This does not wait for rows, since the new instance may have none.
	if !w.index.isLayout {
		if err := w.takeOver(ctx, w.index.text); err != nil {
			return spi.Receipt{}, err
		}
	}
	rows := 0
	for i, block := range d.Blocks {
		w.addActions(d.Sequence, i, rows, block)
		rows += block.Len
	}
	if err := w.apply(ctx, d); err != nil {
		return spi.Receipt{}, err
	}
	w.ledger.durable = max(w.ledger.durable, d.Sequence)
	return spi.Receipt{Durable: w.ledger.durable, Refused: w.refused}, nil
}

// Look implements [spi.Looker]. The watch alone would ask nothing while it has no witnesses, or lacks a right.
func (w *writer) Look(ctx context.Context) error {
	if err := w.server.ping(ctx); err != nil {
		return err
	}
	return w.watch.check(ctx)
}

func (w *writer) Close() error {
	w.server.connections.CloseIdleConnections()
	return nil
}

func (w *writer) refuse(a *action, reason error) {
	w.refused = append(w.refused, spi.RefusedRow{Block: a.block, Row: a.row, Reason: reason})
}

func (w *writer) apply(ctx context.Context, d *spi.Delivery) error {
	if len(w.actions) == 0 {
		return nil
	}
	if err := w.watch.check(ctx); err != nil {
		return err
	}
	if err := w.ensureIndexes(ctx, w.server.timePaths(d.Blocks)); err != nil {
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
	bringsField := !w.typed.hasAll(d.Blocks, w.chosen)
	if err := w.bulk.run(ctx, d.Sequence, w.chosen, bringsField, w.refuse); err != nil {
		return err
	}
	if bringsField {
		w.typed.add(d.Blocks, w.chosen)
	}
	return w.watch.wrote(ctx, w.chosen)
}

// ensureIndexes readies the index of each action for rows whose times are at these paths.
func (w *writer) ensureIndexes(ctx context.Context, times []string) error {
	now := time.Now()
	maps.DeleteFunc(w.ensured, func(_ string, until time.Time) bool { return now.After(until) })
	last := ""
	for i := range w.actions {
		index := w.actions[i].index
		if index == last {
			continue
		}
		last = index
		if err := w.ensureIndex(ctx, index, times); err != nil {
			return err
		}
		if err := w.ensureMappings(ctx, index, times); err != nil {
			return err
		}
	}
	return nil
}

// ensureIndex looks again now and then, so that an index which has expired comes back with our mappings.
func (w *writer) ensureIndex(ctx context.Context, index string, times []string) error {
	if _, known := w.ensured[index]; known {
		return nil
	}
	if err := w.takeOver(ctx, index); err != nil {
		return err
	}
	found, err := w.server.ensureIndex(ctx, index, times)
	if err != nil {
		return err
	}
	w.ensured[index] = time.Now().Add(time.Second)
	switch found {
	case created:
		delete(w.mapped, index)
		w.typed = typedFields{}
	case forbidden:
		w.ensured[index] = time.Now().Add(time.Hour)
	}
	return nil
}

// ensureMappings asks about each index once, and again for each new time field.
func (w *writer) ensureMappings(ctx context.Context, index string, times []string) error {
	seen, known := w.mapped[index]
	unseen := slices.DeleteFunc(slices.Clone(times), func(path string) bool { return slices.Contains(seen, path) })
	unseen = unseen[:min(len(unseen), mostFields-len(seen))]
	if known && len(unseen) == 0 {
		return nil
	}
	if err := w.server.completeMappings(ctx, index, unseen); err != nil {
		return err
	}
	w.mapped[index] = append(seen, unseen...)
	return nil
}

// addActions adds an action for each row of a block, whose first is the delivery's row number first.
func (w *writer) addActions(sequence uint64, number, first int, block *record.Block) {
	keyColumns, key := make([][]record.Value, len(w.layout.Key)), make([]record.Value, len(w.layout.Key))
	for i, field := range w.layout.Key {
		keyColumns[i] = block.Column(field, new([]record.Value))
	}
	fields, sections := w.server.storedNames(block.Fields), []record.Value(nil)
	if last := len(fields) - 1; w.index.isLayout && w.layout.Through != nil {
		fields, sections = fields[:last], block.Columns[last]
	}
	for row := range block.Len {
		a := action{block: number, row: row, withdraws: w.layout.Withdraws(block, row)}
		switch {
		case !w.index.isLayout:
			a.index = w.index.text
		case sections != nil:
			name, _ := sections[row].AsText()
			a.index = w.index.named(name)
		case block.Times != nil:
			a.index = w.index.at(block.Times[row], w.zone)
		}
		if a.index == "" {
			if !block.Removed {
				w.refuse(&a, errors.New("the index's layout needs a time, and a running total has none"))
			}
			continue
		}

		start := len(w.arena)
		switch {
		case w.layout.Naming == tables.ByFields:
			for i, column := range keyColumns {
				key[i] = column[row]
			}
			w.scratch = record.AppendKey(w.scratch[:0], w.zone, key...)
			if w.layout.IsNamesake(block, row) {
				w.scratch = append(w.scratch, tables.NamesakeMark...)
			}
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
			w.arena = w.appendSource(w.arena, fields, block.Columns, row)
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

func (w *writer) appendSource(dst []byte, fields []string, columns [][]record.Value, row int) []byte {
	marked := w.layout.NewestOnly
	w.document = w.document[:0]
	for i, name := range fields {
		if v := columns[i][row]; !v.IsMissing() && (!marked || name != jobField && name != instanceField) {
			w.document = append(w.document, record.Field{Name: name, Value: v})
		}
	}
	if marked {
		w.document = append(w.document,
			record.Field{Name: jobField, Value: record.Text(w.job)},
			record.Field{Name: instanceField, Value: record.Text(w.instance)})
	}
	document := record.Object(w.document)
	// Elasticsearch 2 refuses a name with a dot.
	if w.server.major == 2 {
		document = nested(document)
	}
	return document.AppendJSON(dst, w.zone)
}
