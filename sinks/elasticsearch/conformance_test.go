package elasticsearch

import (
	"net/url"
	"testing"

	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	"github.com/weir/weir/internal/testing/testserver"
)

func target(newJob func(testing.TB) *job) suite.Target {
	newDestination := func(t testing.TB, _ suite.Shape) suite.Destination {
		j := newJob(t)
		address, err := url.Parse(j.sink.URL)
		expect(t, err, nil)
		proxy := testserver.NewProxy(t, address.Host)
		address.Host = proxy.Address()
		return suite.Destination{
			Options: map[string]any{"url": address.String(), "index": j.sink.Index}, Faults: proxy, Marks: []string{"POST /_bulk"},
			Lose: func(way string) error {
				j.lose(way)
				return nil
			},
			Read: func() ([]suite.Row, error) {
				var sources []byte
				for _, source := range j.sourcesIn(j.sink.Index) {
					sources = append(sources, source...)
				}
				return suite.JSONRows(sources)
			},
		}
	}
	return suite.Target{Step: "elasticsearch", Unfit: `{"n":"many","word":"x"}`, Losses: losses, New: newDestination}
}

func TestThePromiseHoldsOnASimulatedServer(t *testing.T) {
	suite.Run(t, target(func(t testing.TB) *job { return newJob(t, newFake(t, releases[0]).URL) }))
}

func TestThePromiseHoldsOnARealServer(t *testing.T) {
	for _, server := range realServers {
		t.Run(server.name, func(t *testing.T) {
			testserver.Address(t, server.variable)
			suite.Run(t, target(server.newJob))
		})
	}
}
