//go:build unix

package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
)

func healthOf(job status.Status, step string) status.Health {
	if at := slices.IndexFunc(job.Steps, func(s status.StepStatus) bool { return s.Step == step }); at >= 0 {
		return job.Steps[at].Health
	}
	return status.Health{}
}

func isDown(step string) func(status.Status) bool {
	return func(s status.Status) bool { return !healthOf(s, step).DownSince.IsZero() }
}

// regionTotals counts the records of a source by the region that a table gives each.
func regionTotals(db *sqltest.Database, source string) string {
	db.Exec("CREATE TABLE shops (line varchar(10), region varchar(10))", "INSERT INTO shops VALUES ('a', 'north')")
	return `
batch: 50ms
steps:
  - ` + source + `
  - lookup: {by: line, refresh: 100ms, from: {` + db.Step() + `: {dsn: $DSN, query: SELECT * FROM shops}}}
  - count: {by: region, over: all}
  - stdout
`
}

func TestLookupWhoseDatabaseIsDownIsAnOutage(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		proxy, dsn := db.Proxied()
		port := freePort(t)
		j := newJob(t, regionTotals(db, "socket: {listen: "+port+"}"), "DSN="+dsn)
		proxy.Down()
		p := j.run()
		j.awaitStatus(p, "the outage", isDown("lookup"))
		p.signal(syscall.SIGTERM)
		p.exits(0)

		p = j.run()
		p.awaitLog("listening")
		sendAll(t, dial(t, port), "a\na\n")
		j.awaitStatus(p, "the outage", isDown("lookup"))
		p.signal(syscall.SIGTERM)
		p.exits(1, "gave up waiting for lookup", "is read at the next start")

		p = j.run()
		j.awaitStatus(p, "the outage", isDown("lookup"))
		proxy.Up()
		p.awaitOutput(`{"region":"north","count":2}`)

		// A refresh that fails shows too, and records go on through the table that there is.
		proxy.Down()
		j.awaitStatus(p, "the second outage", isDown("lookup"))
		sendAll(t, dial(t, port), "a\n")
		p.awaitOutput(`{"region":"north","count":3}`)
		proxy.Up()
		j.awaitStatus(p, "its end", func(s status.Status) bool { return !isDown("lookup")(s) })
		p.signal(syscall.SIGTERM)
		p.exits(0)
	})
}

func TestLookupOutageOnAWorkerShowsAndFailsNoJob(t *testing.T) {
	t.Parallel()
	db := sqltest.Postgres.New(t)
	proxy, dsn := db.Proxied()
	f := newFleet(t, strings.Replace(regionTotals(db, "files: in"),
		"refresh: 100ms, from: {postgres: {", "from: {postgres: {node: any, ", 1))
	f.env = append(f.env, "DSN="+dsn)
	first := f.startOne()
	f.write("in/1", "a\n")
	first.weir("submit", "job.yaml").exits(0)
	f.awaitState("demo", `{"region":"north","count":1}`)

	// Only the node that joins has no table to go on with.
	proxy.Down()
	second := f.addGuest().start()
	f.awaitJob("demo", "blocked", func(info control.JobInfo) bool { return healthOf(info.Status, "lookup").Blocking })
	f.await(func(ctx context.Context) error {
		_, metrics, err := first.request(ctx, "GET", "/metrics", "")
		if err != nil {
			return err
		}
		return holds(metrics, `weir_step_up{job_name="demo",kind="transform",step="lookup"} 0`)
	})
	f.write("in/2", "a\n")
	proxy.Up()
	f.awaitState("demo", `{"region":"north","count":2}`)

	second.leave()
	proxy.Down()
	second.start()
	f.awaitJob("demo", "blocked", func(info control.JobInfo) bool { return healthOf(info.Status, "lookup").Blocking })
	first.weir("stop", "demo").exits(0)
	f.awaitJob("demo", "stopped", func(info control.JobInfo) bool { return info.State == "stopped" })
}

func TestPluginThatCannotStartIsAnOutage(t *testing.T) {
	t.Parallel()
	for step, steps := range map[string]string{
		"test_needy":       "test_needy: service, count: {by: line, over: all}",
		"test_needy_tally": "test_needy_tally: {file: service, by: line}",
	} {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			j := newJob(t, "batch: 50ms\nsteps: [files: in, "+steps+", stdout]")
			j.write("in/1", "a\na\n")
			p := j.run()
			wantText(t, healthOf(j.awaitStatus(p, "the outage", isDown(step)), step).LastError, "cannot start the plugin")
			p.signal(syscall.SIGTERM)
			p.exits(0)

			p = j.run()
			j.awaitStatus(p, "the outage", func(s status.Status) bool { return healthOf(s, step).Blocking })
			j.write("service", "")
			p.awaitOutput(`{"line":"a","count":2}`)
			if status := j.status(); isDown(step)(status) || status.DeadLetters > 0 {
				t.Errorf("the status is %+v", status)
			}
		})
	}
}

func TestStopWhileAPluginHangsDeliversWhatIsCommitted(t *testing.T) {
	t.Parallel()
	j := newJob(t, "batch: 50ms\nsteps: [files: in, test_needy: {file: service, call_timeout: 2s}, "+
		"files: {path: out, format: lines, roll: 1h}]")
	j.write("service", "")
	j.write("in/1", "early\n")
	p := j.run()
	j.awaitRead(p, 1)
	must(t, os.Remove(j.path("service")))
	j.write("in/2", "late\n")
	j.awaitStatus(p, "the outage", isDown("test_needy"))
	p.signal(syscall.SIGTERM)
	p.exits(0)
	wantRows(t, j.parts("out"), "early\n")

	j.write("service", "")
	j.drain().exits(0)
	wantRows(t, j.parts("out"), "early\n", "late\n")
}

func TestEditThatAddsAResult(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		proxy, dsn := db.Proxied()
		version := func(table, more string) string {
			return fmt.Sprintf("batch: 50ms\nsteps:\n  - files: {path: in, format: json}\n"+
				"  - aggregate: {by: shop, over: all, into: {n: count()%s}}\n  - %s: {dsn: $DSN, table: %s}\n",
				more, db.Step(), table)
		}
		const sale, peak = `{"shop":"a","amount":4}` + "\n", ", peak: max(amount)"
		db.Exec("CREATE TABLE theirs (shop text, n int)")

		own := newJob(t, version("ours", ""), "DSN="+dsn)
		own.write("in/1", sale)
		own.drain().exits(0)
		own.write("job.yaml", version("ours", peak))
		own.weir("check").exits(0)
		own.drain().exits(0)
		own.write("in/2", sale)
		own.drain().exits(0)
		db.Want("SELECT shop, n, round(peak + 1) FROM ours", "a|2|5")

		f := newFleet(t, version("theirs", ""))
		f.env = append(f.env, "DSN="+dsn)
		f.write("in/1", sale)
		f.drain().exits(0)
		node := f.startOne()
		node.weir("submit", "job.yaml").exits(0)
		f.write("job.yaml", version("theirs", peak))
		const refusal = "job.yaml:5: "
		f.weir("check").exits(2, refusal, "ALTER TABLE")
		f.drain("--reset", "aggregate").exits(2, refusal, "ALTER TABLE")
		node.weir("submit", "job.yaml").exits(2, refusal, "ALTER TABLE")
		f.write("in/2", sale)
		awaitTable(node.process, db, "SELECT * FROM theirs", "a|2")
		proxy.Down()
		f.weir("check").exits(0)
		f.write("job.yaml", version("theirs", ""))
		f.wantState(`{"shop":"a","n":1}`)
	})
}

func TestJobThatHasRunStartsAgainThoughItsTableLacksARareField(t *testing.T) {
	t.Parallel()
	db := sqltest.Postgres.New(t)
	db.Exec("CREATE TABLE theirs (shop text)")
	_, dsn := db.Proxied()
	version := func(fields string) string {
		return "steps: [files: {path: in, format: json}, set: {" + fields + "}, postgres: {dsn: $DSN, table: theirs}]"
	}
	j := newJob(t, version("remark: note"), "DSN="+dsn)
	for _, shop := range []string{"a", "b"} {
		j.write("in/"+shop, `{"shop":"`+shop+`"}`+"\n")
		j.drain().exits(0)
	}
	db.Want("SELECT shop FROM theirs", "a", "b")
	j.write("job.yaml", version("remark: note, sign: upper(shop)"))
	j.drain().exits(2, "ALTER TABLE", `"sign"`)
}
