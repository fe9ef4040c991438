package filesystem_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/clients/filesystem"
	suite "github.com/weir/weir/internal/testing/conformance/receivers"
	"github.com/weir/weir/plugin/spi"
)

// meddle puts a handler in front of the S3 server. It is given the way on to the server.
func (p *place) meddle(handle func(w http.ResponseWriter, r *http.Request, server http.Handler)) {
	relay := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: p.direct})
	relay.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, relay) }))
	p.Cleanup(front.Close)
	p.account.Endpoint = front.URL
}

func completes(r *http.Request) bool {
	return r.Method == http.MethodPost && r.URL.Query().Has("uploadId")
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code></Error>", code)
}

// renameUntil renames .draft to part, and is killed at the first request that is picked. The server still carries that
// out if reaches is set. It reports whether there was such a request.
func (p *place) renameUntil(pick func(*http.Request) bool, reaches bool) (killed bool) {
	var dying atomic.Pointer[filesystem.System]
	var dead atomic.Bool
	p.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		system := dying.Load()
		if system == nil || !pick(r) {
			server.ServeHTTP(w, r)
			return
		}
		if reaches {
			server.ServeHTTP(httptest.NewRecorder(), r)
		}
		dead.Store(true)
		_ = (*system).Close()
	})
	system, folder := p.connect()
	finished(p, system, folder+"/.draft", "rows")
	dying.Store(&system)
	if err := system.Rename(folder+"/.draft", folder+"/part"); !dead.Load() {
		must(p, err)
	}
	p.account.Endpoint = "http://" + p.direct
	return dead.Load()
}

// rename gives .draft a name, as a writer does that has just started.
func (p *place) rename(name string) error {
	system, folder := p.connect()
	if err := system.Rename(folder+"/.draft", folder+"/"+name); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// consume removes the file if it is shown, and says how many files that was.
func (p *place) consume() int {
	text, shown := p.contents()["part"]
	if !shown {
		return 0
	}
	expect(p, text, "rows")
	must(p, p.remove("part"))
	return 1
}

func TestAnS3FileIsShownOnceWhereverItsWriterIsKilled(t *testing.T) {
	t.Parallel()
	for last, killed := int32(1), true; killed; last++ {
		p := onS3(t)
		var requests atomic.Int32
		killed = p.renameUntil(func(*http.Request) bool { return requests.Add(1) == last }, true)
		shown := p.consume()
		must(t, p.rename("part"))
		shown += p.consume()
		if left := p.contents(); shown != 1 || len(left) > 0 {
			t.Errorf("after a kill at request %d, the file was shown %d times, and %q is left", last, shown, left)
		}
	}
}

func TestAnS3NameThatIsTakenAfterAKillCostsNoRowsAndRepeatsNone(t *testing.T) {
	t.Parallel()
	for _, wasShown := range []bool{false, true} {
		p := onS3(t)
		expect(t, p.renameUntil(completes, wasShown), true)
		expect(t, p.consume() == 1, wasShown)
		p.put("part", "theirs")
		want := map[string]string{"part": "theirs"}
		if err := p.rename("part"); wasShown {
			must(t, err)
		} else {
			expect(t, errors.Is(err, fs.ErrExist), true)
			must(t, p.rename("next"))
			want["next"] = "rows"
		}
		expect(t, p.contents(), want)
	}
}

func TestAnS3UploadThatMayHaveExpiredIsMadeAgain(t *testing.T) {
	t.Parallel()
	p := onS3(t)
	expect(t, p.renameUntil(completes, false), true)
	var aborted atomic.Bool
	p.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if completes(r) && !aborted.Swap(true) {
			refuse(w, http.StatusNotFound, "NoSuchUpload")
			return
		}
		if r.Method == http.MethodHead && strings.Contains(r.URL.Path, ".weir-ticket.") {
			w = backdated{w}
		}
		server.ServeHTTP(w, r)
	})
	expect(t, filesystem.IsOutage(p.rename("part")), true)
	must(t, p.rename("part"))
	expect(t, p.contents(), map[string]string{"part": "rows"})
}

// backdated makes an object two days old.
type backdated struct{ http.ResponseWriter }

func (w backdated) WriteHeader(status int) {
	w.Header().Set("Last-Modified", time.Now().Add(-48*time.Hour).UTC().Format(http.TimeFormat))
	w.ResponseWriter.WriteHeader(status)
}

func TestAnS3ServerThatCannotCopyAPartGetsAPlainCopy(t *testing.T) {
	t.Parallel()
	p := onS3(t)
	p.meddle(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
		if r.URL.Query().Has("partNumber") {
			refuse(w, http.StatusNotImplemented, "NotImplemented")
			return
		}
		server.ServeHTTP(w, r)
	})
	system, folder := p.connect()
	finished(t, system, folder+"/.draft", "rows")
	must(t, system.Rename(folder+"/.draft", folder+"/part"))
	expect(t, p.contents(), map[string]string{"part": "rows"})
}

func TestTheStatusSaysThatAnS3PathHasNoObjects(t *testing.T) {
	t.Parallel()
	for _, below := range []string{"in", "in/*.log", "in/a.log"} {
		p, out := onS3(t), new(suite.Output)
		options := p.options()
		options["path"] = p.url + below
		text := "batch: 10ms\nsteps:\n  - files:\n      poll: 10ms\n"
		for _, name := range slices.Sorted(maps.Keys(options)) {
			text += fmt.Sprintf("      %s: %q\n", name, options[name])
		}
		job := suite.Start(t, t.TempDir(), text+"  - json_lines\n", actors.Config{Stdout: out})
		job.Await(func() string {
			health := job.Status().Steps[0].Health
			says := !health.DownSince.IsZero() && strings.Contains(health.LastError, p.url+below+" names no object")
			return suite.Unless(says, "the status does not say that the path is empty")
		})
		p.put("in/a.log", "a\n")
		job.Await(func() string {
			return suite.Unless(len(out.Rows()) == 1 && job.Status().Steps[0].DownSince.IsZero(), "the first object does not end that")
		})
		job.Kill()
	}
}

func TestAnS3FolderThatAConsumerHasEmptiedIsNoTrouble(t *testing.T) {
	t.Parallel()
	p := onS3(t)
	p.put("a", "a\n")
	r := p.reading("")
	r.drain()
	must(t, p.remove("a"))
	for below, wrong := range map[string]bool{"": false, "a*": false, "typo": true, "*.typo": true} {
		edited, troubled := p.reading(below), false
		edited.positions, edited.trouble = maps.Clone(r.positions), func(err error) { troubled = err != nil }
		reader, err := edited.start(spi.Follow)
		must(t, err)
		_, err = edited.take(reader)
		expect(t, []any{below, err, troubled, reader.Close()}, []any{below, spi.ErrCaughtUp, wrong, nil})
	}
}
