package sql

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// noFraction is how MySQL ends a whole number in the widest DECIMAL.
var noFraction = "." + strings.Repeat("0", 30)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFatal(t testing.TB, err error, text string) {
	t.Helper()
	if !spi.IsFatal(err) || !strings.Contains(err.Error(), text) {
		t.Fatalf("got %v, want a fatal error with %q", err, text)
	}
}

// totals is the stream of running totals in the field n.
func totals(by ...string) spi.Stream {
	return spi.Stream{Fields: append(slices.Clone(by), "n"), By: by, Identified: true, Named: true, Time: spi.NoTime, Integers: []string{"n"}}
}

// driver stands in for the engine, with a sink on the table t.
type driver struct {
	t        testing.TB
	step     string
	options  Options
	planner  spi.Planner
	env      spi.SinkEnv
	plan     spi.SinkPlan
	writer   spi.Writer
	sequence uint64
	// reasons are those of the last delivery's dead letters.
	reasons []string
}

func newDriver(t testing.TB, db *sqltest.Database, input spi.Stream, key ...string) *driver {
	d := &driver{
		t: t, step: db.Step(), options: Options{Access: sqldb.Access{DSN: db.DSN()}, Table: "t", Key: key},
		planner: spi.Planner{Job: "job", Zone: time.UTC, Input: input}, sequence: 100,
	}
	d.env = spi.SinkEnv{Log: slog.New(slog.DiscardHandler), Instance: "one", Step: "sink"}
	d.env.Refuse = func(_ context.Context, rows []spi.RefusedRow) error {
		d.reasons = nil
		for _, row := range rows {
			d.reasons = append(d.reasons, row.Reason.Error())
		}
		return nil
	}
	t.Cleanup(d.close)
	return d
}

func (d *driver) close() {
	if d.writer != nil {
		must(d.t, d.writer.Close())
		d.writer = nil
	}
}

func (d *driver) open() (err error) {
	if d.plan.Open == nil {
		d.plan, err = d.options.plan(&d.planner, map[string]*dialect{"mysql": mysqlDialect, "postgres": postgresDialect}[d.step])
		must(d.t, err)
	}
	if d.writer == nil {
		d.writer, err = d.plan.Open(d.t.Context(), &d.env)
	}
	return err
}

// deliver writes the next delivery, or the same one again after an error.
func (d *driver) deliver(blocks ...*record.Block) error {
	if err := d.open(); err != nil {
		return err
	}
	receipt, err := d.writer.Write(d.t.Context(), &spi.Delivery{Sequence: d.sequence, Blocks: blocks, EndsBatch: true})
	if err != nil {
		d.close()
		return err
	}
	d.env.Durable, d.sequence = receipt.Durable, d.sequence+1
	return nil
}

// write delivers JSON objects, and expects a dead letter for each that is followed by " => " and a part of its reason.
func (d *driver) write(rows ...string) {
	d.t.Helper()
	var want []string
	for i, row := range rows {
		if object, reason, refused := strings.Cut(row, " => "); refused {
			rows[i], want = object, append(want, reason)
		}
	}
	must(d.t, d.deliver(blocksOf(d.t, rows...)...))
	left := slices.Clone(d.reasons)
	for _, reason := range want {
		if i := slices.IndexFunc(left, func(got string) bool { return strings.Contains(got, reason) }); i >= 0 {
			left = slices.Delete(left, i, i+1)
		}
	}
	if len(left) > 0 || len(d.reasons) != len(want) {
		d.t.Fatalf("the dead letters are %q, want %q", d.reasons, want)
	}
}

// blocksOf makes a block of each JSON object. One that starts with - is a removal, and text that starts with @ a time.
func blocksOf(t testing.TB, rows ...string) (blocks []*record.Block) {
	for _, row := range rows {
		object, removed := strings.CutPrefix(row, "-")
		v, err := record.ParseJSON(object)
		must(t, err)
		block := &record.Block{Len: 1, Removed: removed}
		for _, field := range v.Fields() {
			if text, _ := field.Value.AsText(); strings.HasPrefix(text, "@") {
				at, err := time.Parse(time.RFC3339Nano, text[1:])
				must(t, err)
				field.Value = record.Time(at.UnixNano())
			}
			block.Fields, block.Columns = append(block.Fields, field.Name), append(block.Columns, []record.Value{field.Value})
		}
		blocks = append(blocks, block)
	}
	return blocks
}
