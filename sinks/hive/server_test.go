package hive

import (
	"context"
	"fmt"
	"log/slog"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/testserver"
	"github.com/weir/weir/plugin"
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
	if !plugin.IsFatal(err) || !strings.Contains(err.Error(), words) {
		t.Fatalf("got %v, want a fatal error with %q", err, words)
	}
}

// fixture is a table of its own on the server, and the engine's side of a sink that writes to it.
type fixture struct {
	t       testing.TB
	session *hive.Session
	sink    Hive
	input   plugin.Stream

	env      plugin.SinkEnv
	sequence uint64
	refused  []string
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, sink: Hive{Table: testserver.Name(), Roll: new(time.Hour)}, env: plugin.SinkEnv{Instance: "one"}}
	f.env.Log = slog.New(slog.DiscardHandler)
	f.sink.DSN = testserver.Address(t, "WEIR_TEST_HIVE")
	server, err := f.sink.Plan()
	must(t, err)
	f.session, err = server.Connect(t.Context())
	must(t, err)
	t.Cleanup(func() {
		f.exec("DROP TABLE IF EXISTS @")
		f.session.Close()
	})
	f.env.Commit = func(_ context.Context, sequence uint64, note []byte) error {
		f.env.Durable, f.env.Note = sequence, note
		return nil
	}
	f.env.Refuse = func(_ context.Context, rows []plugin.RefusedRow) error {
		for _, row := range rows {
			f.refused = append(f.refused, fmt.Sprint(row.Block, " ", row.Reason))
		}
		return nil
	}
	return f
}

// exec runs a statement in which @ is the table.
func (f *fixture) exec(statement string) {
	f.t.Helper()
	must(f.t, f.session.Exec(context.Background(), strings.ReplaceAll(statement, "@", f.sink.Table)))
}

const asJSON = "SELECT to_json(struct(*)) FROM "

// rows returns the table as JSON, which leaves out nulls.
func (f *fixture) rows() ([]string, error) {
	if err := f.session.Exec(context.Background(), "REFRESH TABLE "+f.sink.Table); err != nil {
		if missingTable.MatchString(err.Error()) {
			return nil, nil
		}
		return nil, err
	}
	rows, err := f.session.Texts(context.Background(), asJSON+f.sink.Table)
	return slices.Concat(rows...), err
}

func (f *fixture) want(rows ...string) {
	f.t.Helper()
	got, err := f.rows()
	must(f.t, err)
	wantRows(f.t, got, rows...)
}

// beeline is rows, through Hive's own client.
func (f *fixture) beeline() (rows []string) {
	u, err := url.Parse(f.sink.DSN)
	must(f.t, err)
	password, _ := u.User.Password()
	out, err := exec.Command("java", "-XX:TieredStopAtLevel=1", "-Dfile.encoding=UTF-8", "-Duser.home="+f.t.TempDir(),
		"-cp", filepath.Join(testserver.Address(f.t, "WEIR_TEST_SPARK_HOME"), "jars", "*"), "org.apache.hive.beeline.BeeLine",
		"-u", "jdbc:hive2://"+u.Host+u.Path, "-n", u.User.Username(), "-p", password,
		"--silent=true", "--showHeader=false", "--outputformat=tsv2", "-e", asJSON+f.sink.Table).CombinedOutput()
	if err != nil {
		f.t.Fatal(err, string(out))
	}
	return regexp.MustCompile(`\{".*`).FindAllString(string(out), -1) // a prompt may come first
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

func (f *fixture) tryOpen() (plugin.Writer, error) {
	plan, err := f.sink.PlanSink(&plugin.Planner{Input: f.input, Batch: time.Second})
	must(f.t, err)
	env := f.env
	w, err := plan.Open(f.t.Context(), &env)
	if err == nil {
		f.t.Cleanup(func() { _ = w.Close() })
	}
	return w, err
}

func (f *fixture) open() plugin.Writer {
	f.t.Helper()
	w, err := f.tryOpen()
	must(f.t, err)
	return w
}

// write delivers a batch with a block for each row of JSON.
func (f *fixture) write(w plugin.Writer, rows ...string) {
	f.t.Helper()
	f.sequence++
	d := &plugin.Delivery{Sequence: f.sequence, EndsBatch: true}
	for _, row := range rows {
		object, err := record.ParseJSON(row)
		must(f.t, err)
		block := &record.Block{Len: 1}
		for _, field := range object.Fields() {
			block.Fields, block.Columns = append(block.Fields, field.Name), append(block.Columns, []record.Value{field.Value})
		}
		d.Blocks = append(d.Blocks, block)
	}
	_, err := w.Write(f.t.Context(), d)
	must(f.t, err)
}

func (f *fixture) flush(w plugin.Writer) error {
	_, err := w.Write(f.t.Context(), &plugin.Delivery{Sequence: f.sequence, Flush: true})
	return err
}

// load writes rows with a writer of their own.
func (f *fixture) load(rows ...string) {
	f.t.Helper()
	w := f.open()
	f.write(w, rows...)
	must(f.t, f.flush(w))
}
