package sql

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"

	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
)

func TestConformance(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		suite.Run(t, suite.Target{
			Step: db.Step(), Hooks: true, Unfit: `{"n":-1,"word":"below zero"}`,
			Losses: []string{"delete", "drop", "make anew", "truncate"},
			New:    func(t testing.TB, shape suite.Shape) suite.Destination { return destination(t, db.New(t), shape) },
		})
	})
}

func destination(t testing.TB, db *sqltest.Database, shape suite.Shape) suite.Destination {
	proxy, dsn := db.Proxied()
	options := map[string]any{"dsn": dsn, "table": "results"}
	if shape.Refuses {
		db.Exec("CREATE TABLE results (id bigint, n bigint CHECK (n >= 0), word text)")
	}
	if shape.Hooks {
		db.Exec("CREATE TABLE hooks (name text, n int)")
		options["before"], options["after"] = "INSERT INTO hooks VALUES ('before', 1)", []string{"INSERT INTO hooks VALUES ('after', 1)"}
	}
	fields := slices.DeleteFunc(slices.Clone(shape.Fields), func(field string) bool { return strings.HasPrefix(field, "window_") })
	var inHex []string
	for _, field := range fields {
		inHex = append(inHex, fmt.Sprintf(db.Pick("HEX(CAST(results.%s AS CHAR))", "encode(convert_to(results.%s::text, 'UTF8'), 'hex')"), field))
	}
	return suite.Destination{
		Options: options, Faults: proxy, Marks: []string{"RELEASE SAVEPOINT", "COMMIT"},
		Lose: func(way string) error {
			db.Exec(losses(db, "results")[way])
			return nil
		},
		HookRuns: func() (before, after int) {
			rows, err := db.Read("SELECT name FROM hooks")
			must(t, err)
			all := strings.Join(rows, " ")
			return strings.Count(all, "before"), strings.Count(all, "after")
		},
		Read: func() ([]suite.Row, error) {
			lines, err := db.Read("SELECT " + strings.Join(inHex, ", ") + " FROM results")
			rows := make([]suite.Row, len(lines))
			for i, line := range lines {
				rows[i] = suite.Row{}
				for j, value := range strings.Split(line, "|") {
					if text, err := hex.DecodeString(value); err == nil { // all but NULL
						rows[i][fields[j]] = strings.TrimSuffix(string(text), noFraction)
					}
				}
			}
			return rows, err
		},
	}
}
