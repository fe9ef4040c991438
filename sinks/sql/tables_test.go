package sql

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/weir/weir/internal/clients/sqldb"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
	"github.com/weir/weir/plugin/spi"
)

func TestKeysAreToldApartByTheirBytes(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		for table, definition := range map[string]string{
			"created": "",
			"keyless": "(word varchar(50), n int)",
			"indexed": "(word varchar(50), n int); CREATE INDEX by_word ON indexed (word)",
			"roomy":   "(word varchar(2000), n int)",
			"wide":    "(word text, n int)",
			"bytes":   db.Pick("(word varbinary(50) UNIQUE, n int)", "(word text UNIQUE, n int)"),
		} {
			if definition != "" {
				db.Exec("CREATE TABLE " + table + definition)
			}
			d := newDriver(t, db, totals("word"))
			d.options.Table = table
			for round := range 2 {
				var rows []string
				for i, word := range []string{`"Key"`, `"KEY"`, `"key"`, `"key "`, `"e"`, `"é"`, `null`, `""`, `"\\N"`} {
					rows = append(rows, fmt.Sprintf(`{"word":%s,"n":%d}`, word, 10*round+i))
				}
				d.write(rows...)
			}
			db.Want("SELECT word, n FROM "+table, "Key|10", "KEY|11", "key|12", "key |13", "e|14", "é|15", "NULL|16", "|17", `\\N|18`)
			d.write(`-{"word":"key"}`, `-{"word":"e"}`, `-{"word":null}`, `-{"word":""}`, `{"word":"e","n":1}`)
			db.Want("SELECT word, n FROM "+table, "Key|10", "KEY|11", "key |13", "e|1", "é|15", `\\N|18`)
		}
	})
}

func TestUniqueKeyThatFoldsCaseIsRefusedWithItsMend(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec(db.Pick("CREATE TABLE t (word varchar(50) PRIMARY KEY, n int)",
			"CREATE COLLATION folds (provider = icu, locale = 'und-u-ks-level1', deterministic = false);"+
				"CREATE TABLE t (word varchar(50) COLLATE folds PRIMARY KEY, n int)"))
		d := newDriver(t, db, totals("word"))
		err := d.open()
		wantFatal(t, err, "run: ALTER TABLE")
		wantFatal(t, err, "accept_collation: true")
		_, mend, _ := strings.Cut(err.Error(), "run: ")
		db.Exec(mend)
		d.write(`{"word":"Key","n":1}`, `{"word":"key","n":2}`, `{"word":"key ","n":3}`)
		db.Want("SELECT * FROM t", "Key|1", "key|2", "key |3")
	})
}

func TestUnfitTableIsRefusedBeforeAnyWrite(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		for definition, want := range map[string]string{
			"TABLE t (a int, b int, total int)":                                                                `"n" has no column`,
			"TABLE t (a int PRIMARY KEY, b int, n int)":                                                        "its unique key",
			"TABLE t (a int, b int, n int, owner int NOT NULL)":                                                "owner needs a value",
			"TABLE t (a int, b int, n int GENERATED ALWAYS AS (a) STORED)":                                     "takes no values",
			db.Pick("TABLE t (a int, b int, n int) ENGINE = MyISAM", "UNLOGGED TABLE t (a int, b int, n int)"): "run: ALTER TABLE",
		} {
			db.Exec("DROP TABLE IF EXISTS t", "CREATE "+definition)
			wantFatal(t, newDriver(t, db, totals("a", "b")).open(), want)
		}
		db.Exec("DROP TABLE t", "CREATE TABLE t (a int)")
		wantFatal(t, newDriver(t, db, spi.Stream{Identified: true}).open(), "_id")
		wantFatal(t, newDriver(t, db, spi.Stream{}).deliver(blocksOf(t, `{"a":1,"b":2}`)...), `"b" has no column`)
		db.Want("SELECT * FROM t")
	})
}

func TestValuesAreStoredExactlyOrRefused(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (word varchar(50), n int, price decimal(6,2), small " + db.Pick("float", "real") +
			", code char(3), day date, at timestamp(0) NULL, doc json, tag " + db.Pick("varchar(5) CHARACTER SET latin1", "uuid") + ")")
		d := newDriver(t, db, spi.Stream{})
		d.write(`{"word":"it's","n":2147483647,"price":1.50,"small":0.1}`, `{"word":"😭","n":"7","price":1e2,"code":"ab","day":"2020-02-29"}`,
			`{"word":"`+strings.Repeat("é", 50)+`","n":3.0,"at":"@2020-01-01T10:00:00Z"}`,
			`{"word":"`+strings.Repeat("x", 51)+`"} => too long`, `{"word":"`+strings.Repeat("x", 50)+` "} => too long`,
			`{"n":2147483648} => out of range`, `{"n":1.5} => rounded`, `{"n":"12 apples"} => not a number`,
			`{"n":99999999999999999999} => range`, `{"price":1.005} => rounded`, `{"price":10000} => `+db.Pick("Out of range", "overflow"),
			`{"small":16777217} => rounded`, `{"code":"a "} => space`, `{"day":"@2020-01-01T10:00:00Z"} => part of its time`,
			`{"at":"@2020-01-01T10:00:00.5Z"} => part of its time`, `{"at":"soon"} => not a time`,
			`{"tag":"😭"} => `+db.Pick("Error", "uuid"), `{"word":"a","other":1} => no column`, `{"word":"b","other":null,"day":"9999-12-31","doc":[1]}`)
		db.Want("SELECT word, n, price, small, rtrim(code), day, doc FROM t", "it's|2147483647|1.50|0.1|NULL|NULL|NULL", "😭|7|100.00|NULL|ab|2020-02-29|NULL",
			strings.Repeat("é", 50)+"|3|NULL|NULL|NULL|NULL|NULL", "b|NULL|NULL|NULL|NULL|9999-12-31|[1]")
		db.Want("SELECT "+db.Pick("UNIX_TIMESTAMP(at)", "extract(epoch FROM at)::int")+" FROM t WHERE n = 3", "1577872800")
	})
}

func TestCreatedTableKeepsLaterRowsExact(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		input, long := totals("a", "b"), strings.Repeat("k", 70000)
		input.Integers = nil
		d := newDriver(t, db, input)
		d.write(`{"a":7,"b":1,"n":1}`)
		d.write(`{"a":"7","b":1.0,"n":0.123456789}`, `{"a":"007","b":1,"n":18446744073709551617}`, `{"a":"x|y","b":"z","n":1}`, `{"a":"x","b":"y|z","n":2}`,
			`{"a":"`+long+`1","b":null,"n":3}`, `{"a":"`+long+`2","b":null,"n":4}`)
		d.write(`{"a":"` + long + `2","b":null,"n":5}`)
		db.Want("SELECT right(a, 3), b, CAST(n AS decimal(30,9)) FROM t",
			"7|1|0.123456789", "007|1|18446744073709551617.000000000", "x|y|z|1.000000000", "x|y|z|2.000000000", "kk1|NULL|3.000000000", "kk2|NULL|5.000000000")
	})
}

const columnTypes = "SELECT column_name, data_type FROM information_schema.columns WHERE table_name = 't' AND table_schema = "

func wantTypes(db *sqltest.Database, mysql, postgres string) {
	db.Want(columnTypes+db.Pick("database()", "current_schema"), strings.Split(db.Pick(mysql, postgres), ", ")...)
}

func TestCreatedColumnsHaveTheTypesOfTheirValues(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		newDriver(t, db, spi.Stream{}).write(`{"n":7,"price":2.5,"mean":0.3333333333333333,"ok":true,"tags":["a"],"word":"abc",` +
			`"at":"@2020-01-01T10:00:00Z","fine":"@2020-01-01T10:00:00.000000001Z"}`)
		wantTypes(db, "n|decimal, price|decimal, mean|double, ok|tinyint, tags|longtext, word|longtext, at|datetime, fine|longtext",
			"n|numeric, price|numeric, mean|numeric, ok|boolean, tags|jsonb, word|text, at|timestamp with time zone, fine|text")
	})
}

func TestEmptyResultCreatesItsTableAheadOfAfter(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		input := totals("word")
		input.Fields, input.Numbers = append(input.Fields, "total", "window_end"), []string{"total"}
		input.Windowed, input.Every = true, time.Minute
		d := newDriver(t, db, input)
		d.options.After = []string{"DELETE FROM t WHERE total < 0"}
		must(t, d.open())
		must(t, d.plan.After(t.Context(), &d.env))
		wantTypes(db, "word|longtext, n|bigint, total|decimal, window_end|datetime, _row|varbinary",
			"word|text, n|bigint, total|numeric, window_end|timestamp with time zone, _row|text")
	})
}

func TestLongNumbersStayTwoKeys(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		for _, create := range []string{"SELECT 1", "CREATE TABLE t (id bigint PRIMARY KEY, n int)", "CREATE TABLE t (id decimal(30), n int)"} {
			db.Exec("DROP TABLE IF EXISTS t", create)
			d := newDriver(t, db, totals("id"))
			d.env.Instance = fmt.Sprint("i", len(create))
			d.write(`{"id":9007199254740992,"n":1}`)
			d.close()
			d.write(`{"id":9007199254740993,"n":2}`)
			db.Want("SELECT id, n FROM t", "9007199254740992|1", "9007199254740993|2")
			d.write(`-{"id":9007199254740993}`)
			db.Want("SELECT id, n FROM t", "9007199254740992|1")
		}
		d := newDriver(t, db, totals("id"))
		d.write(`{"id":"007","n":1} => another key`)
	})
}

func TestRepeatedHourIsTwoKeysOrADeadLetter(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE clocks (at " + db.Pick("datetime", "timestamp") + " PRIMARY KEY, n int)")
		for table, refusal := range map[string]string{"t": "", "clocks": " => put back"} {
			d := newDriver(t, db, totals("at"))
			d.options.Table = table
			d.planner.Zone, _ = time.LoadLocation("Europe/Berlin")
			d.write(`{"at":"@2025-10-26T00:00:00Z","n":1}`, `{"at":"@2025-10-26T01:00:00Z","n":2}`+refusal, `{"at":"@2025-10-26T02:00:00Z","n":3}`)
		}
		db.Want("SELECT n FROM t", "1", "2", "3")
		db.Want("SELECT * FROM clocks", "2025-10-26 02:00:00|1", "2025-10-26 03:00:00|3")
	})
}

func TestUpdateLeavesOtherRowsAndColumnsAlone(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (id "+db.Pick("int AUTO_INCREMENT", "serial")+" PRIMARY KEY, k int UNIQUE, n int UNIQUE, note text)",
			"INSERT INTO t (k, n, note) VALUES (1, 10, 'mine'), (2, 20, 'too')")
		d := newDriver(t, db, totals("k"))
		d.write(`{"k":1,"n":11}`, `{"k":2,"n":21}`)
		d.write(`{"k":3,"n":30}`)
		d.write(`{"k":4,"n":21} => uplicate`)
		db.Want("SELECT * FROM t", "1|1|11|mine", "2|2|21|too", "3|3|30|NULL")
	})
}

func TestLastRecordOfAKeyThatTheServerTakesStands(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (k int PRIMARY KEY, n int CHECK (n > 0), note text)")
		d := newDriver(t, db, spi.Stream{}, "k")
		d.write(`{"k":1,"n":1}`, `{"k":2,"n":1,"note":"x"}`, `{"k":1,"n":2}`, `{"k":1,"n":-1} => `+db.Pick("Error", "check"))
		d.write(`{"k":2,"n":2}`)
		db.Want("SELECT * FROM t", "1|2|NULL", "2|2|NULL")
	})
}

func TestNamesAndValuesStayText(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		const name = "x`\"'; DROP TABLE kept; -- ? $1 %s\\"
		db.Exec("CREATE TABLE kept (n int)", "CREATE TABLE "+quote(db.Pick(backtick, doubleQuote), strings.ToUpper(name))+" (other int)",
			"INSERT INTO kept VALUES (1)")
		d := newDriver(t, db, totals(name))
		d.options.Table = name
		for n := range 2 {
			d.write(fmt.Sprintf(`{%q:%q,"n":%d}`, name, "\"; DROP\n{NULL},\\", n))
		}
		quoted := quote(db.Pick(backtick, doubleQuote), name)
		db.Want("SELECT "+quoted+", n FROM "+quoted, `"; DROP\n{NULL},\\|1`)
		db.Want("SELECT * FROM kept", "1")
	})
}

func TestBadOptionsAreRefusedWithoutShowingThePassword(t *testing.T) {
	const dsn = "mysql://user:hunter2@db/shop"
	lost := totals("word")
	lost.Fields = []string{"n"}
	for want, c := range map[string]struct {
		dsn, table string
		input      spi.Stream
	}{
		"must look like":    {dsn: "user:hunter2@tcp(db)/shop"},
		"punctuation":       {dsn: "mysql://user:12/hunter2@db/shop"},
		"names no database": {dsn: "mysql://user:hunter2@db"},
		"tls and socket":    {dsn: dsn + "?allowAllFiles=true"},
		"cannot name":       {dsn: dsn, table: strings.Repeat("t", 65)},
		"apart by word":     {dsn: dsn, input: lost},
	} {
		_, err := (&MySQL{Options{Access: sqldb.Access{DSN: c.dsn}, Table: c.table}}).PlanSink(&spi.Planner{Job: "job", Input: c.input})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	plan, err := (&MySQL{Options{Access: sqldb.Access{DSN: dsn}}}).PlanSink(&spi.Planner{Job: "job"})
	if err != nil || plan.Destination != "mysql://db:3306/shop job" || plan.Reach != spi.EveryNode {
		t.Errorf("got %+v, %v", plan, err)
	}
}

func TestCreatedTableHasAnIndexForEachFieldOfItsKey(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		d := newDriver(t, db, totals("word", "at"))
		// The long key does not compress, so no B-tree would take it whole.
		var long strings.Builder
		for long.Len() < 20000 {
			long.WriteString(rand.Text())
		}
		rows := []string{`{"word":"` + long.String() + `","at":null,"n":0}`}
		for i := range 200 {
			rows = append(rows, fmt.Sprintf(`{"word":"w%d","at":"@2020-01-01T10:%02d:%02dZ","n":%[1]d}`, i, i/60, i%60))
		}
		d.write(rows...)
		for condition, want := range map[string]string{
			"word = 'w7'": "7", "word = '" + long.String() + "'": "0", "at = '2020-01-01 10:00:09" + db.Pick("'", "Z'"): "9",
		} {
			query := "SELECT n FROM t WHERE " + condition
			db.Want(query, want)
			explain := db.Client()
			explain.Stdin = strings.NewReader(db.Pick("EXPLAIN FORMAT=JSON ", "SET enable_seqscan = off; EXPLAIN ") + query)
			plan, err := explain.Output()
			must(t, err)
			if !regexp.MustCompile(`"(key|index_name)": "(word|at)"|t_(word|at)_idx`).Match(plan) {
				t.Errorf("%.50s uses no index: %.500s", query, plan)
			}
		}
	})
}

func TestAnAverageIsADoubleWhateverItsFirstValues(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		input := spi.Stream{Fields: []string{"mean"}, Numbers: []string{"mean"}, Floats: []string{"mean"}}
		newDriver(t, db, input).write(`{"mean":2}`, `{"mean":9007199254740993}`)
		wantTypes(db, "mean|double", "mean|numeric")
	})
}
