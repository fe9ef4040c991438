package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
)

func init() { examples["mysql"] = testMySQLExample }

func awaitTable(p *process, db *sqltest.Database, query string, want ...string) {
	p.t.Helper()
	p.await(func() error {
		if got, err := db.Read(query); err != nil || !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			return fmt.Errorf("%s gave %.100q (error: %v), want %.100q", query, got, err, want) //nolint:errorlint // it may be nil
		}
		return nil
	})
}

func testMySQLExample(t *testing.T, _ *job) {
	for _, server := range []sqltest.Server{sqltest.MariaDB, sqltest.MySQL} {
		t.Run(string(server), func(t *testing.T) {
			db, port := server.New(t), freePort(t)
			db.Exec("CREATE TABLE wordcount (word varchar(50), wordcount int(10))")
			definition, err := db.Read("SHOW CREATE TABLE wordcount")
			must(t, err)
			source, j := serve(t, port), copyExample(t, "mysql")
			j.env = append(j.env, "PORT="+port, "DSN="+db.DSN())
			p := j.run()
			send(t, source.accept(), "key Key it's 😭 key "+strings.Repeat("x", 51)+"\n")
			awaitTable(p, db, "SELECT * FROM wordcount", "key|2", "Key|1", "it's|1", "😭|1")
			p.kill()

			p = j.run()
			send(t, source.accept(), "Key Key 😭\n")
			awaitTable(p, db, "SELECT * FROM wordcount", "key|2", "Key|3", "it's|1", "😭|2")
			j.awaitBatches(p, 1)
			wantText(t, j.wantLetters(1)[0].Reason, "varchar(50)", "too long")
			db.Want("SHOW CREATE TABLE wordcount", definition...)
		})
	}
}

func TestQueryFillsATableBetweenStatementsAndALookupFollowsIt(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE orders (shop int, amount decimal(10,2))", "INSERT INTO orders VALUES (1, 0.10), (1, 0.20), (2, 5)", "CREATE TABLE runs (shops int)")
		j := newJob(t, strings.ReplaceAll(`
steps:
  - STEP: {dsn: $DSN, query: "SELECT shop, amount FROM orders"}
  - sum: {of: amount, by: shop, over: all}
  - STEP:
      dsn: $DSN
      table: totals
      before:
        - DROP TABLE IF EXISTS totals
        - CREATE TABLE totals (shop int PRIMARY KEY, sum decimal(10,2))
      after: INSERT INTO runs SELECT coalesce(count(*), 0) FROM totals
`, "STEP", db.Step()), "DSN="+db.DSN())
		for range 2 {
			j.once().exits(0)
		}
		db.Want("SELECT * FROM totals", "1|0.30", "2|5.00")
		db.Want("SELECT * FROM runs", "2", "2")
		db.Want("SELECT * FROM weir_markers")

		j.write("job.yaml", `
batch: 50ms
steps:
  - files: {path: in, format: json}
  - lookup:
      by: shop
      refresh: 50ms
      from: {`+db.Step()+`: {dsn: $DSN, query: SELECT * FROM totals}}
  - stdout
`)
		j.write("in/a", `{"shop":2}`+"\n")
		p := j.run()
		p.awaitOutput(`{"shop":2,"sum":5.00}`)
		db.Exec("UPDATE totals SET sum = 6")
		p.await(func() error {
			j.append("in/a", `{"shop":2}`+"\n")
			return holds(p.stdout.String(), `{"shop":2,"sum":6.00}`)
		})
	})
}

// ownDatabase starts a server for this test alone. crash kills it, and returns what starts it again.
func ownDatabase(t *testing.T, server sqltest.Server) (db *sqltest.Database, crash func() (restart func())) {
	own := server.Start(t)
	db = own.Database
	kill := func(pid string) {
		number, err := strconv.Atoi(pid)
		must(t, err)
		victim, err := os.FindProcess(number)
		must(t, err)
		must(t, victim.Kill())
	}
	return db, func() func() {
		if server == sqltest.Postgres {
			// It then ends all its processes, and recovers from its log by itself.
			pids, err := db.Read("SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'")
			must(t, err)
			kill(pids[0])
			return nil
		}
		pids, err := os.ReadFile(filepath.Join(own.Folder, "pids"))
		must(t, err)
		pid := strings.Fields(string(pids))[0]
		line, err := os.ReadFile("/proc/" + pid + "/cmdline")
		must(t, err)
		kill(pid)
		return func() {
			args := strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
			ended := make(chan struct{})
			t.Cleanup(func() { <-ended })
			go func() {
				defer close(ended)
				// A start fails while the killed server, or another test's connection, still has its lock or its port.
				for ctx := t.Context(); ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
					locks, _ := filepath.Glob(filepath.Join(own.Folder, "*.lock"))
					for _, lock := range locks {
						_ = os.Remove(lock)
					}
					output, _ := exec.CommandContext(ctx, args[0], args[1:]...).CombinedOutput()
					if ctx.Err() == nil {
						t.Logf("the server did not start again: %s", output)
					}
				}
			}()
		}
	}
}

func TestTotalsStayExactThroughACrashOfALenientDatabase(t *testing.T) {
	t.Parallel()
	for _, server := range sqltest.Servers {
		t.Run(string(server), func(t *testing.T) {
			db, crash := ownDatabase(t, server)
			db.Exec(db.Pick("SET GLOBAL sql_mode = '', GLOBAL wait_timeout = 2", "SELECT 1"), "CREATE TABLE t (word varchar(50), sum decimal(3))")
			j := newJob(t, `
batch: 50ms
steps:
  - files: {path: in, format: json}
  - sum: {of: n, by: word, over: all}
  - `+db.Step()+`: {dsn: $DSN, table: t}
`, "DSN="+db.DSN())
			j.write("in/a", `{"word":"a","n":1}`+"\n"+`{"word":"big","n":1000}`+"\n")
			p := j.run()
			awaitTable(p, db, "SELECT * FROM t", "a|1")
			restart := crash()
			j.append("in/a", `{"word":"a","n":2}`+"\n"+`{"word":"b","n":5}`+"\n")
			if restart != nil {
				j.awaitStatus(p, "the outage", func(s status.Status) bool {
					return slices.ContainsFunc(s.Steps, func(step status.StepStatus) bool { return !step.DownSince.IsZero() })
				})
				restart()
			}
			awaitTable(p, db, "SELECT * FROM t", "a|3", "b|5")
			wantText(t, j.wantLetters(1)[0].Reason, db.Pick("Out of range", "overflow"))
		})
	}
}

func TestBothNullKeysOfAFullJoinReachATable(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		j := newJob(t, `
steps:
  - files: {path: in/left, format: json}
  - count: {by: k, over: all, as: a}
  - join: {with: [{files: {path: in/right, format: json}}, {count: {by: k, over: all, as: b}}], by: k, over: all, kind: full}
  - `+db.Step()+`: {dsn: $DSN, table: pairs}
`, "DSN="+db.DSN())
		for range 2 {
			j.append("in/left", `{"k":null}`+"\n"+`{"k":"x"}`+"\n")
			j.append("in/right", `{"k":null}`+"\n{}\n"+`{"k":"x"}`+"\n")
			j.drain().exits(0)
		}
		db.Want("SELECT coalesce(k, '-'), coalesce(a, 0) = 2, coalesce(b, 0) > 0 FROM pairs WHERE k IS NULL ORDER BY 2",
			db.Pick("-|0|1", "-|f|t"), db.Pick("-|1|0", "-|t|f"))
	})
}

func TestOurOwnTableHasTheTypesThatThePlanProves(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE orders (shop int, items bigint, price float)",
			"INSERT INTO orders VALUES (1, 9223372036854775807, 0.25), (1, 9223372036854775807, 1.5)")
		newJob(t, strings.ReplaceAll(`
steps:
  - STEP: {dsn: $DSN, query: SELECT * FROM orders}
  - aggregate:
      by: shop
      over: all
      into: {items: sum(items), most: max(items), paid: "sum(round(price, 2))", mean: avg(shop)}
  - STEP: {dsn: $DSN, table: t}
`, "STEP", db.Step()), "DSN="+db.DSN()).once().exits(0)
		db.Want("SELECT shop, items, most, paid, mean FROM t", "1|18446744073709551614|9223372036854775807|1.75|1")
		db.Want("SELECT column_name FROM information_schema.columns WHERE table_name = 't' AND data_type = 'bigint' "+
			"AND table_schema = "+db.Pick("database()", "current_schema"), "shop", "most")
	})
}

func TestAPartitionThatLooksLikeANumberProvesNoType(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		source := newJob(t, "steps:\n  - files: {path: in, format: json}\n  - files: {path: out, format: parquet}")
		source.write("in/1", `{"n":1}`+"\n")
		source.once().exits(0)
		j := newJob(t, "steps:\n  - files: {path: in, format: parquet}\n  - count: {by: store, over: all}\n  - "+
			db.Step()+": {dsn: $DSN, table: t}", "DSN="+db.DSN())
		for _, store := range []string{"12", "A1"} {
			j.write("in/store="+store+"/1.parquet", source.parts("out")[0])
			j.drain().exits(0)
		}
		db.Want("SELECT store, count FROM t", "12|1", "A1|1")
	})
}

func TestASinkFollowsThePrimaryThroughAFailoverThatLosesWrites(t *testing.T) {
	t.Parallel()
	primary := sqltest.Postgres.Start(t)
	link, replication := primary.Proxied()
	standby := sqltest.Postgres.Start(t, "WEIR_CI_PRIMARY="+replication)
	both := primary.Address
	both.Host = standby.Address.Host + "," + primary.Address.Host
	j := newJob(t, `
batch: 50ms
steps:
  - files: in
  - count: {by: line, over: all}
  - postgres: {dsn: $DSN, table: t}
`, "DSN="+both.String())
	const all = "SELECT line, count FROM t"
	j.write("in/a", "a\n")
	p := j.run()
	awaitTable(p, standby.Database, all, "a|1")

	link.Down()
	j.append("in/a", "b\n")
	awaitTable(p, primary.Database, all, "a|1", "b|1")
	primary.Stop()
	j.append("in/a", "a\n")
	j.awaitStatus(p, "the outage", func(s status.Status) bool {
		return slices.ContainsFunc(s.Steps, func(step status.StepStatus) bool { return !step.DownSince.IsZero() })
	})

	// A receiver is content with the standby.
	reader := newJob(t, "steps: [postgres: {dsn: $DSN, query: '"+all+"'}, stdout]", "DSN="+both.String())
	wantText(t, reader.once().exits(0).output(), `{"line":"a","count":1}`)

	standby.Exec("SELECT pg_promote()")
	awaitTable(p, standby.Database, all, "a|2", "b|1")
	p.awaitLog("has gone back")
}
