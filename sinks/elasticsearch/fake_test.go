package elasticsearch

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// release is a server's version, with the rules that it has.
type release struct {
	number, distribution string
	needsType            bool
	// second says that it is Elasticsearch 2, which has no keywords and takes no dots in names.
	second     bool
	serverless bool
	conflict   string
}

const (
	oldConflict = "[doc][%s]: version conflict, current [%d], provided [%d]"
	newConflict = "[%s]: version conflict, current version [%d] is higher than the one provided [%d]"
)

var (
	latest     = release{number: "9.1.0", conflict: newConflict}
	serverless = release{number: "8.11.0", serverless: true, conflict: newConflict}
	releases   = []release{
		{number: "2.1.2", needsType: true, second: true, conflict: oldConflict},
		{number: "5.6.16", needsType: true, conflict: newConflict},
		{number: "6.8.23", needsType: true, conflict: newConflict},
		{number: "7.17.0", conflict: newConflict},
		{number: "8.19.0", conflict: newConflict},
		latest,
		serverless,
		{number: "2.19.0", distribution: "opensearch", conflict: newConflict},
		{number: "3.5.0-SNAPSHOT", distribution: "opensearch", conflict: newConflict},
	}
)

type fakeDocument struct {
	Index  string          `json:"_index"`
	ID     string          `json:"_id"`
	Source json.RawMessage `json:"_source"`
	Stored uint64          `json:"_version"`
}

type fakeIndex struct {
	Settings object `json:"settings"`
	Mappings object `json:"mappings"`
}

func newFakeIndex() *fakeIndex {
	created := strconv.FormatInt(time.Now().UnixMilli(), 10)
	return &fakeIndex{Settings: object{"index.uuid": rand.Text(), "index.creation_date": created}, Mappings: object{}}
}

// fake is a server whose searches see only what was there at the last refresh, and whose field n is a number.
type fake struct {
	release
	*httptest.Server

	sync.Mutex
	indexes              map[string]*fakeIndex
	documents, refreshed map[address]fakeDocument
	scrolling            []fakeDocument
	// sent has the ids of each bulk request that was read, and types each _type in them.
	sent  [][]string
	types map[string]bool
	// intercept may answer a request, and item an action, in the server's place. A status of 0 leaves it alone.
	intercept func(r *http.Request) (status int, body any)
	item      func(id string) (status int, body any)
}

func newFake(t testing.TB, r release) *fake {
	f := &fake{release: r, indexes: map[string]*fakeIndex{}, documents: map[address]fakeDocument{}, types: map[string]bool{}}
	f.Server = httptest.NewServer(f)
	t.Cleanup(f.Close)
	return f
}

func problem(status int, kind, reason string) (int, any) {
	return status, object{"status": status, "error": object{"type": kind, "reason": reason}}
}

func (f *fake) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.Lock()
	defer f.Unlock()
	body, _ := io.ReadAll(r.Body)
	status, answer := 0, any(nil)
	if f.intercept != nil {
		status, answer = f.intercept(r)
	}
	if status == 0 {
		status, answer = f.route(r, body)
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer)
}

func (f *fake) route(r *http.Request, body []byte) (int, any) {
	index, verb, _ := strings.Cut(r.URL.Path[1:], "/")
	switch {
	case len(body) > 0 && strings.Contains(r.Header.Get("Content-Type"), "compatible-with"):
		return 406, nil
	case index == "":
		return 200, object{"version": object{"number": f.number, "distribution": f.distribution}}
	case index == "_bulk":
		return f.bulk(string(body))
	case index == "_search":
		return f.nextPage(pageSize)
	case r.Method == http.MethodPut && verb == "":
		return f.create(index, body)
	case strings.HasSuffix(verb, "_mget"):
		return f.get(index, body)
	case f.indexes[index] == nil && r.URL.Query().Has("ignore_unavailable"):
	case f.indexes[index] == nil:
		return problem(404, "index_not_found_exception", "no such index")
	case r.Method == http.MethodDelete:
		delete(f.indexes, index)
		maps.DeleteFunc(f.documents, func(at address, _ fakeDocument) bool { return at.index == index })
		maps.DeleteFunc(f.refreshed, func(at address, _ fakeDocument) bool { return at.index == index })
	case r.Method == http.MethodGet:
		return 200, object{index: f.indexes[index]}
	case strings.HasPrefix(verb, "_mapping"):
		return f.putMapping(f.indexes[index], verb, body)
	case verb == "_settings":
		_ = json.Unmarshal(body, &f.indexes[index].Settings)
	case verb == "_refresh":
		f.refreshed = maps.Clone(f.documents)
	case verb == "_search":
		return f.search(index, body)
	}
	return 200, object{}
}

func (f *fake) create(index string, body []byte) (int, any) {
	made := newFakeIndex()
	_ = json.Unmarshal(body, made)
	typeless := made.Mappings["dynamic_templates"] != nil || made.Mappings["properties"] != nil
	switch {
	case f.indexes[index] != nil:
		return problem(400, "resource_already_exists_exception", index)
	case f.serverless && made.Settings["index.gc_deletes"] != nil:
		const reason = "Settings [index.gc_deletes] are not available when running in serverless mode"
		return problem(400, "illegal_argument_exception", reason)
	case len(made.Mappings) > 0 && typeless == f.needsType:
		return problem(400, "mapper_parsing_exception", "Root mapping definition has unsupported parameters")
	}
	f.indexes[index] = made
	return 200, object{}
}

func (f *fake) putMapping(index *fakeIndex, verb string, body []byte) (int, any) {
	mappings := index.Mappings
	_, mappingType, typed := strings.Cut(verb, "/")
	if typed {
		mappings, _ = mappings[mappingType].(object)
	}
	switch {
	case typed != f.needsType || mappings == nil:
		return problem(400, "action_request_validation_exception", "mapping type is missing")
	case strings.Contains(string(body), textTemplate) && strings.Contains(string(body), `"type":"keyword"`) == f.second:
		return problem(400, "mapper_parsing_exception", "No handler for type")
	}
	_ = json.Unmarshal(body, &mappings)
	return 200, object{}
}

func (f *fake) get(index string, body []byte) (int, any) {
	var request struct{ IDs []string }
	_ = json.Unmarshal(body, &request)
	var found []object
	for _, id := range request.IDs {
		document := object{"_id": id, "found": f.documents[address{index, id}].Source != nil}
		if f.indexes[index] == nil {
			document = object{"_id": id, "error": object{"type": "index_not_found_exception", "reason": "no such index"}}
		}
		found = append(found, document)
	}
	return 200, object{"docs": found}
}

type fakeAction struct {
	fakeDocument
	Type        string `json:"_type"`
	Version     uint64
	VersionType string `json:"version_type"`
}

func (f *fake) bulk(body string) (int, any) {
	var items []object
	var ids []string
	seen := map[address]bool{}
	for lines := strings.Split(body, "\n"); len(lines) > 1; lines = lines[1:] {
		var line map[string]fakeAction
		if err := json.Unmarshal([]byte(lines[0]), &line); err != nil {
			return problem(400, "illegal_argument_exception", "Malformed action/metadata line")
		}
		for verb, a := range line {
			// Somebody else's delete has no version.
			if verb == "delete" && a.VersionType == "" {
				a.Version, a.VersionType = f.documents[address{a.Index, a.ID}].Stored+1, "external_gte"
			}
			badType := (a.Type != "") != f.needsType || f.number < "6" && strings.HasPrefix(a.Type, "_")
			if badType || a.ID == "" || len(a.ID) > 512 || a.VersionType != "external_gte" || seen[address{a.Index, a.ID}] {
				return problem(400, "action_request_validation_exception", lines[0])
			}
			if verb == "index" {
				a.Source, lines = json.RawMessage(lines[1]), lines[1:]
			}
			_, item := f.apply(a)
			seen[address{a.Index, a.ID}] = true
			items, ids, f.types[a.Type] = append(items, object{verb: item}), append(ids, a.ID), true
		}
	}
	f.sent = append(f.sent, ids)
	return 200, object{"items": items}
}

var dottedName = regexp.MustCompile(`[{,]"[^"]*\.[^"]*":`)

func (f *fake) apply(a fakeAction) (int, any) {
	if f.item != nil {
		if status, body := f.item(a.ID); status != 0 {
			return status, body
		}
	}
	at, status := address{a.Index, a.ID}, 201
	held := f.documents[at]
	switch {
	case strings.Contains(string(a.Source), `"n":"`):
		return problem(400, "mapper_parsing_exception", "failed to parse field [n]")
	case f.second && dottedName.Match(a.Source):
		return problem(400, "mapper_parsing_exception", "Field name cannot contain '.'")
	case strings.HasPrefix(string(a.Source), `{"_id":`):
		return problem(400, "mapper_parsing_exception", "Field [_id] is a metadata field")
	case held.Stored > a.Version:
		return problem(409, "version_conflict_engine_exception", fmt.Sprintf(f.conflict, a.ID, held.Stored, a.Version))
	case a.Source == nil && held.Source == nil:
		status = 404
	}
	a.Stored = a.Version
	f.documents[at] = a.fakeDocument
	if f.indexes[a.Index] == nil {
		f.indexes[a.Index] = newFakeIndex()
	}
	return status, object{"status": status}
}

func (f *fake) search(index string, body []byte) (int, any) {
	var request struct {
		Size  int
		Query struct {
			Bool struct {
				MustNot struct{ Term map[string]string } `json:"must_not"`
			}
		}
	}
	_ = json.Unmarshal(body, &request)
	f.scrolling = nil
	for _, document := range f.refreshed {
		matches := document.Index == index && document.Source != nil
		for field, value := range request.Query.Bool.MustNot.Term {
			matches = matches && !strings.Contains(string(document.Source), fmt.Sprintf("%q:%q}", field, value))
		}
		if matches {
			f.scrolling = append(f.scrolling, document)
		}
	}
	return f.nextPage(request.Size)
}

func (f *fake) nextPage(size int) (int, any) {
	hits := f.scrolling[:min(size, len(f.scrolling))]
	f.scrolling = f.scrolling[len(hits):]
	return 200, object{"_scroll_id": "scroll", "hits": object{"hits": hits}}
}
