package sinktest

import (
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Planner returns the planner of a job named "job", in UTC, with batches of a second.
func Planner() *spi.Planner {
	return &spi.Planner{Job: "job", Zone: time.UTC, Batch: time.Second, Registry: spi.Default}
}

// Blocks makes a block of each JSON object.
func Blocks(objects ...string) []*record.Block {
	var blocks []*record.Block
	for _, object := range objects {
		v, err := record.ParseJSON(object)
		if err != nil {
			panic(err)
		}
		block := &record.Block{Len: 1}
		for _, field := range v.Fields() {
			block.Fields = append(block.Fields, field.Name)
			block.Columns = append(block.Columns, []record.Value{field.Value})
		}
		blocks = append(blocks, block)
	}
	return blocks
}

// TryOpen plans a sink, which must succeed, and opens its writer.
func TryOpen(t testing.TB, sink spi.Sink, env *spi.SinkEnv) (spi.Writer, error) {
	t.Helper()
	plan, err := sink.PlanSink(Planner())
	if err != nil {
		t.Fatal(err)
	}
	return plan.Open(t.Context(), env)
}

// Open is TryOpen for a writer that must open. The writer is closed when the test ends.
func Open(t testing.TB, sink spi.Sink, env *spi.SinkEnv) spi.Writer {
	t.Helper()
	w, err := TryOpen(t, sink, env)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = w.Close() })
	return w
}

// Deliver writes a delivery, and wants the receipt to say that rows are durable up to wantDurable.
func Deliver(t testing.TB, w spi.Writer, d spi.Delivery, wantDurable uint64) {
	t.Helper()
	receipt, err := w.Write(t.Context(), &d)
	if err != nil || receipt.Durable != wantDurable {
		t.Fatalf("delivery %d: durable up to %d, error %v; want %d", d.Sequence, receipt.Durable, err, wantDurable)
	}
}
