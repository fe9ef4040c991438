package sql

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
	"github.com/weir/weir/plugin/spi"
)

// losses has the statements by which a table loses all its rows.
func losses(db *sqltest.Database, table string) map[string]string {
	like := db.Pick("LIKE "+table, "(LIKE "+table+" INCLUDING ALL)")
	return map[string]string{
		"drop": "DROP TABLE " + table, "truncate": "TRUNCATE " + table, "delete": "DELETE FROM " + table,
		"make anew": fmt.Sprintf("CREATE TABLE anew %s; DROP TABLE %[2]s; ALTER TABLE anew RENAME TO %[2]s", like, table),
	}
}

func wantLost(t testing.TB, err error) {
	t.Helper()
	if spi.LossOf(err) != spi.Lost {
		t.Fatalf("got %v, want the loss of all rows", err)
	}
}

func (d *driver) idle() error { return d.writer.(spi.Looker).Look(d.t.Context()) }

// restart is that of the whole job, which plans the sink again.
func (d *driver) restart() error {
	d.edit()
	return d.open()
}

func TestEachLossIsNoticedWhileIdleAtAWriteAndAtAStart(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		for kind, input := range map[string]spi.Stream{"totals": totals("k"), "records": {}} {
			for way, loss := range losses(db, "t") {
				t.Log(kind, way)
				db.Exec("DROP TABLE IF EXISTS t") // the other kind's has other columns
				idle, busy := newDriver(t, db, input), newDriver(t, db, input)
				idle.env.Instance = testserver.Name()
				idle.write(`{"k":1,"n":1}`)
				busy.env, busy.sequence = idle.env, idle.sequence
				must(t, busy.open())
				must(t, idle.idle())
				db.Exec(loss)
				wantLost(t, idle.idle())
				idle.close()
				wantLost(t, busy.deliver(blocksOf(t, `{"k":2,"n":1}`)...))
				wantLost(t, busy.restart())
				db.Want("SELECT * FROM t")
			}
		}
	})
}

func TestAMarkerThatHasGoneBackIsALossOfAllOnlyInAnEmptyTable(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		for _, loss := range []string{"UPDATE weir_markers SET sequence = sequence - 1", "DROP TABLE weir_markers"} {
			d := newDriver(t, db, totals("k"))
			d.env.Instance = testserver.Name()
			d.write(`{"k":1,"n":1}`)
			db.Exec(loss)
			if err := d.deliver(blocksOf(t, `{"k":2,"n":1}`)...); spi.LossOf(err) != spi.Reverted {
				t.Fatalf("%s: got %v", loss, err)
			}
			db.Exec("DELETE FROM t")
			wantLost(t, d.open())
		}
	})
}

// interrupted calls a function just before the first change that a writer makes.
type interrupted struct {
	session
	first func()
}

func (s *interrupted) apply(ctx context.Context, c *change, rows []*row) error {
	if s.first != nil {
		s.first()
		s.first = nil
	}
	return s.session.apply(ctx, c, rows)
}

func TestADeleteThatCommitsDuringADeliveryIsNoticed(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		d := newDriver(t, db, totals("k"))
		var rows []string
		for k := range 30 {
			rows = append(rows, fmt.Sprintf(`{"k":%d,"n":%[1]d}`, k))
		}
		d.write(rows...)
		w := d.writer.(*writer)
		w.session = &interrupted{w.session, func() { db.Exec("DELETE FROM t WHERE n BETWEEN 1 AND 15") }}
		d.write(`{"k":0,"n":0}`)
		w.session = &interrupted{w.session, func() { db.Exec("DELETE FROM t") }}
		wantLost(t, d.deliver(blocksOf(t, `{"k":0,"n":0}`)...))
		db.Want("SELECT * FROM t")
	})
}

func TestSinksThatShareATableAgreeOnItsLoss(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		one, other := newDriver(t, db, totals("k")), newDriver(t, db, totals("k"))
		other.planner.Job, other.env.Instance = "other", "two"
		one.write(`{"k":1,"n":1}`)
		other.write(`{"k":2,"n":1}`)
		other.write(`-{"k":2}`)
		one.write(`-{"k":1}`)
		must(t, other.idle())

		other.write(`{"k":2,"n":2}`)
		db.Exec("TRUNCATE t")
		one.write(`{"k":1,"n":2}`)
		wantLost(t, other.idle())
		other.close()
		must(t, one.idle())
	})
}

func TestSingleRowsTheJobsOwnStatementsAndAQueueAreNoLoss(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		d := newDriver(t, db, spi.Stream{})
		after := func(statement string) {
			d.options.After = []string{statement}
			d.edit()
			must(t, d.plan.After(t.Context(), &d.env))
		}
		d.write(`{"n":1}`, `{"n":2}`)
		db.Exec("DELETE FROM t WHERE n = 1")
		must(t, d.idle())
		for _, own := range []string{"DELETE FROM t", "DROP TABLE t"} {
			after(own)
			d.write(`{"n":3}`)
		}

		after("DELETE FROM t WHERE n < 0")
		db.Exec("DELETE FROM t")
		wantLost(t, d.open())
		d.options.MayEmpty = true
		must(t, d.restart())
		for _, loss := range losses(db, "t") {
			d.write(`{"n":4}`)
			db.Exec(loss)
			must(t, d.idle())
		}
		d.write(`{"n":5}`)
		db.Want("SELECT count(*) FROM t", "1")
	})
}

func TestADeliveryWithNoReceiptIsWrittenAgainAfterALoss(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		for _, loss := range []string{"SELECT 1", "TRUNCATE t", "DROP TABLE t"} {
			db.Exec(loss)
			// Each driver has the same instance and the same first delivery.
			newDriver(t, db, totals("k")).write(`{"k":1,"n":1}`)
			db.Want("SELECT k, n FROM t", "1|1")
		}
	})
}

func TestATableAndAMarkerOfTheFirstReleaseAreWatchedWithNoFalseAlarm(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec(db.Pick("CREATE TABLE t (k LONGTEXT, n DECIMAL(65,30), _row VARBINARY(255) NOT NULL PRIMARY KEY)",
			`CREATE TABLE t (k text, n numeric, _row text COLLATE "C" PRIMARY KEY)`))
		d := newDriver(t, db, totals("k"))
		d.write(`{"k":1,"n":1}`)
		const asItWas = "UPDATE weir_markers SET superseded = 'older oldest'"
		// Nothing says whether the job's own removals have emptied the table.
		db.Exec(asItWas, "DELETE FROM t")
		must(t, d.restart())
		d.write(`{"k":2,"n":1}`)
		db.Exec(asItWas)
		must(t, d.restart())
		db.Want("SELECT superseded FROM weir_markers", "older oldest +filled")
		db.Exec("DELETE FROM t")
		wantLost(t, d.restart())
	})
}

func TestAUserWhoMayOnlyInsertCanWrite(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		newDriver(t, db, spi.Stream{}).write(`{"word":"a"}`)
		name := testserver.Name()
		user := name + db.Pick("@'127.0.0.1'", "")
		db.Exec("CREATE USER "+user, "GRANT INSERT ON t TO "+user, "GRANT SELECT, INSERT, UPDATE ON weir_markers TO "+user)
		t.Cleanup(func() { db.Exec(db.Pick("SELECT 1", "DROP OWNED BY "+user), "DROP USER "+user) })
		if db.Server == sqltest.Postgres {
			_, schema, _ := strings.Cut(db.Address.Query().Get("options"), "=")
			db.Exec("GRANT USAGE ON SCHEMA " + schema + " TO " + user)
		}
		d, address := newDriver(t, db, spi.Stream{}), db.Address
		address.User = url.User(name)
		d.options.Access, d.env.Instance = sqldb.Access{DSN: address.String()}, "two"
		d.write(`{"word":"b"}`)
		must(t, d.idle())
		db.Want("SELECT * FROM t", "a", "b")
	})
}
