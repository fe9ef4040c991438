package hbase

import (
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/conformance/realhbase"
	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestHBaseKeepsItsPromiseWithTheFake(t *testing.T) {
	t.Parallel()
	suite.Run(t, target(fakeSite))
}

func TestHBaseKeepsItsPromise(t *testing.T) {
	t.Parallel()
	realhbase.Open(t)
	suite.Run(t, target(realSite))
}

func target(newSite func(testing.TB) site) suite.Target {
	return suite.Target{
		Step: "hbase", Unfit: `{"n":0,"word":"` + strings.Repeat("x", realhbase.GatewayCell) + `"}`, Losses: losses,
		New: func(t testing.TB, _ suite.Shape) suite.Destination {
			s := newSite(t)
			proxy := testserver.NewProxy(t, s.address)
			return suite.Destination{
				Options: map[string]any{"url": proxy.Address(), "table": s.table}, Faults: proxy, Marks: []string{`{"Row":`},
				Read: func() (rows []suite.Row, err error) {
					cells := s.Cells(s.table)
					for i, c := range cells {
						if i == 0 || c.Row != cells[i-1].Row {
							rows = append(rows, suite.Row{})
						}
						rows[len(rows)-1][strings.TrimPrefix(c.Column, "cf:")] = c.Value
					}
					return rows, nil
				},
				Lose: func(way string) error {
					s.lose(way)
					return nil
				},
			}
		},
	}
}
