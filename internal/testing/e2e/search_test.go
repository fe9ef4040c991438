package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// index is an index of a search server that belongs to one test.
type index struct {
	t         testing.TB
	url, name string
	// reader, if set, is where the server's own Java client gives the documents of an index.
	reader string
}

// withEachSearchServer runs a test against a simulated server, and against each real one that there is.
func withEachSearchServer(t *testing.T, test func(t *testing.T, x index)) {
	t.Run("simulated", func(t *testing.T) {
		t.Parallel()
		test(t, newSimulatedSearch(t).index)
	})
	for name, variable := range map[string]string{
		"opensearch":      "WEIR_TEST_ELASTICSEARCH",
		"elasticsearch-2": "WEIR_TEST_ELASTICSEARCH_2",
		"elasticsearch-7": "WEIR_TEST_ELASTICSEARCH_7",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			x := index{t: t, url: testserver.Address(t, variable), name: testserver.Name()}
			if name != "opensearch" {
				x.reader = testserver.Address(t, variable+"_READER")
			}
			t.Cleanup(func() { x.call(http.MethodDelete, "?ignore_unavailable=true") })
			test(t, x)
		})
	}
}

func (x index) env() []string { return []string{"ELASTICSEARCH_URL=" + x.url, "INDEX=" + x.name} }

func (x index) call(method, rest string) string {
	x.t.Helper()
	request, err := http.NewRequest(method, strings.TrimSuffix(x.url, "/")+"/"+x.name+rest, nil)
	must(x.t, err)
	response, err := http.DefaultClient.Do(request)
	must(x.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		x.t.Fatalf("%s %s: %s %s %v", method, rest, response.Status, body, err)
	}
	return string(body)
}

type searchHit struct {
	Source json.RawMessage `json:"_source"`
}

type searchAnswer struct{ Hits struct{ Hits []searchHit } }

func (x index) documents() (sources []string) {
	x.t.Helper()
	if x.reader != "" {
		x.url = x.reader
		return lines(x.call(http.MethodGet, ""))
	}
	x.call(http.MethodPost, "/_refresh")
	for _, hit := range decode[searchAnswer](x.t, x.call(http.MethodGet, "/_search?size=10000"))[0].Hits.Hits {
		sources = append(sources, string(hit.Source))
	}
	return sources
}

// simulatedSearch is a server with one index. It knows only bulk writes with external versions, reads by id,
// and a search for all.
type simulatedSearch struct {
	index
	// down makes it answer that it is unavailable.
	down atomic.Bool

	mu       sync.Mutex
	versions map[string]uint64
	sources  map[string]json.RawMessage
}

func newSimulatedSearch(t testing.TB) *simulatedSearch {
	s := &simulatedSearch{versions: map[string]uint64{}, sources: map[string]json.RawMessage{}}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.index = index{t: t, url: server.URL, name: "simulated"}
	return s
}

func (s *simulatedSearch) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case err != nil || s.down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/_bulk":
		fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(s.bulk(lines(string(body))), ","))
	case strings.HasSuffix(r.URL.Path, "/_mget"):
		var wanted struct{ IDs []string }
		_ = json.Unmarshal(body, &wanted)
		var found []map[string]any
		for _, id := range wanted.IDs {
			found = append(found, map[string]any{"_id": id, "found": s.sources[id] != nil})
		}
		_ = json.NewEncoder(w).Encode(map[string]any{"docs": found})
	case strings.HasSuffix(r.URL.Path, "/_search"):
		var answer searchAnswer
		for _, source := range s.sources {
			answer.Hits.Hits = append(answer.Hits.Hits, searchHit{source})
		}
		_ = json.NewEncoder(w).Encode(answer)
	default:
		fmt.Fprint(w, `{"version":{"number":"8.19.0"}}`)
	}
}

func (s *simulatedSearch) bulk(rest []string) (items []string) {
	for len(rest) > 1 {
		var action struct {
			Index struct {
				ID      string `json:"_id"`
				Version uint64
			}
		}
		if err := json.Unmarshal([]byte(rest[0]), &action); err != nil || action.Index.ID == "" {
			s.t.Errorf("not an index action: %s", rest[0])
		}
		id, version, item := action.Index.ID, action.Index.Version, `{"index":{"status":201}}`
		if version >= s.versions[id] {
			s.versions[id], s.sources[id] = version, json.RawMessage(rest[1])
		} else {
			item = fmt.Sprintf(`{"index":{"status":409,"error":{"type":"version_conflict_engine_exception",`+
				`"reason":"version conflict, current version [%d] is higher than the one provided [%d]"}}}`, s.versions[id], version)
		}
		items, rest = append(items, item), rest[2:]
	}
	return items
}
