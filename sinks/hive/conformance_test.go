package hive

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/clients/hive"
	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	"github.com/weir/weir/internal/testing/testserver/hivetest"
)

func TestHiveKeepsItsPromise(t *testing.T) {
	hivetest.Each(t, func(t *testing.T, server *hivetest.Server) {
		suite.Run(t, suite.Target{
			Step: "hive", Hooks: true, Lacks: suite.Order, Unfit: `{"n":"many","word":"w"}`, Losses: []string{"DROP TABLE"},
			New: func(t testing.TB, shape suite.Shape) suite.Destination { return newDestination(t, server, shape) },
		})
	})
}

func newDestination(t testing.TB, server *hivetest.Server, shape suite.Shape) suite.Destination {
	f := onHive(t, server)
	proxy := f.proxy()
	destination := suite.Destination{
		Options: map[string]any{"dsn": f.sink.DSN, "table": f.sink.Table, "roll": "0s"}, Faults: proxy,
		Read: func() ([]suite.Row, error) { return readTable(server, f.sink.Table) },
		Lose: func(statement string) error {
			_, _, err := server.Query(statement + " " + f.sink.Table)
			return err
		},
	}
	if !shape.Hooks {
		return destination
	}
	// Each run of a hook loads one more copy of a file, which takes Hive no job.
	runs := server.Table(t)
	server.Run(t, "CREATE TABLE "+runs+" (hook STRING)")
	for _, hook := range []string{"before", "after"} {
		path := filepath.Join(t.TempDir(), hook)
		must(t, os.WriteFile(path, []byte(hook+"\n"), 0o644))
		destination.Options[hook] = fmt.Sprintf("LOAD DATA LOCAL INPATH %s INTO TABLE %s", hive.Literal(path), runs)
	}
	destination.HookRuns = func() (before, after int) {
		all := fmt.Sprint(server.Run(t, "SELECT * FROM "+runs))
		return strings.Count(all, "before"), strings.Count(all, "after")
	}
	return destination
}

func readTable(server *hivetest.Server, table string) (rows []suite.Row, err error) {
	names, found, err := server.Query("SELECT * FROM " + table)
	if err != nil && missingTable.MatchString(err.Error()) {
		return nil, nil
	}
	for _, values := range found {
		row := suite.Row{}
		for i, value := range values {
			if value != nil {
				row[names[i]] = strings.TrimSuffix(*value, ".000000000000000000")
			}
		}
		rows = append(rows, row)
	}
	return rows, err
}
