package sql

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	_ "github.com/weir/weir/formats/parquet"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
	"github.com/weir/weir/plugin/spi"
	_ "github.com/weir/weir/sinks"
	_ "github.com/weir/weir/transforms"
)

func from(db *sqltest.Database, dsn, query string) string {
	return fmt.Sprintf("%s: {dsn: %q, query: %q}", db.Step(), dsn, query)
}

func runOnce(t *testing.T, steps ...string) ([]string, error) {
	var out suite.Output
	text := "timezone: Asia/Kolkata\nsteps:\n  - " + strings.Join(steps, "\n  - ") + "\n  - json_lines\n"
	err := suite.Start(t, t.TempDir(), text, actors.Config{Mode: spi.Once, Stdout: &out}).End()
	return slices.Sorted(slices.Values(out.Rows())), err
}

func wantRows(t *testing.T, got []string, err error, want ...string) {
	t.Helper()
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("got %s (error %v)\nwant %s", got, err, want)
	}
}

func TestColumnsBecomeTypedValues(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec(db.Pick("CREATE TABLE t (id bigint unsigned, price decimal(30,2), ratio float, word text, clock datetime(6), at timestamp NULL, day date, raw blob)",
			"CREATE TABLE t (id numeric, price decimal(30,2), ratio real, word text, clock timestamp, at timestamptz, day date, raw bytea)"),
			db.Pick("SET time_zone = '+00:00'", "SET TIME ZONE 'UTC'"),
			"INSERT INTO t VALUES (18446744073709551615, 1234567890123456789012.50, 1234.5677, '😭', '2020-01-02 03:04:05.5', '2020-01-02 00:00:00', '2020-01-02', "+
				db.Pick("X'FF00'", `'\xff00'`)+"), (NULL, NULL, NULL, '', '9999-12-31 00:00:00', NULL, NULL, 'plain')")
		got, err := runOnce(t, from(db, db.DSN(), "SELECT * FROM t"))
		wantRows(t, got, err,
			`{"id":18446744073709551615,"price":1234567890123456789012.50,"ratio":1234.5677,"word":"😭","clock":"2020-01-01T21:34:05.5Z",`+
				`"at":"2020-01-02T00:00:00Z","day":"2020-01-02","raw":"\\xff00"}`,
			`{"id":null,"price":null,"ratio":null,"word":"","clock":"9999-12-31 00:00:00`+db.Pick(".000000", "")+`","at":null,"day":null,"raw":"plain"}`)
		got, err = runOnce(t, from(db, db.DSN(), "SELECT * FROM t WHERE id = 1;"))
		wantRows(t, got, err)
	})
}

func TestAParquetFolderGetsTheColumnsTypes(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (a smallint, b bigint, c decimal(9,2), d double precision, e date, f text, g "+
			db.Pick("datetime, h blob)", "timestamp, h bytea)"),
			"INSERT INTO t (a, d, f, h) VALUES (1, 2, 'é', "+db.Pick("X'FE01'", `'\xfe01'`)+")")
		folder := t.TempDir()
		text := fmt.Sprintf("steps:\n  - %s\n  - files: {path: %q, format: parquet}\n",
			from(db, db.DSN(), "SELECT * FROM t"), folder)
		if err := suite.Start(t, t.TempDir(), text, actors.Config{Mode: spi.Once}).End(); err != nil {
			t.Fatal(err)
		}
		written, err := os.ReadFile(filepath.Join(folder, "part-0000000001.parquet"))
		reading, planErr := spi.ReadOptions{Format: "parquet"}.PlanFiles(&spi.Planner{Zone: time.UTC})
		if err != nil || planErr != nil {
			t.Fatal(err, planErr)
		}
		file := io.NewSectionReader(bytes.NewReader(written), 0, int64(len(written)))
		decoder, err := reading.OpenFile(file, spi.Projection{All: true}, nil)
		if err != nil {
			t.Fatal(err)
		}
		const want = "map[a:int b:bigint c:decimal d:double e:date f:string g:timestamp h:binary]"
		if got := fmt.Sprint(decoder.(spi.TypedDecoder).Types()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	})
}

func TestQueryThatCannotWorkStopsTheJob(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (n int)", "INSERT INTO t VALUES (1)")
		for query, want := range map[string]string{
			"SELECT * FROM missing": "missing", "SELEKT": "syntax", "SELECT n, n FROM t": "rename one", "DELETE FROM t": "only",
		} {
			if _, err := runOnce(t, from(db, db.DSN(), query)); err == nil || !strings.Contains(strings.ToLower(err.Error()), want) {
				t.Errorf("%s gave %v, want %q", query, err, want)
			}
		}
		db.Want("SELECT * FROM t", "1")
	})
}

func TestLookupReadsATableAcrossABrokenConnection(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE users (id int, name text)", "INSERT INTO users VALUES (7, 'Ann'), (8, 'Bo')")
		proxy, dsn := db.Proxied()
		proxy.LoseReply("FROM users")
		got, err := runOnce(t, from(db, db.DSN(), "SELECT 7 AS id UNION SELECT 9"), "lookup: {by: id, from: {"+from(db, dsn, "SELECT * FROM users")+"}}")
		if wantRows(t, got, err, `{"id":7,"name":"Ann"}`, `{"id":9,"name":null}`); proxy.Lost() != 1 {
			t.Error("the connection did not break")
		}
	})
}

func TestConformance(t *testing.T) {
	for _, server := range sqltest.Servers {
		t.Run(string(server), func(t *testing.T) {
			suite.Run(t, suite.Target{Row: server.Step(), Kind: suite.Query, Buffers: 12 << 20, New: func(t testing.TB) suite.Source {
				db := server.New(t)
				db.Exec("CREATE TABLE t (line " + db.Pick("longtext", "text") + ")")
				proxy, dsn := db.Proxied()
				proxy.Down()
				return suite.Source{
					Step: db.Step(), Options: fmt.Sprintf("dsn: %q, query: SELECT line FROM t", dsn), Start: proxy.Up, Stop: proxy.Down,
					Send: func(_ context.Context, messages [][]byte) int {
						var inserts []string
						for part := range slices.Chunk(messages, 1000) {
							values := make([]string, len(part))
							for i, message := range part {
								values[i] = fmt.Sprintf(db.Pick("(X'%x')", `(convert_from('\x%x', 'UTF8'))`), message)
							}
							inserts = append(inserts, "INSERT INTO t VALUES "+strings.Join(values, ","))
						}
						db.Exec(inserts...)
						return len(messages)
					},
				}
			}})
		})
	}
}
