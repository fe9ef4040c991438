package http

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// blanketPause spaces the attempts at a service that refuses everything, each of which takes many requests.
const blanketPause = 10 * time.Second

// span is the rows [from, to) of a delivery, counted through all its blocks. Spans depend only on the rows and on the
// service's answers, so a repeat has the same ones, and with them the same idempotency keys.
type span struct{ from, to int }

// progress outlives a writer, so that a failed request does not make those before it come again. A service that takes
// only so many requests at a time would otherwise never get to the end of a delivery.
type progress struct {
	mu       sync.Mutex
	instance string
	sequence uint64
	// pending has what is left to send, the next at its end.
	pending []span
	refused map[int]spi.RefusedRow
	// suspects are the rows that the service has refused since it last accepted any, and earlier counts those of
	// earlier deliveries.
	suspects  []int
	earlier   int
	notBefore time.Time
}

// writer tells a bad row from a bad address or key, which a service may answer alike, by whether it accepts anything
// else. Until it has, refused rows are not called durable, and so do not become dead letters.
type writer struct {
	*Sink
	*progress
	writing *spi.Writing
	service *service
	env     *spi.SinkEnv
	// proven says that the service has accepted a request like ours. The note is their fingerprint.
	proven bool
	// doubt is the refusal that keeps durable where it is.
	doubt   error
	durable uint64

	// starts has the number of each block's first row, and at its end the number of rows.
	starts []int
	part   record.Block
	// bodySize is that of the last body.
	bodySize int
}

func newWriter(s *Sink, writing *spi.Writing, service *service, work *progress, env *spi.SinkEnv) *writer {
	return &writer{
		Sink: s, progress: work, writing: writing, service: service, env: env, durable: env.Durable,
		proven: bytes.Equal(env.Note, service.fingerprint(env.Instance)),
	}
}

func (w *writer) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var receipt spi.Receipt
	if len(d.Blocks) > 0 {
		w.begin(d)
		for len(w.pending) > 0 {
			if err := w.sendNext(ctx, d); err != nil {
				return receipt, err
			}
		}
		for _, row := range slices.Sorted(maps.Keys(w.refused)) {
			receipt.Refused = append(receipt.Refused, w.refused[row])
		}
		if !w.proven && len(w.suspects) > 0 {
			w.doubt = w.refused[w.suspects[0]].Reason
		}
	}
	if w.doubt == nil {
		w.durable = d.Sequence
	} else if d.Flush {
		return receipt, neverAccepted(w.doubt)
	}
	receipt.Durable = w.durable
	return receipt, nil
}

func neverAccepted(cause error) error {
	return spi.Fatal(fmt.Errorf("%w; it has accepted no request so far, so check url, method, format and credentials; the rows are kept", cause))
}

func (w *writer) Close() error {
	w.service.connections.CloseIdleConnections()
	return nil
}

// begin cuts a delivery into spans, unless it is the one that was last worked on.
func (w *writer) begin(d *spi.Delivery) {
	w.starts = append(w.starts[:0], 0)
	rows := 0
	for _, block := range d.Blocks {
		rows += block.Len
		w.starts = append(w.starts, rows)
	}
	if w.instance == w.env.Instance && w.sequence == d.Sequence {
		return
	}
	if w.earlier += len(w.suspects); d.Sequence < w.sequence {
		w.earlier = 0 // they are about to be counted again
	}
	w.instance, w.sequence = w.env.Instance, d.Sequence
	w.pending, w.suspects, w.refused = nil, nil, map[int]spi.RefusedRow{}
	for from := 0; from < rows; from += w.MaxRows {
		w.pending = append(w.pending, span{from, min(rows, from+w.MaxRows)})
	}
	slices.Reverse(w.pending)
}

// sendNext settles or splits the next span. After an error, that is still pending.
func (w *writer) sendNext(ctx context.Context, d *spi.Delivery) error {
	rest, next := w.pending[:len(w.pending)-1], w.pending[len(w.pending)-1]
	middle := (next.from + next.to) / 2
	several, halves := middle > next.from, []span{{middle, next.to}, {next.from, middle}}
	body, rows := w.encode(d.Blocks, next)
	switch {
	case rows == 0:
		w.pending = rest
		return nil
	case several && len(body) > int(w.MaxBody):
		w.pending = append(rest, halves...)
		return nil
	}
	err := w.send(ctx, fmt.Sprintf("%s-%d-%d-%d", w.instance, d.Sequence, next.from, next.to), body)
	answer, answered := errors.AsType[*refusal](err)
	switch {
	case err == nil:
		w.pending = rest
		return w.noteAccepted(ctx)
	case !answered:
		return err
	case answer.blamesRows() && several:
		w.pending = append(rest, halves...)
		return nil
	case answer.blamesRows():
		w.pending = rest
		return w.suspect(next.from, answer)
	case !answer.isPassing() && !w.proven:
		return neverAccepted(answer)
	}
	w.notBefore = time.Now().Add(answer.pause)
	return err
}

func (w *writer) send(ctx context.Context, key string, body []byte) error {
	if pause := time.Until(w.notBefore); pause > 0 && !wait.For(ctx, pause) {
		return ctx.Err()
	}
	return w.service.send(ctx, key, body)
}

func (w *writer) noteAccepted(ctx context.Context) error {
	w.suspects, w.earlier, w.doubt = w.suspects[:0], 0, nil
	if w.proven {
		return nil
	}
	w.proven = true
	return w.env.Commit(ctx, w.durable, w.service.fingerprint(w.env.Instance))
}

// suspect refuses a row, unless so many have been in a row that the service must be at fault.
func (w *writer) suspect(row int, reason error) error {
	w.refuse(row, reason)
	if w.suspects = append(w.suspects, row); w.earlier+len(w.suspects) <= w.MaxRefused {
		return nil
	}
	for _, row := range slices.Backward(w.suspects) {
		delete(w.refused, row)
		w.pending = append(w.pending, span{row, row + 1})
	}
	w.suspects, w.notBefore = nil, time.Now().Add(blanketPause)
	err := fmt.Errorf("over %d rows in a row are refused, and if they are really bad, max_refused must be raised: %w", w.MaxRefused, reason)
	if !w.proven {
		return neverAccepted(err)
	}
	return err
}

func (w *writer) refuse(row int, reason error) {
	after, _ := slices.BinarySearch(w.starts, row+1)
	w.refused[row] = spi.RefusedRow{Block: after - 1, Row: row - w.starts[after-1], Reason: reason}
}

// encode returns the body for a span, and how many rows the format could put in it. Its memory is new, since after an
// early answer the HTTP client may go on reading it.
func (w *writer) encode(blocks []*record.Block, s span) (body []byte, rows int) {
	body, rows = make([]byte, 0, w.bodySize+w.bodySize/8), s.to-s.from
	if w.Array {
		body = append(body, '[')
	}
	encoder := w.writing.NewEncoder()
	after, _ := slices.BinarySearch(w.starts, s.from+1)
	for i := after - 1; w.starts[i] < s.to; i++ {
		from, to := max(s.from, w.starts[i]), min(s.to, w.starts[i+1])
		body = encoder.Append(body, w.cut(blocks[i], from-w.starts[i], to-w.starts[i]), func(row int, reason error) {
			w.refuse(from+row, reason)
			rows--
		})
	}
	if w.bodySize = len(body); w.Array {
		// JSON has line breaks only at the ends of its rows.
		for i, c := range body {
			if c == '\n' {
				body[i] = ','
			}
		}
		body[len(body)-1] = ']'
	}
	return body, rows
}

// cut returns some rows of a block, without copying them.
func (w *writer) cut(block *record.Block, from, to int) *record.Block {
	w.part = record.Block{Len: to - from, Fields: block.Fields, Columns: w.part.Columns[:0], Removed: block.Removed}
	for _, column := range block.Columns {
		w.part.Columns = append(w.part.Columns, column[from:to])
	}
	return &w.part
}
