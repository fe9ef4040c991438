// Package teststeps has one step of each kind, written as another module would write them: against plugin and record
// alone. It is for tests.
package teststeps

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() {
	spi.Register[numbers]("test_numbers", "Counts from 1 up to the number in a file, in the field n.")
	spi.Register[remainder]("test_remainder", "Sets key to what is left of dividing n.")
	keyed.RegisterReducer[runningSum]("test_sum", "Keeps the sum of n for each key.")
	spi.Register[journal]("test_journal", "Writes each delivery to a file of its own.")
}

type numbers struct {
	Limit string `weir:"limit,main,required,path" doc:"A file that holds the last number, and may be replaced."`
}

func (n *numbers) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	reading, err := spi.ReadOptions{Format: "json"}.Plan(p)
	open := func(_ context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
		last, _ := binary.Varint(env.Positions["last"])
		return &numberReader{n.Limit, env.Mode, last}, nil
	}
	return spi.ReceiverPlan{Source: n.Limit, Reading: reading, Open: open}, err
}

type numberReader struct {
	limit string
	mode  spi.Mode
	last  int64
}

func (r *numberReader) Read(_ context.Context, chunk *spi.Chunk) error {
	text, readErr := os.ReadFile(r.limit)
	limit, err := strconv.ParseInt(string(text), 10, 64)
	switch {
	case readErr != nil || err != nil:
		return errors.Join(readErr, err)
	case r.last >= limit && r.mode == spi.Follow:
		return plugin.ErrCaughtUp
	case r.last >= limit:
		return io.EOF
	}
	chunk.Source, chunk.Line = r.limit, r.last+1
	// Small chunks keep several mappers busy with little input.
	for limit = min(limit, r.last+64); r.last < limit; r.last++ {
		chunk.Data = fmt.Appendf(chunk.Data, "{\"n\":%d}\n", r.last+1)
	}
	chunk.Positions = []spi.Position{{Split: "last", Value: binary.AppendVarint(nil, r.last)}}
	return nil
}

func (*numberReader) Wait(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(5 * time.Millisecond):
	}
}

func (*numberReader) Close() error { return nil }

type remainder struct {
	Divisor int `weir:"divisor,main,required" doc:"What n is divided by."`
}

func (r *remainder) PlanTransform(*spi.Planner) (spi.TransformPlan, error) {
	return spi.TransformPlan{New: func(context.Context, *spi.TransformEnv) (spi.Mapper, error) { return r, nil }}, nil
}

func (r *remainder) Map(in *record.Block, out spi.Output) error {
	keys := make([]record.Value, in.Len)
	for row, value := range in.Column("n", new([]record.Value)) {
		keys[row] = record.Int(integer(value) % int64(r.Divisor))
	}
	out.Emit(&record.Block{Len: in.Len, Fields: append(slices.Clone(in.Fields), "key"), Columns: append(slices.Clone(in.Columns), keys)}, nil)
	return nil
}

func integer(value record.Value) int64 {
	n, _ := value.AsInt()
	return n
}

type runningSum struct{}

var sumFields = []string{"key", "sum"}

func (s *runningSum) PlanReducer(*spi.Planner) (keyed.ReducerPlan, error) {
	return keyed.ReducerPlan{
		Output:   spi.Stream{Fields: sumFields, Time: spi.NoTime, Identified: true, By: []string{"key"}},
		Computes: "n by key", Clock: spi.NoTime,
		NewRouter: func(*keyed.ReducerEnv, int) keyed.Router { return s },
		NewOperator: func(_ *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
			return &sumOperator{state.Table(keyed.TableID{Name: "sums"}), out}
		},
	}, nil
}

func (*runningSum) Route(in *record.Block, out keyed.Shuffle) {
	for row := range in.Len {
		whole := in.Record(row)
		key := binary.AppendVarint(nil, integer(whole.Get("key")))
		out.Send(keyed.NewKey(string(key)), binary.AppendVarint(nil, integer(whole.Get("n"))))
	}
}

func (*runningSum) Flush(keyed.Shuffle) {}

type sumOperator struct {
	sums keyed.Table
	out  keyed.Emitter
}

func varint(data []byte) int64 {
	n, _ := binary.Varint(data)
	return n
}

func (o *sumOperator) Apply(_ int, messages []keyed.Message) {
	for _, m := range messages {
		sum, _ := o.sums.Get(m.Key)
		o.sums.Put(m.Key, binary.AppendVarint(nil, varint(sum)+varint(m.Payload)))
		o.sums.Mark(m.Key)
	}
}

func (o *sumOperator) Advance(keyed.Progress) {
	o.sums.Marked()(o.emit)
	o.sums.Unmark()
}

func (o *sumOperator) Rows(bool) { o.sums.All()(o.emit) }

func (o *sumOperator) emit(key keyed.Key, sum []byte) bool {
	var block record.Block
	block.Reset(sumFields)
	block.Append(record.Int(varint([]byte(key.Text))), record.Int(varint(sum)))
	block.IDs = []string{string([]byte{key.Group()}) + key.Text}
	o.out.Emit(&block)
	return true
}

func (*sumOperator) Floor() int64 { return math.MinInt64 }

type journal struct {
	Path string `weir:"path,main,required,path" doc:"The folder."`
}

func (j *journal) PlanSink(*spi.Planner) (spi.SinkPlan, error) {
	open := func(context.Context, *spi.SinkEnv) (spi.Writer, error) { return j, os.MkdirAll(j.Path, 0o700) }
	return spi.SinkPlan{Destination: j.Path, Promise: spi.ExactlyOnce, Open: open}, nil
}

// Write is exact only if a sequence that comes again has the same rows, so it checks that. It does not sync, since
// tests kill the process and not the machine.
func (j *journal) Write(_ context.Context, d *spi.Delivery) (spi.Receipt, error) {
	var rows []byte
	for _, block := range d.Blocks {
		for row := range block.Len {
			rows = append(block.Record(row).AppendJSON(rows, time.UTC), '\n')
		}
	}
	done, name := spi.Receipt{Durable: d.Sequence}, filepath.Join(j.Path, fmt.Sprintf("%020d", d.Sequence))
	if len(rows) == 0 {
		return done, nil
	}
	if earlier, err := os.ReadFile(name); err == nil && !bytes.Equal(earlier, rows) {
		return spi.Receipt{}, plugin.Fatal(fmt.Errorf("delivery %d came again with other rows", d.Sequence))
	}
	hidden := filepath.Join(j.Path, ".next")
	if err := os.WriteFile(hidden, rows, 0o600); err != nil {
		return spi.Receipt{}, err
	}
	return done, os.Rename(hidden, name)
}

func (*journal) Close() error { return nil }
