package hive

import (
	"fmt"
	"strings"
	"testing"

	suite "github.com/weir/weir/internal/conformance/sinks"
)

func TestHiveKeepsItsPromise(t *testing.T) {
	suite.Run(t, suite.Target{Step: "hive", Hooks: true, Slow: true, Lacks: suite.Order, Unfit: `{"n":"many","word":"w"}`, New: func(t testing.TB, shape suite.Shape) suite.Destination {
		f := newFixture(t)
		proxy := f.proxy()
		destination := suite.Destination{
			Options: map[string]any{"dsn": f.sink.DSN, "table": f.sink.Table, "roll": "0s"}, Faults: proxy,
			Read: func() ([]suite.Row, error) {
				rows, err := f.rows()
				if err != nil {
					return nil, err
				}
				return suite.JSONRows([]byte(strings.NewReplacer(`,"_deleted":false`, "", ".000000000000000000", "").Replace(strings.Join(rows, "\n"))))
			},
		}
		if shape.Hooks {
			runs := newFixture(t)
			runs.exec("CREATE TABLE @ (hook STRING) USING parquet")
			for _, hook := range []string{"before", "after"} {
				destination.Options[hook] = fmt.Sprintf("INSERT INTO %s VALUES ('%s')", runs.sink.Table, hook)
			}
			destination.HookRuns = func() (before, after int) {
				rows, err := runs.rows()
				must(t, err)
				return strings.Count(fmt.Sprint(rows), "before"), strings.Count(fmt.Sprint(rows), "after")
			}
		}
		return destination
	}})
}
