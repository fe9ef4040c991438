package elasticsearch

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

var oneRow = spi.Delivery{Sequence: 1, Blocks: []*record.Block{row("a", `{"n":1}`)}}

func TestOnlyFailedItemsAreSentAgain(t *testing.T) {
	f := newFake(t, latest)
	failing, whole := map[string]int{"b": 429, "c": 503}, []int{0, 429, 413}
	f.item = func(id string) (int, any) {
		defer delete(failing, id)
		return problem(failing[id], "es_rejected_execution_exception", "busy")
	}
	f.intercept = func(r *http.Request) (status int, _ any) {
		if r.URL.Path == "/_bulk" && len(whole) > 0 {
			status, whole = whole[0], whole[1:]
		}
		return status, nil
	}
	j := newJob(t, f.URL)
	expect(t, len(j.batch(1, row("a", `{"n":1}`), row("b", `{"n":2}`), row("c", `{"n":3}`))), 0)
	expect(t, f.sent, [][]string{{"a", "b", "c"}, {"b"}, {"c"}})
	j.expectDocuments(`{"n":1}`, `{"n":2}`, `{"n":3}`)
}

func TestADocumentThatLosesARaceToMapAFieldIsSentAgainButNotForEver(t *testing.T) {
	f := newFake(t, releases[0])
	f.item = func(id string) (int, any) {
		if id == "a" && len(f.sent) > 0 {
			return 0, nil
		}
		return problem(400, "merge_mapping_exception", "mapper [k] of different type, current_type [string], merged_type [long]")
	}
	j := newJob(t, f.URL)
	j.sink.Key, j.input = []string{"k"}, spi.Stream{}
	refused := j.batch(1, plain(`{"k":"a"}`), plain(`{"k":"b"}`))
	expect(t, []int{len(refused), refused[0].Block, len(f.sent)}, []int{1, 1, 1 + mostRaces})
	j.expectDocuments(`{"k":"a"}`)
}

func TestADocumentThatIsTooLargeIsRefused(t *testing.T) {
	f := newFake(t, latest)
	f.intercept = func(r *http.Request) (int, any) {
		if r.URL.Path == "/_bulk" && r.ContentLength > 1000 {
			return 413, nil
		}
		return 0, nil
	}
	j := newJob(t, f.URL)
	refused := j.batch(1, plain(`{"n":1}`), plain(`{"w":"`+strings.Repeat("x", 9000)+`"}`), plain(`{"n":2}`))
	expect(t, []int{len(refused), refused[0].Block}, []int{1, 1})
	expectError(t, refused[0].Reason, "9008 bytes")
	j.expectDocuments(`{"n":1}`, `{"n":2}`)
}

func TestTheServersTroublesAreErrorsToRetry(t *testing.T) {
	for _, trouble := range []failure{
		{status: 401, kind: "security_exception", reason: "unable to authenticate"},
		{status: 403, kind: "cluster_block_exception", reason: "index write (api)"},
		{status: 429, kind: "cluster_block_exception", reason: "disk usage exceeded flood-stage watermark"},
		{status: 400, kind: "index_closed_exception", reason: "closed"},
		{status: 400, kind: "illegal_argument_exception", reason: "no write index is defined for alias [calls]"},
		{status: 404, kind: "index_not_found_exception", reason: "no such index"},
	} {
		f := newFake(t, latest)
		f.item = func(string) (int, any) { return problem(trouble.status, trouble.kind, trouble.reason) }
		j := newJob(t, f.URL)
		j.batch(0)
		j.writer.(*writer).bulk.patience = time.Nanosecond
		_, err := j.try(oneRow)
		expectError(t, err, trouble.reason)
		expect(t, spi.IsFatal(err), false)
	}
}

func TestTheTypeIsSentOnlyWhereItIsNeeded(t *testing.T) {
	for _, r := range releases {
		f := newFake(t, r)
		j, want := newJob(t, f.URL), ""
		j.sink.Type = "calls"
		if r.needsType {
			want = "calls"
		}
		j.batch(1, plain(`{}`))
		expect(t, slices.Collect(maps.Keys(f.types)), []string{want})
	}
}

func TestWritingNeedsNoOtherRightAndMayLoseTheRaceToCreate(t *testing.T) {
	for name, intercept := range map[string]func(*http.Request) (int, any){
		"rights": func(r *http.Request) (int, any) {
			if r.URL.Path == "/_bulk" || r.URL.Query().Has("ignore_unavailable") {
				return 0, nil
			}
			return problem(403, "security_exception", "unauthorized")
		},
		"race": func(r *http.Request) (int, any) {
			if r.Method == http.MethodPut && strings.Count(r.URL.Path, "/") == 1 {
				return problem(400, "index_already_exists_exception", "made meanwhile")
			}
			return 0, nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFake(t, latest)
			f.intercept = intercept
			j := newJob(t, f.URL)
			j.batch(1, plain(`{"n":1}`))
			j.expectDocuments(`{"n":1}`)
		})
	}
}

func TestAPlusInANameStaysEscapedBehindAProxysPath(t *testing.T) {
	f := newFake(t, latest)
	var paths []string
	f.intercept = func(r *http.Request) (int, any) {
		paths = append(paths, r.RequestURI)
		r.URL.Path = strings.TrimPrefix(r.URL.Path, "/a b")
		return 0, nil
	}
	j := newJob(t, f.URL+"/a%20b/")
	j.sink.Index = "c+d"
	j.batch(1, plain(`{"n":1}`))
	expect(t, slices.Contains(paths, "/a%20b/c%2Bd/_mapping"), true)
	expect(t, len(f.sent), 1)
}

func TestElasticsearch1IsRefused(t *testing.T) {
	_, err := newJob(t, newFake(t, release{number: "1.7.6"}).URL).try(oneRow)
	expectError(t, err, "Elasticsearch 1.7; the oldest that works is 2.1")
	expect(t, spi.IsFatal(err), true)
}

func TestSecretsAreSentAndNeverShown(t *testing.T) {
	f := newFake(t, latest)
	var sent string
	f.intercept = func(r *http.Request) (int, any) {
		sent = r.Header.Get("Authorization")
		return 401, "a proxy says: " + sent + " is wrong"
	}
	host := strings.TrimPrefix(f.URL, "http://")
	for _, c := range []struct {
		sink Sink
		want string
	}{
		{Sink{URL: "http://me:s3cret@" + host}, "Basic bWU6czNjcmV0"},
		{Sink{URL: host + "/", User: "me", Password: "s3cret"}, "Basic bWU6czNjcmV0"},
		{Sink{URL: f.URL, APIKey: "me:s3cret"}, "ApiKey bWU6czNjcmV0"},
	} {
		j := newJob(t, "")
		j.sink = c.sink
		plan, _ := j.plan()
		expect(t, plan.Destination, f.URL+"/job")
		_, err := j.try(oneRow)
		expectError(t, err, " *** is wrong")
		expect(t, sent, c.want)
		expect(t, spi.IsFatal(err), true)
	}
}

func TestCertificatesAreCheckedBothWays(t *testing.T) {
	s := httptest.NewUnstartedServer(newFake(t, latest))
	s.TLS, s.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	save := func(kind string, der []byte) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		expect(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600), nil)
		return path
	}
	j := newJob(t, s.URL)
	_, err := j.try(oneRow)
	expectError(t, err, "ca_file")
	expect(t, spi.IsFatal(err), false)
	j.sink.CAFile = save("CERTIFICATE", s.Certificate().Raw)
	_, err = j.try(oneRow)
	expectError(t, err, "asking for the version")
	key, _ := x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey)
	j.sink.CertFile, j.sink.KeyFile = j.sink.CAFile, save("PRIVATE KEY", key)
	j.batch(1, plain(`{}`))
}

func TestBadOptionsAreNamed(t *testing.T) {
	for _, c := range []struct {
		sink Sink
		want string
	}{
		{Sink{URL: "http://me:s3cret%@localhost"}, "url: it must be one address"},
		{Sink{URL: "http://me:1/s3cret@localhost"}, "url: it must be one address"},
		{Sink{URL: "ftp://localhost"}, "url: it must be one address"},
		{Sink{URL: "localhost", Index: "Calls"}, "lower case"},
		{Sink{URL: "localhost", Index: "a/b"}, "cannot hold"},
		{Sink{URL: "localhost", Index: "_all"}, "cannot start"},
		{Sink{URL: "localhost", Index: "calls-%Y"}, "running totals have none"},
		{Sink{URL: "localhost", Password: "s3cret"}, "needs a user"},
		{Sink{URL: "me@localhost", APIKey: "s3cret"}, "keep one"},
		{Sink{URL: "localhost", Certificates: clients.Certificates{CAFile: "ca.pem"}}, "https://"},
	} {
		j := &job{sink: c.sink, name: "job", input: spi.Stream{Time: spi.NoTime}}
		_, err := j.plan()
		expectError(t, err, c.want)
		expect(t, strings.Contains(err.Error(), "s3cret"), false)
	}
}
