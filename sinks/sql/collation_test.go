package sql

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver/sqltest"
	"github.com/weir/weir/plugin/spi"
)

// looseText returns a type that takes Key and key for one, as MySQL's do unless told otherwise.
func looseText(db *sqltest.Database) string {
	if db.Server == sqltest.Postgres {
		db.Exec("CREATE COLLATION folds (provider = icu, locale = 'und-u-ks-level1', deterministic = false)")
	}
	return db.Pick("varchar(50)", "varchar(50) COLLATE folds")
}

func TestOneStatementMendsEveryLooseColumnAndKeepsItsDefault(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		text := looseText(db)
		db.Exec("CREATE TABLE t (a " + text + " DEFAULT 'it''s'" + db.Pick(" COMMENT 'Ann''s'", "") + ", b " + text +
			" DEFAULT (concat('x', 'y')), n int, PRIMARY KEY (a, b))")
		d := newDriver(t, db, totals("a", "b"))
		_, mend, _ := strings.Cut(fmt.Sprint(d.open()), "run: ")
		db.Exec(mend, "INSERT INTO t (n) VALUES (0)")
		d.write(`{"a":"k","b":"k","n":1}`, `{"a":"K","b":"k","n":2}`, `{"a":"k","b":"K","n":3}`)
		db.Want("SELECT * FROM t", "it's|xy|0", "k|k|1", "K|k|2", "k|K|3")
		if db.Server != sqltest.Postgres {
			db.Want("SELECT column_comment FROM information_schema.columns WHERE table_schema = database() AND column_name = 'a'", "Ann's")
		}
	})
}

func TestKeysThatAnAcceptedCollationWouldMergeAreDeadLetters(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (word " + looseText(db) + " UNIQUE, n int CHECK (n > 0))")
		d := newDriver(t, db, totals("word"))
		d.options.AcceptCollation = true
		d.write(`{"word":"key","n":1}`, `{"word":"Key","n":2} => for "key"`, `{"word":"é","n":3}`, `{"word":null,"n":4}`,
			`{"word":"x","n":0} => `+db.Pick("Error", "check"), `{"word":"X","n":5}`)
		d.write(`{"word":"KEY","n":6} => for "key"`, `{"word":"key","n":7}`, `{"word":"e","n":8} => for "é"`, `{"word":null,"n":9}`)
		db.Want("SELECT * FROM t", "key|7", "é|3", "NULL|9", "X|5")

		// A refused result withdraws its old version, which must not be the other key's row.
		result := blocksOf(t, `{"word":"Key","n":1}`)
		result[0].IDs = []string{"Key"}
		must(t, d.deliver(result...))
		d.write(`-{"word":"Key"}`, `-{"word":"é"}`, `{"word":"e","n":8}`)
		db.Want("SELECT * FROM t", "key|7", "e|8", "NULL|9", "X|5")
	})
}

func TestEveryRecordOfAMergedKeyIsADeadLetter(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (id " + db.Pick("decimal(2)", "numeric(2)") + ", word " + looseText(db) + ", n int, PRIMARY KEY (id, word))")
		d := newDriver(t, db, spi.Stream{}, "id", "word")
		d.options.AcceptCollation = true
		d.write(`{"id":1,"word":"a","n":1}`, `{"id":1,"word":"A","n":2} => for "1, a"`, `{"id":1,"word":"A","n":3} => for "1, a"`,
			`{"id":100,"word":"a","n":4} => `+db.Pick("Out of range", "overflow"), `{"id":2,"word":"A","n":5}`)
		db.Want("SELECT * FROM t", "1|a|1", "2|A|5")
	})
}

// counted counts the changes that a writer tries.
type counted struct {
	session
	changes int
}

func (s *counted) apply(ctx context.Context, c *change, rows []*row) error {
	s.changes++
	return s.session.apply(ctx, c, rows)
}

func TestMergedKeysAreFoundWithoutASearch(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (word " + looseText(db) + " PRIMARY KEY, n int)")
		d := newDriver(t, db, totals("word"))
		d.options.AcceptCollation = true
		must(t, d.open())
		w := d.writer.(*writer)
		tries := &counted{session: w.session}
		w.session = tries
		var rows []string
		for i := range 500 {
			rows = append(rows, fmt.Sprintf(`{"word":"w%d","n":1}`, i), fmt.Sprintf(`{"word":"W%d","n":2} => "w%[1]d"`, i))
		}
		d.write(rows...)
		db.Want("SELECT count(*), max(n) FROM t", "500|1")
		if tries.changes != 1 {
			t.Errorf("it took %d changes", tries.changes)
		}
	})
}
