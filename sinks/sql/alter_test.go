package sql

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver/sqltest"
	"github.com/weir/weir/plugin/spi"
)

// edit starts the sink again with more fields.
func (d *driver) edit(fields ...string) {
	d.close()
	input := &d.planner.Input
	if input.Fields != nil {
		input.Fields = append(input.Fields, fields...)
	} else {
		input.Set = append(input.Set, fields...)
	}
	var err error
	d.plan, err = d.options.plan(&d.planner,
		map[string]*dialect{"mysql": mysqlDialect, "postgres": postgresDialect}[d.step])
	must(d.t, err)
}

func TestOwnTableGainsTheColumnsOfAnEdit(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		// The second is how earlier versions made it, with no comment.
		for _, made := range []string{"", db.Pick(
			"CREATE TABLE t (word LONGTEXT, n BIGINT, _row VARBINARY(255) NOT NULL PRIMARY KEY)",
			`CREATE TABLE t (word text, n bigint, _row text COLLATE "C" PRIMARY KEY)`)} {
			db.Exec("DROP TABLE IF EXISTS t", "DROP TABLE IF EXISTS weir_markers")
			if made != "" {
				db.Exec(made)
			}
			d := newDriver(t, db, totals("word"))
			d.write(`{"word":"a","n":1}`)
			d.planner.Input.Integers = append(d.planner.Input.Integers, "errors")
			d.edit("errors", "peak")
			must(t, d.plan.Verify(t.Context()))
			d.write(`{"word":"a","n":1,"errors":0,"peak":null}`)
			d.write(`{"word":"b","n":1,"errors":1,"peak":2.5}`)
			db.Want("SELECT word, errors, CAST(peak AS decimal(3,1)) FROM t", "a|0|NULL", "b|1|2.5")
			wantTypes(db, "word|longtext, n|bigint, _row|varbinary, errors|bigint, peak|decimal",
				"word|text, n|bigint, _row|text, errors|bigint, peak|numeric")
			d.close()
		}
	})
}

func TestOwnColumnsThatAnEditLeavesWithoutAFieldAreCleared(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		d := newDriver(t, db, totals("word"))
		d.write(`{"word":"a","n":1}`)
		d.edit("label")
		d.write(`{"word":"a","n":2,"label":"x"}`, `{"word":"b","n":3,"label":"y"}`)
		db.Exec("ALTER TABLE t ADD COLUMN remark text", "UPDATE t SET remark = 'theirs'")
		d.planner.Input.Fields = []string{"word"}
		d.edit()
		d.write(`{"word":"a"}`)
		db.Want("SELECT word, n, label, remark FROM t", "a|NULL|NULL|theirs", "b|3|y|theirs")

		other := newDriver(t, db, spi.Stream{})
		other.planner.Job, other.planner.Input = "other", d.planner.Input
		other.edit("peak")
		other.write(`{"word":"b","peak":"high"}`)
		db.Want("SELECT word, n, label, peak FROM t", "a|NULL|NULL|NULL", "b|3|y|high")
	})
}

func TestOwnTableOfRecordsGainsOnlyWhatTheJobSets(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		d := newDriver(t, db, spi.Stream{})
		d.write(`{"word":"a"}`)
		d.edit("odd` \"name")
		d.write(`{"word":"b","odd`+"`"+` \"name":"x"}`, `{"word":"c","stray":1} => no column`)
		db.Want("SELECT * FROM t", "a|NULL", "b|x")
	})
}

func TestAnothersTableRefusesAnEditWithTheStatementToRun(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (word text, n bigint, _row " + db.Pick("varbinary(100)", "text") + " PRIMARY KEY)")
		d := newDriver(t, db, totals("word"))
		d.write(`{"word":"a","n":1}`)
		d.edit("label", "note")
		refusal := d.plan.Verify(t.Context())
		wantFatal(t, refusal, `"label" has no column`)
		// An edit that was accepted while the database was away waits for the column.
		if err := d.open(); err == nil || spi.IsFatal(err) || !strings.Contains(err.Error(), "ALTER TABLE") {
			t.Fatalf("got %v, want an outage that names the statement", err)
		}
		_, statement, _ := strings.Cut(refusal.Error(), "run: ")
		db.Exec(statement)
		must(t, d.plan.Verify(t.Context()))
		d.write(`{"word":"a","n":2,"label":"x","note":"y"}`)
		db.Want("SELECT word, n, label, note FROM t", "a|2|x|y")

		records := newDriver(t, db, spi.Stream{})
		records.edit("extra")
		wantFatal(t, records.plan.Verify(t.Context()), `"extra" has no column`)
	})
}
