package weir

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/typed"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/spi"
)

// ForEach is a sink that gives each committed row to write, in order and from one goroutine. A row that does not fit T,
// or at which write panics or returns [plugin.BadRecord], is a dead letter. [spi.Fatal] fails the job. After any other
// error the job waits and gives that row again, with some before it. After a crash the last batch may come again.
//
// A row that replaces another, such as a running total, comes like any row. To learn that one is withdrawn, as after
// `top`, use [ForEachBatch].
func ForEach[T any](write func(ctx context.Context, row T) error) Step {
	return Step{Name: "for_each", Options: &sink[T]{each: write}}
}

// ToChannel is a [ForEach] that sends each row on a channel, which it never closes.
func ToChannel[T any](rows chan<- T) Step {
	if rows == nil {
		return ForEach[T](nil)
	}
	return ForEach(func(ctx context.Context, row T) error {
		select {
		case rows <- row:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// Batch is committed output: that of one batch, or about a megabyte of it.
type Batch[T any] struct {
	// Sequence grows with each Batch, and one that comes again has the same rows. To write exactly once, store it in the
	// same transaction as the rows, and skip a Batch whose Sequence is not above the stored one.
	Sequence uint64
	// Time is the end of the batch.
	Time time.Time
	// Removed has the IDs of the rows that are withdrawn. They go before Rows.
	Removed []string
	Rows    []T
	// IDs has bytes that identify each row, which replaces the earlier one with that ID. A plain record's is empty.
	IDs []string
}

// ForEachBatch is a sink that gives committed output to write, in order and from one goroutine. After an error or a
// panic the job waits and gives the same Batch again, unless the error is from [spi.Fatal].
func ForEachBatch[T any](write func(ctx context.Context, batch Batch[T]) error) Step {
	return Step{Name: "for_each_batch", Options: &sink[T]{batch: write}}
}

// sink has one of its functions.
type sink[T any] struct {
	each  func(context.Context, T) error
	batch func(context.Context, Batch[T]) error
}

// PlanSink implements [spi.Sink].
func (s *sink[T]) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	codec, err := typed.ForRecords[T](true)
	err = ownProblems(needFunction(s.each == nil && s.batch == nil), err)
	return spi.SinkPlan{
		Destination: "a Go function", Promise: spi.AtLeastOnce, IgnoresIDs: s.batch == nil, Required: codec.Reads().Required,
		Open: func(_ context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			warn := sync.OnceFunc(func() { env.Log.Warn("a row is withdrawn, which ForEach cannot pass on; ForEachBatch does") })
			return &sinkWriter[T]{sink: s, reader: codec.NewReader(p.Zone), zone: p.Zone, warn: warn}, nil
		},
	}, err
}

type sinkWriter[T any] struct {
	*sink[T]
	reader *typed.Reader[T]
	zone   *time.Location
	row    T
	warn   func()
}

// Write implements [spi.Writer].
func (w *sinkWriter[T]) Write(ctx context.Context, d *spi.Delivery) (receipt spi.Receipt, err error) {
	defer catch(&err)
	batch := Batch[T]{Sequence: d.Sequence, Time: time.Unix(0, d.Time).In(w.zone)}
	for i, block := range d.Blocks {
		w.reader.Start(block)
		for row := range block.Len {
			var id string
			if block.IDs != nil {
				id = strings.Clone(block.IDs[row])
			}
			if block.Removed {
				batch.Removed = append(batch.Removed, id)
				continue
			}
			switch refusal, err := w.take(ctx, row); {
			case err != nil:
				return receipt, err
			case refusal != nil:
				receipt.Refused = append(receipt.Refused, spi.RefusedRow{Block: i, Row: row, Reason: refusal})
			case w.batch != nil:
				batch.Rows, batch.IDs = append(batch.Rows, w.row), append(batch.IDs, id)
			}
		}
	}
	if w.batch != nil && len(batch.Rows)+len(batch.Removed) > 0 {
		err = w.batch(ctx, batch)
	}
	if w.batch == nil && len(batch.Removed) > 0 {
		w.warn()
	}
	receipt.Durable = d.Sequence
	return receipt, err
}

func (w *sinkWriter[T]) take(ctx context.Context, row int) (refusal, err error) {
	defer catch(&refusal)
	if refusal = w.reader.Read(row, &w.row); refusal == nil && w.each != nil {
		err = w.each(ctx, w.row)
	}
	if plugin.IsBadRecord(err) {
		return err, nil
	}
	return refusal, err
}

// Close implements [spi.Writer].
func (*sinkWriter[T]) Close() error { return nil }
