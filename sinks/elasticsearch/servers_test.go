package elasticsearch

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// realServer is one that a script in .ci/servers starts.
type realServer struct {
	name, variable string
	// hasReader says that the server's own Java client is served at the variable's name with _READER.
	hasReader bool
}

var (
	openSearch     = realServer{name: "opensearch", variable: "WEIR_TEST_ELASTICSEARCH"}
	elasticsearch2 = realServer{name: "elasticsearch-2", variable: "WEIR_TEST_ELASTICSEARCH_2", hasReader: true}
	elasticsearch7 = realServer{name: "elasticsearch-7", variable: "WEIR_TEST_ELASTICSEARCH_7", hasReader: true}
	realServers    = []realServer{openSearch, elasticsearch2, elasticsearch7}
	// laterServers have composable templates, and a limit on fields.
	laterServers = []realServer{openSearch, elasticsearch7}
)

// newJob returns a job for the server, whose indexes are deleted when the test ends.
func (s realServer) newJob(t testing.TB) *job {
	j := newJob(t, testserver.Address(t, s.variable))
	j.real = s
	prefix := j.sink.Index
	t.Cleanup(func() {
		var made object
		expect(t, json.Unmarshal(j.request("GET", prefix+"*/_settings", ""), &made), nil)
		for index := range made {
			j.request("DELETE", indexPath(index)[1:], "")
		}
	})
	return j
}

func on(t *testing.T, servers []realServer, test func(t *testing.T, j *job)) {
	for _, server := range servers {
		t.Run(server.name, func(t *testing.T) {
			t.Parallel()
			test(t, server.newJob(t))
		})
	}
}

func onRealServers(t *testing.T, test func(t *testing.T, j *job)) { on(t, realServers, test) }

// onEveryServer runs test against a fake of each release, and against the real servers.
func onEveryServer(t *testing.T, test func(t *testing.T, j *job)) {
	for _, r := range releases {
		t.Run(r.distribution+r.number, func(t *testing.T) { test(t, newJob(t, newFake(t, r).URL)) })
	}
	onRealServers(t, test)
}

// typed puts mappings under the sink's default type, for a real server that has types.
func (j *job) typed(mappings string) string {
	if j.real == elasticsearch2 {
		return `{"doc":` + mappings + `}`
	}
	return mappings
}

// sourcesIn returns the documents of an index.
func (j *job) sourcesIn(index string) (sources []string) {
	j.Helper()
	if j.real.hasReader {
		reader := testserver.Address(j, j.real.variable+"_READER")
		lines := string(j.fetch("GET", reader+"/"+url.PathEscape(index), ""))
		return strings.FieldsFunc(lines, func(r rune) bool { return r == '\n' })
	}
	j.request("POST", index+"/_refresh?ignore_unavailable=true", "")
	var answer struct{ Hits struct{ Hits []fakeDocument } }
	expect(j, json.Unmarshal(j.request("POST", index+"/_search?ignore_unavailable=true", `{"size":10000}`), &answer), nil)
	for _, hit := range answer.Hits.Hits {
		sources = append(sources, string(hit.Source))
	}
	return sources
}
