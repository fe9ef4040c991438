package redis

import (
	"slices"
	"strings"
	"testing"

	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestRedisKeepsItsPromise(t *testing.T) {
	testserver.Address(t, "WEIR_TEST_REDIS")
	for _, option := range []string{"hash", "prefix"} {
		t.Run(option, func(t *testing.T) {
			losses := map[string][]string{"hash": {"rows", "rows and markers"}, "prefix": {"rows and markers"}}[option]
			suite.Run(t, suite.Target{Step: "redis", Losses: losses, New: func(t testing.TB, shape suite.Shape) suite.Destination {
				c, name := shared(t)
				proxy := testserver.NewProxy(t, c.host)
				read := map[string]func(string) map[string]string{"hash": c.hash, "prefix": c.under}[option]
				return suite.Destination{
					Options: map[string]any{"url": strings.Replace(c.url, c.host, proxy.Address(), 1), option: name},
					Faults:  proxy, Marks: []string{"\r\nexec\r\n"},
					Lose: func(way string) error {
						c.unlink(map[string]string{"rows": name, "rows and markers": "*" + name + "*"}[way])
						return nil
					},
					Read: func() ([]suite.Row, error) { return rowsOf(read(name), shape) },
				}
			}})
		})
	}
}

// rowsOf takes keys and values apart as the manual describes them.
func rowsOf(stored map[string]string, shape suite.Shape) (rows []suite.Row, err error) {
	values := slices.DeleteFunc(slices.Clone(shape.Fields), func(field string) bool { return slices.Contains(shape.Identity, field) })
	for key, value := range stored {
		row := suite.Row{}
		if len(values) > 1 {
			objects, err := suite.JSONRows([]byte(value))
			if err != nil {
				return nil, err
			}
			row = objects[0]
		} else if value != "" {
			row[values[0]] = value
		}
		parts := strings.SplitN(key, "|", len(shape.Identity))
		for i, field := range shape.Identity {
			if parts[i] != `\N` {
				row[field] = strings.Replace(parts[i], `\\N`, `\N`, 1)
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}
