package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestALogLosesTheRowsWhoseKeyAnEditRewrites(t *testing.T) {
	t.Parallel()
	j := newJob(t, stepsOn(countPages, "stdout"))
	j.gives(visits("xY"), []string{`{"page":"x","count":1}`, `{"page":"Y","count":1}`})
	j.write("job.yaml", stepsOn(countPages, "set: {page: upper(page)}", "stdout"))
	j.gives("", []string{`{"page":"x","count":1,"_deleted":true}`, `{"page":"X","count":1}`})
	j.gives(visits("x"), []string{`{"page":"X","count":2}`})
	j.write("job.yaml", stepsOn(countPages, "stdout"))
	j.gives("", []string{`{"page":"X","count":2,"_deleted":true}`, `{"page":"x","count":2}`})
}

func TestCSVRemovesARowUnderTheColumnsThatItHad(t *testing.T) {
	t.Parallel()
	const sink = "files: {path: out, format: csv}"
	j := newJob(t, stepsOn(countPages, sink))
	j.gives(visits("xxy"), nil, "--cores", "1")
	j.write("job.yaml", stepsOn(countPages, "filter: count > 1", "rename: {page: path}", sink))
	j.gives("", nil)
	want := [][]string{{"page,count", "x,2", "y,1"}, {"page,count,_deleted", "y,1,true"}, {"path,count,_deleted", "x,2,false"}}
	parts := j.parts("out")
	if len(parts) != len(want) {
		t.Fatalf("the files are %q", parts)
	}
	for i, part := range parts {
		wantRows(t, lines(part), want[i]...)
	}
}

func TestOutputThatWaitsThroughAnEditKeepsItsColumns(t *testing.T) {
	t.Parallel()
	var ready atomic.Bool
	bodies := make(chan string, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		} else if body, _ := io.ReadAll(r.Body); len(body) > 0 {
			bodies <- string(body)
		}
	}))
	defer server.Close()
	sink := "http: {format: csv, url: '" + server.URL + "'}"
	j := newJob(t, live(stepsOn("select: [page]", sink)))
	j.append("in.json", visits("x"))
	p := j.run()
	j.awaitRead(p, 1)
	p.kill()
	j.write("job.yaml", stepsOn("select: [user]", sink))
	j.append("in.json", visits("y"))
	ready.Store(true)
	j.drain().exits(0)
	var got []string
	for len(bodies) > 0 {
		got = append(got, <-bodies)
	}
	// The server may see the killed job's last request only now.
	wantRows(t, slices.Compact(got), "page\nx\n", "user\nuy\n")
}

func TestAnEditIsRefusedIfALogCouldNotNameItsOldRows(t *testing.T) {
	t.Parallel()
	j := newJob(t, stepsOn(countPages, "files: out"))
	j.gives(visits("x"), nil)
	j.write("job.yaml", stepsOn("count: {by: user, over: all}", "files: {path: out, partition_by: user}"))
	j.weir("check", "--reset", "count").exits(2, "do not fit the rows which it has written", "--reset files#2")
	j.weir("check", "--reset", "count,files#2").exits(0)
}

func TestASinkGetsTheCurrentRowsWhenItsColumnsOrItsDestinationChange(t *testing.T) {
	t.Parallel()
	j := newJob(t, stepsOn(countPages, "stdout: {format: csv, columns: [page]}", "files: {path: one, id: out}"))
	j.gives(visits("x"), []string{"page", "x"})
	j.write("job.yaml", stepsOn(countPages, "stdout: {format: csv, columns: [page, count]}", "files: {path: two, id: out}"))
	j.gives("", []string{"page,count", "x,1"})
	wantRows(t, j.parts("two"), `{"page":"x","count":1}`+"\n")
	j.gives("", nil)
}

func TestARowThatAnEditMendsIsNotSentAgainByTheReplay(t *testing.T) {
	t.Parallel()
	for mended, want := range map[string]string{
		"set: {left: 6 / count}": `{"page":"x","count":1,"left":6}`,
		"set: {left: 0}":         `{"page":"x","count":1,"left":0}`,
	} {
		j := newJob(t, stepsOn(countPages, "set: {left: 6 / (1 - count)}", "stdout"))
		j.append("in.json", visits("x"))
		j.drain().wait()
		j.wantLetters(1)
		j.write("job.yaml", stepsOn(countPages, mended, "stdout"))
		wantRows(t, lines(j.weir("dead", "--replay").output()), want)
		j.wantLetters(0)
	}
}

func TestRowsThatAreAllAskedForComeThroughALaterReducer(t *testing.T) {
	t.Parallel()
	j := newJob(t, stepsOn("count: {by: page, over: all, emit: all}", "sum: {of: count}", "stdout"))
	j.gives(visits("xxy"), []string{`{"sum":3}`})
	j.gives("", []string{`{"sum":3}`})
}

func TestATableFollowsItsSinkThroughARenameAMoveAndATimeToLive(t *testing.T) {
	t.Parallel()
	url, prefix := testserver.Address(t, "WEIR_TEST_REDIS"), testserver.Name()+":"
	cli := func(arguments ...string) []string {
		out, err := exec.Command("redis-cli", append([]string{"-u", url}, arguments...)...).Output()
		must(t, err)
		return strings.Fields(string(out))
	}
	const rename = "rename: {page: path}"
	sink := fmt.Sprintf("redis: {url: '%s', prefix: '%s'}", url, prefix)
	j := newJob(t, stepsOn(countPages, sink))
	j.gives(visits("xxxyyz"), nil)
	j.write("job.yaml", stepsOn(countPages, "filter: count > 1", rename, sink))
	j.gives("", nil)
	wantRows(t, cli("keys", prefix+"*"), prefix+"x", prefix+"y")

	j.write("job.yaml", stepsOn(countPages, "filter: count > 1", rename, "fork: {moved: ["+sink+"]}"))
	j.gives(visits("x"), nil)
	j.write("job.yaml", stepsOn(countPages, "filter: count > 1", rename, strings.Replace(sink, "}", ", ttl: 1h}", 1)))
	j.gives("", nil)
	if left := cli("ttl", prefix+"y"); left[0] == "-1" {
		t.Error("a row that has not changed got no time to live")
	}

	j.write("job.yaml", stepsOn(countPages, "top: {n: 1, order: [count desc]}", "rename: {page: place}", sink))
	j.gives("", nil)
	wantRows(t, cli("keys", prefix+"*"), prefix+"x")
}

func TestAnSQLSinkThatMovesIntoAForkKeepsItsMarker(t *testing.T) {
	t.Parallel()
	sink := fmt.Sprintf("postgres: {dsn: '%s', table: %s}", testserver.Address(t, "WEIR_TEST_POSTGRES"), testserver.Name())
	j := newJob(t, stepsOn(countPages, sink))
	j.gives(visits("x"), nil)
	j.write("job.yaml", stepsOn(countPages, "fork: {moved: ["+sink+"]}"))
	j.append("in.json", visits("x"))
	j.drain().exits(0, "wrote 1 row")
}
