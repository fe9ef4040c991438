package hive

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/hivetest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantRows(t testing.TB, got []string, want ...string) {
	t.Helper()
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func wantFatal(t testing.TB, err error, words string) {
	t.Helper()
	if !spi.IsFatal(err) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want a fatal error with %q", err, words)
	}
}

// fixture is a table of its own on the server, and the engine's side of a sink that writes to it.
type fixture struct {
	t testing.TB
	// run runs a statement, and returns a line for each row. readAll is the statement that reads the table.
	run     func(statement string) []string
	readAll string
	sink    Hive
	planner spi.Planner

	env      spi.SinkEnv
	sequence uint64
	refused  []string
}

// onEachHive runs a test against each version of Hive.
func onEachHive(t *testing.T, test func(t *testing.T, f *fixture)) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) { test(t, onHive(t, server)) })
}

func onHive(t testing.TB, server *hivetest.Server) *fixture {
	return newFixture(t, server.DSN, "SELECT * FROM @", func(statement string) []string { return server.Run(t, statement) })
}

func newFixture(t testing.TB, dsn, readAll string, run func(statement string) []string) *fixture {
	f := &fixture{
		t: t, run: run, readAll: readAll, planner: spi.Planner{Batch: time.Second},
		sink: Hive{Options: hive.Options{DSN: dsn}, Table: testserver.Name(), Roll: new(time.Hour)},
		env:  spi.SinkEnv{Instance: "one", Log: slog.New(slog.DiscardHandler)},
	}
	t.Cleanup(func() { f.exec("DROP TABLE IF EXISTS @") })
	f.env.Commit = func(_ context.Context, sequence uint64, note []byte) error {
		f.env.Durable, f.env.Note = sequence, note
		return nil
	}
	f.env.Refuse = func(_ context.Context, rows []spi.RefusedRow) error {
		for _, row := range rows {
			f.refused = append(f.refused, fmt.Sprint(row.Block, " ", row.Reason))
		}
		return nil
	}
	return f
}

// exec runs a statement in which @ is the table.
func (f *fixture) exec(statement string) []string {
	f.t.Helper()
	return f.run(strings.ReplaceAll(statement, "@", f.sink.Table))
}

func (f *fixture) want(rows ...string) {
	f.t.Helper()
	wantRows(f.t, f.exec(f.readAll), rows...)
}

// proxy puts a proxy between the sink and the server.
func (f *fixture) proxy() *testserver.Proxy {
	u, err := url.Parse(f.sink.DSN)
	must(f.t, err)
	proxy := testserver.NewProxy(f.t, u.Host)
	u.Host = proxy.Address()
	f.sink.DSN = u.String()
	return proxy
}

func (f *fixture) plan() spi.SinkPlan {
	f.t.Helper()
	plan, err := f.sink.PlanSink(&f.planner)
	must(f.t, err)
	return plan
}

// reset makes the sink a new instance.
func (f *fixture) reset() {
	f.env.Instance += "more"
	f.env.Durable = 0
	f.env.Note = nil
}

func (f *fixture) tryOpen() (spi.Writer, error) {
	env := f.env
	w, err := f.plan().Open(f.t.Context(), &env)
	if err == nil {
		f.t.Cleanup(func() { _ = w.Close() })
	}
	return w, err
}

func (f *fixture) open() spi.Writer {
	f.t.Helper()
	w, err := f.tryOpen()
	must(f.t, err)
	return w
}

// write delivers a batch with a block for each row of JSON.
func (f *fixture) write(w spi.Writer, rows ...string) {
	f.t.Helper()
	_, err := w.Write(f.t.Context(), f.delivery(rows...))
	must(f.t, err)
}

func (f *fixture) delivery(rows ...string) *spi.Delivery {
	f.t.Helper()
	f.sequence++
	d := &spi.Delivery{Sequence: f.sequence, EndsBatch: true}
	for _, row := range rows {
		object, err := record.ParseJSON(row)
		must(f.t, err)
		block := &record.Block{Len: 1}
		for _, field := range object.Fields() {
			block.Fields, block.Columns = append(block.Fields, field.Name), append(block.Columns, []record.Value{field.Value})
		}
		d.Blocks = append(d.Blocks, block)
	}
	return d
}

func (f *fixture) flush(w spi.Writer) error {
	_, err := w.Write(f.t.Context(), &spi.Delivery{Sequence: f.sequence, Flush: true})
	return err
}

// load writes rows with a writer of their own.
func (f *fixture) load(rows ...string) {
	f.t.Helper()
	w := f.open()
	f.write(w, rows...)
	must(f.t, f.flush(w))
}
