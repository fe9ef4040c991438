package hbase

import (
	"context"
	"encoding/base64"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/rowkey"
)

const (
	longestKey = math.MaxInt16
	// cellOverhead is what HBase adds to a cell's key, column and value: lengths, a timestamp and a type.
	cellOverhead = 24
	// requestBytes and requestRows keep a request well below the 5,000 rows at which a region server complains.
	requestBytes = 2 << 20
	requestRows  = 2000
	mostFields   = 256
	// mostLanes is how many of a delivery's requests are under way at once.
	mostLanes = 4
)

// put writes one row.
type put struct {
	key string
	// model is the row as it stands in a request.
	model []byte
	// partial says that an earlier version of the row may have cells which this one does not overwrite.
	partial bool
	// withdraws says that the row is erased if this version is refused.
	withdraws  bool
	block, row int
}

type writer struct {
	settings
	gateway *gateway
	env     *spi.SinkEnv
	keys    rowkey.Speller
	note    note
	// fields is the note's Fields as a set.
	fields  map[string]bool
	durable uint64

	// ttl is the family's, or 0.
	ttl time.Duration
	// looked is the end of the batch before whose rows the sink last looked for a loss.
	looked int64
	// searched says that the table has been scanned for witnesses, and blind that the user may not read it.
	searched, blind bool

	// These belong to one delivery. Keys and puts refer to the bytes in arena, which is only appended to.
	arena   []byte
	puts    []put
	written []string
	erased  []string
	refused []spi.RefusedRow
	text    []byte
}

func newWriter(planned settings, g *gateway, env *spi.SinkEnv) *writer {
	return &writer{
		settings: planned, gateway: g, env: env, durable: env.Durable, fields: map[string]bool{},
		keys: rowkey.Speller{Layout: planned.layout, Zone: planned.zone, Instance: env.Instance, NeverEmpty: true},
	}
}

func (w *writer) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	w.refused = nil
	err := w.lookBefore(ctx, d)
	if err == nil && len(d.Blocks) > 0 {
		err = w.write(ctx, d)
	}
	if err != nil {
		return spi.Receipt{}, w.orGone(ctx, err)
	}
	return spi.Receipt{Durable: d.Sequence, Refused: w.refused}, nil
}

// write puts first and then deletes just below the puts' timestamp, so a reader never finds a replaced row absent.
func (w *writer) write(ctx context.Context, d *spi.Delivery) error {
	stamp, moved := w.note.stampFor(d)
	known := len(w.fields)
	for _, block := range d.Blocks {
		if !block.Removed {
			w.learn(block.Fields...)
		}
	}
	w.arena, w.puts, w.written, w.erased = w.arena[:0], w.puts[:0], w.written[:0], w.erased[:0]
	for n := range d.Blocks {
		w.addRows(d, n, stamp)
	}
	if moved || len(w.fields) > known {
		if err := w.save(ctx); err != nil {
			return err
		}
	}
	for puts := w.puts; len(puts) > 0; {
		var shadowed []put
		if w.layout.Repeats {
			puts, shadowed = lastOfEachKey(puts)
		}
		failed := map[string]bool{}
		if err := w.putAll(ctx, puts, failed); err != nil {
			return err
		}
		// Where a key's last row was refused, the one before it stands.
		puts = slices.DeleteFunc(shadowed, func(p put) bool { return !failed[p.key] })
	}
	if err := w.dismissErased(ctx); err != nil {
		return err
	}
	if err := w.eraseAll(ctx, w.erased, stamp-1); err != nil {
		return err
	}
	if err := w.enlist(ctx, d.Sequence, stamp); err != nil {
		return err
	}
	w.durable = max(w.durable, d.Sequence)
	return nil
}

func (w *writer) Close() error {
	w.gateway.client.CloseIdleConnections()
	return nil
}

// learn adds to the note's fields.
func (w *writer) learn(fields ...string) {
	for _, field := range fields {
		if w.layout.Naming != tables.Inserted && !w.fields[field] && len(w.fields) < mostFields {
			field = strings.Clone(field)
			w.fields[field], w.note.Fields = true, append(w.note.Fields, field)
		}
	}
}

func (w *writer) addRows(d *spi.Delivery, n int, stamp int64) {
	block := d.Blocks[n]
	w.keys.Turn(d, n)
	heads := make([][]byte, len(block.Fields))
	for i, field := range block.Fields {
		heads[i] = w.cellHead(field, stamp)
	}
	var mark []byte
	if w.layout.NewestOnly {
		mark = appendCell(nil, w.cellHead(jobColumn, stamp), []byte(w.owner()))
	}
	for row := range block.Len {
		start := len(w.arena)
		w.arena = w.keys.Append(w.arena, row)
		p := put{key: record.View(w.arena[start:]), block: n, row: row}
		switch {
		case len(p.key) > longestKey && block.Removed: // it was never written
		case len(p.key) > longestKey:
			w.refuse(p, fmt.Errorf("the row key has %d bytes, and HBase takes at most %d", len(p.key), longestKey))
		case block.Removed:
			w.erased = append(w.erased, p.key)
		default:
			p.withdraws = w.layout.Withdraws(block, row)
			w.addPut(p, block, heads, mark, stamp)
		}
	}
}

func (w *writer) addPut(p put, block *record.Block, heads [][]byte, mark []byte, stamp int64) {
	start, cells := len(w.arena), 0
	w.text = append(w.text[:0], p.key...)
	model := append(base64.StdEncoding.AppendEncode(append(w.arena, `{"key":"`...), w.text), `","Cell":[`...)
	for i, column := range block.Columns {
		if column[p.row].IsNull() {
			continue
		}
		w.text = column[p.row].AppendText(w.text[:0], w.zone)
		if size := cellOverhead + len(p.key) + len(w.family) + len(block.Fields[i]) + len(w.text); size > w.maxCell {
			w.refuse(p, fmt.Errorf("field %.200q makes a cell of %d bytes, and `max_cell` is %d", block.Fields[i], size, w.maxCell))
			return
		}
		model, cells = appendCell(model, heads[i], w.text), cells+1
	}
	if model = append(model, mark...); cells == 0 && mark == nil {
		model = appendCell(model, w.cellHead("", stamp), nil) // a row exists only through its cells
		w.learn("")
	}
	w.arena = append(model[:len(model)-1], "]}"...)
	p.model, p.partial = w.arena[start:], cells < len(w.fields) || len(w.fields) == mostFields
	w.puts = append(w.puts, p)
}

// cellHead returns a cell's JSON up to its value.
func (w *writer) cellHead(field string, stamp int64) []byte {
	head := base64.StdEncoding.AppendEncode([]byte(`{"column":"`), []byte(w.family+":"+field))
	return append(strconv.AppendInt(append(head, `","timestamp":`...), stamp, 10), `,"$":"`...)
}

func appendCell(dst, head, value []byte) []byte {
	return append(base64.StdEncoding.AppendEncode(append(dst, head...), value), `"},`...)
}

func (w *writer) refuse(p put, reason error) {
	w.refused = append(w.refused, spi.RefusedRow{Block: p.block, Row: p.row, Reason: reason})
	if p.withdraws {
		w.erased = append(w.erased, p.key)
	}
}

// lastOfEachKey parts puts, of which HBase would merge those that have one key and timestamp.
func lastOfEachKey(puts []put) (last, shadowed []put) {
	places := make(map[string]int, len(puts))
	for i, p := range puts {
		places[p.key] = i
	}
	last = puts[:0]
	for i, p := range puts {
		if places[p.key] == i {
			last = append(last, p)
		} else {
			shadowed = append(shadowed, p)
		}
	}
	return last, shadowed
}

// putAll adds the keys of the rows that are refused to failed. No two puts have the same key, so their order is free.
func (w *writer) putAll(ctx context.Context, puts []put, failed map[string]bool) error {
	requests := requestsOf(puts)
	answers := make([]error, len(requests))
	lanes, running := errgroup.WithContext(ctx)
	lanes.SetLimit(mostLanes)
	for i, request := range requests {
		lanes.Go(func() error {
			answers[i] = w.putTogether(running, request)
			if isTooLarge(answers[i]) {
				return nil
			}
			return answers[i]
		})
	}
	if err := lanes.Wait(); err != nil {
		return err
	}
	for i, request := range requests {
		if err := w.settle(ctx, request, answers[i], failed); err != nil {
			return err
		}
	}
	return nil
}

func requestsOf(puts []put) (requests [][]put) {
	for len(puts) > 0 {
		n, size := 0, 0
		for ; n < min(len(puts), requestRows) && size < requestBytes; n++ {
			size += len(puts[n].model)
		}
		requests = append(requests, puts[:n])
		puts = puts[n:]
	}
	return requests
}

func (w *writer) putTogether(ctx context.Context, puts []put) error {
	// The body is never reused: after an early answer, the transport may still be reading it.
	body := append(make([]byte, 0, 128*len(puts)), `{"Row":[`...)
	for _, p := range puts {
		body = append(append(body, p.model...), ',')
	}
	return w.gateway.put(ctx, append(body[:len(body)-1], "]}"...))
}

// settle takes the answer to a request. It halves one that is too large, since the answer does not say which row is to
// blame.
func (w *writer) settle(ctx context.Context, puts []put, err error, failed map[string]bool) error {
	switch {
	case err == nil:
		for _, p := range puts {
			w.written = append(w.written, p.key)
			if p.partial {
				w.erased = append(w.erased, p.key)
			}
		}
		return nil
	case !isTooLarge(err):
		return err
	case len(puts) == 1:
		w.refuse(puts[0], err)
		failed[puts[0].key] = true
		return nil
	}
	for _, half := range [][]put{puts[:len(puts)/2], puts[len(puts)/2:]} {
		if err := w.settle(ctx, half, w.putTogether(ctx, half), failed); err != nil {
			return err
		}
	}
	return nil
}

// isTooLarge knows the words of a proxy, of the gateway's own client and of a region server. The status alone does not
// tell: the gateway answers 400 to any unchecked exception, whether or not a row is to blame.
func isTooLarge(err error) bool {
	return statusOf(err) == http.StatusRequestEntityTooLarge || says(err, "KeyValue size too large") || says(err, "exceeds limit of")
}

func (w *writer) eraseAll(ctx context.Context, keys []string, upTo int64) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(parallelCalls)
	for _, key := range keys {
		calls.Go(func() error { return w.gateway.erase(ctx, key, w.family, upTo) })
	}
	return calls.Wait()
}
