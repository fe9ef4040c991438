package receivers

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() {
	spi.Register[jsonLines]("json_lines", "Gives each row to the test, once.")
}

// Output collects what the sink `json_lines` writes, over all the runs of a job. It is to be their Stdout.
type Output struct {
	mu       sync.Mutex
	sequence string
	rows     []string
}

// Write takes one delivery: a line with its sequence, and a line for each row. It ignores one that it has had.
func (o *Output) Write(delivery []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := strings.Split(string(delivery), "\n")
	if sequence := lines[0]; sequence > o.sequence {
		o.sequence, o.rows = strings.Clone(sequence), append(o.rows, lines[1:]...)
	}
	return len(delivery), nil
}

// Rows returns the rows so far, in JSON.
func (o *Output) Rows() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clip(o.rows)
}

type jsonLines struct{ env *spi.SinkEnv }

func (*jsonLines) PlanSink(*spi.Planner) (spi.SinkPlan, error) {
	open := func(_ context.Context, env *spi.SinkEnv) (spi.Writer, error) { return &jsonLines{env}, nil }
	return spi.SinkPlan{Destination: "the test", Promise: spi.ExactlyOnce, Open: open}, nil
}

func (w *jsonLines) Write(_ context.Context, d *spi.Delivery) (spi.Receipt, error) {
	// Sequences start at the clock's microseconds, so they have equal lengths and compare as text.
	out := record.Int(int64(d.Sequence)).AppendText(nil, time.UTC)
	for _, block := range d.Blocks {
		for row := range block.Len {
			out = block.Record(row).AppendJSON(append(out, '\n'), time.UTC)
		}
	}
	_, err := w.env.Stdout.Write(out)
	return spi.Receipt{Durable: d.Sequence}, err
}

func (*jsonLines) Close() error { return nil }
