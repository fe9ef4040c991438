package sql

import (
	"bufio"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
	"github.com/weir/weir/plugin/spi"
)

func TestDeadlockIsRetriedWithNoDeadLetter(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (k int PRIMARY KEY, n int)", "CREATE TABLE ballast (n int)")
		d := newDriver(t, db, totals("k"))
		d.write(`{"k":1,"n":1}`)

		// MySQL ends the smaller transaction, and PostgreSQL the one that looks first.
		rival := db.Client()
		in, err := rival.StdinPipe()
		must(t, err)
		out, err := rival.StdoutPipe()
		must(t, err)
		must(t, rival.Start())
		t.Cleanup(func() { _ = in.Close(); _ = rival.Wait() })
		fmt.Fprintln(in, "BEGIN; INSERT INTO ballast VALUES "+strings.Repeat("(1),", 100)+"(1); UPDATE t SET n = 9;",
			db.Pick("SELECT 1;", "SET deadlock_timeout = '1h'; SELECT 1;"))
		_, err = bufio.NewReader(out).ReadString('\n')
		must(t, err)

		// The writer takes the marker, and the rival comes to wait for that, before the writer wants the rival's row.
		w := d.writer.(*writer)
		_, _, err = w.advance(t.Context(), d.sequence)
		must(t, err)
		fmt.Fprintln(in, "UPDATE weir_markers SET job = job; COMMIT;")
		if db.Server == sqltest.Postgres {
			testserver.Wait(t, "the rival to wait", func() bool {
				rows, _ := db.Read("SELECT 1 FROM pg_locks WHERE locktype = 'tuple' AND relation = 'weir_markers'::regclass")
				return len(rows) > 0
			})
		}
		w.prepare(&spi.Delivery{Blocks: blocksOf(t, `{"k":1,"n":2}`)})
		err = w.database.Judge(w.apply(t.Context(), w.batch.changes[0], w.batch.changes[0].rows))
		if err == nil || spi.IsFatal(err) || !strings.Contains(err.Error(), "eadlock") || len(w.batch.refused) > 0 {
			t.Fatalf("got %v and the dead letters %v", err, w.batch.refused)
		}
		d.close()
		d.write(`{"k":1,"n":2}`)
		db.Want("SELECT * FROM t", "1|2")
	})
}

func TestConnectionThatTheServerClosedWhileIdleIsReplaced(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		d := newDriver(t, db, totals("k"))
		d.write(`{"k":1,"n":1}`)
		must(t, d.writer.(*writer).conn.exec(t.Context(), db.Pick("SET wait_timeout = 1", "SET idle_session_timeout = '1s'")))
		time.Sleep(2500 * time.Millisecond)
		d.write(`{"k":1,"n":2}`)
		db.Want("SELECT k, n FROM t", "1|2")
	})
}

func TestInstanceThatNeverWroteIsSupersededToo(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		old, current, sibling := newDriver(t, db, totals("k")), newDriver(t, db, totals("k")), newDriver(t, db, totals("k"))
		current.env.Instance, sibling.env.Instance, sibling.env.Step = "two", "three", "other/sink"
		must(t, old.open())
		current.write(`{"k":1,"n":1}`)
		sibling.write(`{"k":2,"n":1}`)
		for range 2 {
			wantFatal(t, old.deliver(blocksOf(t, `{"k":1,"n":9}`)...), "taken over")
		}
		current.write(`{"k":3,"n":1}`)
		db.Want("SELECT k, n FROM t", "1|1", "2|1", "3|1")
		db.Want("SELECT instance FROM weir_markers", "two", "three")
	})
}

func TestRunsOfTheNewestWindowDeleteOnlyTheirOwnRowsAndLeaveNoMarker(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (word varchar(50), n int)", "INSERT INTO t VALUES ('foreign', 0)")
		input := totals("word")
		input.Windowed, input.Every = true, time.Minute
		for _, word := range []string{"a", "b"} {
			d := newDriver(t, db, input, "word")
			d.planner.Once, d.env.Instance = true, word
			d.write(`{"word":"` + word + `","n":1}`)
			d.close()
			must(t, d.plan.After(t.Context(), &d.env))
			db.Want("SELECT * FROM t", "foreign|0", word+"|1")
		}
		db.Want("SELECT (SELECT count(*) FROM weir_markers), (SELECT count(*) FROM weir_rows)", "0|1")

		empty := newDriver(t, db, input, "word")
		empty.planner.Once = true
		must(t, empty.open())
		must(t, empty.plan.After(t.Context(), &empty.env))
		db.Want("SELECT * FROM t", "foreign|0")
		db.Want("SELECT (SELECT count(*) FROM weir_markers), (SELECT count(*) FROM weir_rows)", "0|0")
	})
}

func TestWrongLoginOrStatementIsFatal(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		d := newDriver(t, db, totals("k"))
		d.options.Before = []string{"CREATE TABLE made (a int, b int)", "SELEKT"}
		must(t, d.open())
		wantFatal(t, d.plan.Before(t.Context(), &d.env), "before: statement 2")
		db.Want("SELECT count(*) FROM made", "0")

		d, address := newDriver(t, db, totals("k")), db.Address
		address.User = url.UserPassword("nobody_here", "hunter2")
		d.options.DSN = address.String()
		err := d.open()
		if wantFatal(t, err, "nobody_here"); strings.Contains(err.Error(), "hunter2") {
			t.Error(err)
		}
	})
}
