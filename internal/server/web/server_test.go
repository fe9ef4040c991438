package web

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/server/control"
)

var update = flag.Bool("update", false, "rewrite docs/openapi.json")

func TestOpenAPIDocumentIsCurrent(t *testing.T) {
	const path = "../../../docs/openapi.json"
	_, served := send(serve(t, &fake{}), "GET", specPath, "")
	if *update {
		if err := os.WriteFile(path, []byte(served), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if strings.ReplaceAll(string(must(os.ReadFile(path))), "\r\n", "\n") != served {
		t.Error("docs/openapi.json is out of date; run `go test ./internal/server/web -update`")
	}
}

type route struct{ method, path string }

// operations lists every operation of the API that reaches the service, as its own description has them.
func operations(t *testing.T, c *Client) (routes []route) {
	t.Helper()
	var spec struct{ Paths map[string]map[string]any }
	_, text := send(c, "GET", specPath, "")
	if err := json.Unmarshal([]byte(text), &spec); err != nil || len(spec.Paths) == 0 {
		t.Fatalf("no operations in %q: %v", text, err)
	}
	for path, methods := range spec.Paths {
		if path == sessionPath || path == codesPath {
			continue
		}
		for method := range methods {
			routes = append(routes, route{strings.ToUpper(method), strings.ReplaceAll(path, "{name}", "words")})
		}
	}
	return routes
}

func requireProblem(t *testing.T, what any, response *http.Response, body string, status int, text string) {
	t.Helper()
	var problem struct {
		Status int
		Detail string
	}
	err := json.Unmarshal([]byte(body), &problem)
	if err != nil || response.StatusCode != status || problem.Status != status || !strings.Contains(problem.Detail, text) ||
		response.Header.Get("Content-Type") != problemType {
		t.Errorf("%v: got %s, %s, %s; want a problem %d with %q", what, response.Status, response.Header.Get("Content-Type"), body, status, text)
	}
}

func TestEveryRouteNeedsTheToken(t *testing.T) {
	service := &fake{}
	c := serve(t, service)
	for _, r := range append(operations(t, c), route{"GET", specPath}, route{"POST", codesPath}, route{"GET", sessionPath}, route{"POST", "/healthz"}) {
		for _, given := range []string{"", "Bearer", testToken, "Basic " + testToken, "Bearer " + testToken[1:], "Bearer " + testToken + "x"} {
			response, body := send(c, r.method, r.path, "steps:", "Authorization", given)
			requireProblem(t, r, response, body, 401, "token")
		}
		if calls := service.taken(); calls != nil {
			t.Errorf("%v reached the service: %v", r, calls)
		}
	}
}

func TestOnlyItsOwnOriginIsObeyed(t *testing.T) {
	service := &fake{}
	c := serve(t, service)
	for _, r := range append(operations(t, c), route{"OPTIONS", "/api/jobs"}) {
		for _, header := range [][]string{{"Origin", "https://other.example"}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}} {
			response, body := send(c, r.method, r.path, "steps:", header...)
			requireProblem(t, r, response, body, 403, "origin")
			if response.Header.Get("Access-Control-Allow-Origin") != "" || service.taken() != nil {
				t.Errorf("%v with %v was let in", r, header)
			}
		}
		if response, body := send(c, r.method, r.path, "steps:", "Origin", c.server); r.method != "OPTIONS" && (response.StatusCode/100 != 2 || service.taken() == nil) {
			t.Errorf("%v from its own origin: %s %s", r, response.Status, body)
		}
	}
}

func TestHealthNeedsNoTokenAndTellsNothing(t *testing.T) {
	for status, err := range map[int]error{200: nil, 503: errors.New("inner-host is down")} {
		response, body := send(serve(t, &fake{err: err}), "GET", "/healthz", "", "Authorization", "")
		if response.StatusCode != status || strings.Contains(body, "inner-host") {
			t.Errorf("got %s %q, want %d", response.Status, body, status)
		}
	}
}

func TestEveryRouteGivesTheServicesErrorsTheirStatus(t *testing.T) {
	for status, err := range map[int]error{
		400: fmt.Errorf("%w: dir", control.ErrBadRequest), 404: fmt.Errorf("%w: words", control.ErrNotFound), 409: fmt.Errorf("%w: taken", control.ErrConflict),
		422: job.Problems{{File: "job.yaml", Line: 3, Cause: "bad"}}, 503: errors.New("no leader"),
	} {
		c := serve(t, &fake{err: err})
		for _, r := range operations(t, c) {
			response, body := send(c, r.method, r.path, "steps:")
			requireProblem(t, r, response, body, status, err.Error())
		}
	}
}

func TestErrorsHoldNoSecrets(t *testing.T) {
	c := serve(t, &fake{err: errors.New("nats://me:hunter2@host refused " + testToken)})
	for _, body := range []string{
		`{"source": "a"}`, `{"source": "a", "variables": {"A": ["hunter2"]}}`, `{"variables": {"A": "hunter2"}}`,
		`{"source": "hunter2", "other": "hunter2"}`, `{"source": "hunter2"`,
	} {
		response, answer := send(c, "POST", "/api/jobs", body, "Content-Type", jsonType)
		if response.StatusCode < 400 || strings.Contains(answer, "hunter2") || strings.Contains(answer, testToken) {
			t.Errorf("%s: got %s %s", body, response.Status, answer)
		}
	}
}

func TestJobFileCanBeTheWholeBody(t *testing.T) {
	service := &fake{}
	c := serve(t, service)
	want := control.Submission{Source: "steps: [a+b]\n", File: "words.yaml", Dir: "/jobs", Mode: "drain", Reset: []string{"a", "b"}, Restore: "x"}
	// The last is what curl says by default.
	for _, contentType := range []string{"application/yaml", "", "application/x-www-form-urlencoded"} {
		_, body := send(c, "POST", "/api/jobs?name=words&dir=/jobs&mode=drain&reset=a&reset=b&restore=x", want.Source, "Content-Type", contentType)
		if got := service.taken(); !reflect.DeepEqual(got, [][]any{{"submit", want}}) {
			t.Errorf("%q: submitted %v, and answered %s", contentType, got, body)
		}
	}
}

func TestBadRequestsAreRefusedBeforeTheService(t *testing.T) {
	service := &fake{}
	c := serve(t, service)
	for _, test := range []struct {
		method, path, contentType, body string
		status                          int
		text                            string
	}{
		{"POST", "/api/jobs", "", "", 400, "no job file"},
		{"POST", "/api/jobs?mode=twice", "", "a", 400, "follow, drain or once"},
		{"POST", "/api/jobs?mdoe=once", "", "a", 400, `did you mean "mode"`},
		{"POST", "/api/jobs?mode=once;x", "", "a", 400, "query"},
		{"POST", "/api/jobs?name=a/b", "", "a", 400, "slash"},
		{"POST", "/api/jobs?mode=once", jsonType, `{"source": "a"}`, 400, "in the body"},
		{"POST", "/api/jobs", jsonType, `{"source": "a", "mode": "twice"}`, 400, "follow, drain or once"},
		{"POST", "/api/jobs", jsonType + "; charset=utf-8", `{"steps": []}`, 400, "application/yaml"},
		{"POST", "/api/jobs", jsonType, `{"source": "a"} {}`, 400, "more follows"},
		{"POST", "/api/jobs", "multipart/form-data; boundary=x", "a", 400, "--data-binary"},
		{"POST", "/api/jobs", "", strings.Repeat("#", maxSubmission+1), 413, "limit"},
		{"GET", "/api/jobs/words/results?limit=1001", "", "", 400, "from 1 to 1000"},
		{"GET", "/api/jobs/words/dead/recent?skip=some", "", "", 400, "whole number"},
		{"POST", sessionPath, jsonType, `{}`, 400, "either"},
		{"PUT", "/api/jobs", "", "a", 405, specPath},
		{"GET", "/docs", "", "", 404, specPath},
	} {
		response, body := send(c, test.method, test.path, test.body, "Content-Type", test.contentType)
		requireProblem(t, test.path, response, body, test.status, test.text)
		if calls := service.taken(); calls != nil {
			t.Errorf("%s reached the service: %v", test.path, calls)
		}
	}
}

func TestDashboardsQueriesReachTheService(t *testing.T) {
	service := &fake{}
	c := serve(t, service)
	for path, want := range map[string][]any{
		"results": {"browse", "words", inspect.Browsing{Limit: 50}},
		"results?step=top&key=&key=a,b&limit=7&order=n": {"browse", "words", inspect.Browsing{Query: inspect.Query{Step: "top", Keys: []string{"", "a,b"}}, Limit: 7, Order: "n"}},
		"dead/recent?skip=3&limit=4":                    {"recent", "words", 3, 4},
		"dead/recent?skip=&limit=":                      {"recent", "words", 0, 50},
	} {
		_, body := send(c, "GET", "/api/jobs/words/"+path, "")
		if got := service.taken(); !reflect.DeepEqual(got, [][]any{want}) {
			t.Errorf("%s asked for %v, and answered %s", path, got, body)
		}
	}
}

func TestNoJobsIsAnEmptyList(t *testing.T) {
	if _, body := send(serve(t, &fake{}), "GET", "/api/jobs", ""); body != "[]\n" {
		t.Errorf("got %q", body)
	}
}

func TestOutputIsOfTheLastRunByDefault(t *testing.T) {
	service := &fake{}
	send(serve(t, service), "GET", "/api/jobs/words/output", "")
	if got := service.taken(); !reflect.DeepEqual(got, [][]any{{"job", "words"}, {"output", "words", "last"}}) {
		t.Errorf("got %v", got)
	}
}

// sendText writes a request as it is given, and nothing after it.
func sendText(c *Client, line, rest string) (*http.Response, string) {
	conn := must(net.Dial("tcp", strings.TrimPrefix(c.server, "http://")))
	defer conn.Close()
	fmt.Fprintf(conn, "%s\r\nHost: node\r\nAuthorization: Bearer %s\r\n%s", line, testToken, rest)
	_ = conn.(*net.TCPConn).CloseWrite()
	response := must(http.ReadResponse(bufio.NewReader(conn), nil))
	return response, string(must(io.ReadAll(response.Body)))
}

func TestStreamsRefuseAProtocolThatHidesACut(t *testing.T) {
	response, body := sendText(serve(t, &fake{}), "GET /api/jobs/words/backup HTTP/1.0", "\r\n")
	requireProblem(t, "HTTP/1.0", response, body, 505, "HTTP/1.1")
}

func TestBodyThatIsCutOffIsNotUsed(t *testing.T) {
	service := &fake{}
	for _, path := range []string{"/api/backups", "/api/jobs"} {
		response, body := sendText(serve(t, service), "POST "+path+" HTTP/1.1", "Content-Length: 100\r\n\r\nhalf")
		requireProblem(t, path, response, body, 400, "unexpected EOF")
	}
	if calls := service.taken(); calls != nil {
		t.Errorf("got %v", calls)
	}
}
