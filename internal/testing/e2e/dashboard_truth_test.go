package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/testing/testserver"
)

// answeringService starts a service that answers each body with a status, and returns its URL.
func answeringService(t *testing.T, answer func(r *http.Request, body string) int) string {
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a body that is cut off gets an answer that nobody reads
		w.WriteHeader(answer(r, string(body)))
	}))
	t.Cleanup(hook.Close)
	return hook.URL
}

func TestDashboardGivesAReplaysOutcomeOnceTheSinkHasAnswered(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	var status atomic.Int32
	status.Store(http.StatusUnprocessableEntity)
	url := answeringService(t, func(_ *http.Request, body string) int {
		if !strings.Contains(body, "odd") {
			return http.StatusOK
		}
		time.Sleep(100 * time.Millisecond) // the service takes longer than a commit does
		return int(status.Load())
	})
	j := newJob(t, "batch: 100ms\nsteps:\n  - files: in\n  - http: "+url)
	_, b := watch(t, j)
	j.write("in/1", "fine\nodd one\nodd two\n")
	b.press("Dead letters")
	b.sees("#letters", "odd one", "odd two")
	b.press("Replay all")
	b.sees("#outcome", "Replayed 2 letters.")
	wantText(t, b.eval(shownIn("#outcome")), "There are 2 now.")
	b.sees("#letters", "odd one", "odd two")
	b.fits("refused-again")
	j.weir("dead", "--replay").exits(3, "2 are left")

	status.Store(http.StatusServiceUnavailable)
	b.press("Replay all")
	b.sees("#outcome", "The rows wait for http, which is down")
	status.Store(http.StatusUnprocessableEntity)
	b.sees("#letters", "odd one", "odd two")
	b.seesNo("#outcome", "down")

	status.Store(http.StatusOK)
	b.until(`document.querySelector("button[data-key=replay]:not([aria-disabled])")`)
	b.press("Replay all")
	b.sees("main", "None is left.", "No dead letters")
}

func TestDashboardFollowsAKeyAgainAfterASlowAnswer(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	j := newJob(t, takingsJob+"stdout")
	_, b := watch(t, j)
	j.write("in/1", sale("north", "1")+sale("south", "1"))
	b.press("Results")
	b.sees("#rows", "south 1")
	// The page's clock says that the first answer for the key took a minute.
	b.eval(`(() => {
		const [fetchNow, now] = [fetch, performance.now.bind(performance)];
		window.fetch = (address, request) => {
			if (address.includes("key=north")) performance.now = () => now() + 60_000;
			return fetchNow(address, request);
		};
	})()`)
	b.enter("#key", "north")
	b.seesNo("#rows", "south")
	j.write("in/2", sale("north", "2"))
	b.sees("#rows", "north 3")

	b.press("Pause")
	b.sees("main", " s ago.")
}

// rateIn is a script for the number before "/s" that follows a title among the figures.
func rateIn(title string) string {
	return `Number(/` + title + ` ([\d.]+)\/s/.exec(` + shownIn(".figures") + `)?.[1])`
}

func TestDashboardShowsASlowSinkAsTheBottleneck(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	url := answeringService(t, func(*http.Request, string) int {
		time.Sleep(250 * time.Millisecond)
		return http.StatusOK
	})
	j := newJob(t, "batch: 200ms\nsteps:\n  - generate: {kind: orders, rate: 40}\n  - http: {url: "+url+", max_rows: 1}")
	_, b := watch(t, j)
	b.sees("#status", "Slow sink")
	b.sees("#notices", "http is the bottleneck", "rows waiting")
	b.until(`/(9\d|100)% busy/.test(` + shownIn(`.step.warn[data-key="http"]`) + `)`)
	b.until(rateIn("Input") + " > 30 && " + rateIn("Output") + " > 0 && " + rateIn("Output") + " <= 4")
	b.sees("#health", "Slow")
	b.fits("slow-sink")
	wantText(t, j.weir("status").output(), "the bottleneck")
}

func TestDashboardShowsTrueRatesOfLongBatchesIntoFiles(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	j := newJob(t, "batch: 4s\nsteps:\n  - generate: {kind: orders, rate: 70}\n  - files: out")
	_, b := watch(t, j)
	near := func(title string) string { return "Math.abs(" + rateIn(title) + " - 70) < 7" }
	b.until(near("Input") + " && " + near("Output"))
	// A page that has only just opened has seen no total grow, and knows the rates all the same.
	b.do(chromedp.Reload())
	b.sees(".figures", "read")
	if figures := b.eval(shownIn(".figures")); b.eval(rateIn("Input")+" > 0 && "+rateIn("Output")+" > 0") != "true" {
		t.Errorf("a new page shows %s", figures)
	}
	b.fits("long-batches")
}

func TestDashboardKeepsNumbersInSightBesideLongNames(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	long := strings.Repeat("takings_of_every_shop_", 4)
	j := newJob(t, "name: "+long+strings.Replace(takingsJob, "as: takings", "as: "+long+", id: "+long, 1)+"stdout")
	_, b := watch(t, j)
	j.write("in/1", sale(long, "7"))
	for _, link := range []string{"Overview", "Results", "Steps", "Jobs"} {
		b.press(link)
		b.sees("main", long)
		if link != "Overview" {
			b.until(`document.querySelector("td.number")`)
		}
		b.fits("long-" + strings.ToLower(link))
		b.do(chromedp.EmulateViewport(390, 800))
		hidden := b.eval(`[...document.querySelectorAll("tbody tr:first-child td.number")].filter((cell) => {
			cell.scrollIntoView({inline: "end", block: "center"});
			const box = cell.getBoundingClientRect();
			return !cell.contains(document.elementFromPoint(box.right - 16, box.top + box.height / 2));
		}).length`)
		if hidden != "0" {
			t.Errorf("%s: %s numbers cannot be scrolled into sight on a phone", link, hidden)
		}
	}
}

func TestDashboardFindsAndRanksWhatItShows(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	j := newJob(t, `
batch: 100ms
steps:
  - files: {path: in, format: json}
  - aggregate: {by: [town, street], over: all, into: {visits: count(), spent: sum(amount)}}
  - stdout`)
	_, b := watch(t, j)
	visit := func(town, street string, amount int) string {
		return fmt.Sprintf(`{"town":%q,"street":%q,"amount":%d}`+"\n", town, street, amount)
	}
	j.write("in/1", visit("Ulm", "Ring", 1)+visit("Ulm", "Ring", 1)+visit("Halle, Saale", "Markt", 9))
	b.press("Results")
	b.sees("#rows", "Ulm Ring 2 2 Halle")

	b.eval(`getSelection().selectAllChildren(document.querySelector("#rows td"))`)
	b.until(`document.querySelector("#rows[data-held]")`)
	b.fits("held")
	b.eval(`document.querySelector("button[title='Rank by spent']").click()`)
	b.sees("#rows", "Markt 1 9 Ulm")

	for _, test := range []struct{ key, row, other string }{
		{"Ulm, Ring", "Ulm Ring", "Halle"}, {"Halle, Saale, Markt", "Saale Markt", "Ulm"}, {" Ulm,Ring ", "Ulm Ring", "Halle"},
	} {
		b.enter("#key", test.key)
		b.seesNo("#rows", test.other)
		b.sees("#rows", test.row)
	}
	wantText(t, j.weir("state", "Ulm, Ring").output(), `"visits":2`)
}

// statusWith is the status of an answer to a request that shows a session.
func statusWith(t *testing.T, session, origin string) int {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, origin+"/api/jobs", nil)
	must(t, err)
	request.Header.Set("Authorization", "Bearer "+session)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	must(t, response.Body.Close())
	return response.StatusCode
}

// signOut signs out, and returns a copy of the session once the server has ended it.
func (b *browser) signOut() (session string) {
	b.t.Helper()
	session = b.eval(`localStorage["weir-session"]`)
	b.press("Sign out")
	b.until(`(await fetch("api/jobs", {headers: {Authorization: ` + strconv.Quote("Bearer "+session) + `}})).status === 401`)
	return session
}

func TestDashboardEndsASessionAndKeepsABookmark(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	j := newJob(t, takingsJob+"stdout")
	j.write("in/1", sale("north", "1")+sale("south", "2"))
	p, b := watch(t, j)
	copied := b.signOut()
	p.kill()
	p = j.weir("run", "--http", strings.TrimPrefix(b.origin, "http://"))
	address := printedAddress(p)
	if status := statusWith(t, copied, b.origin); status != http.StatusUnauthorized {
		t.Errorf("after a restart, the copy of a session that was signed out of gets %d", status)
	}

	b.eval(`location.hash = "#/jobs/demo/results?key=south"`)
	b.do(chromedp.Reload())
	b.sees("main", "enter the token")
	b.eval(fmt.Sprintf("location = %q", address))
	b.sees("main", "south 2", "1 row in all")
}

func TestDashboardShowsWhyARunHasFailed(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	j := newJob(t, takingsJob+"stdout")
	needs(t, "chromium")
	p := j.command("run", "--http", "127.0.0.1:"+freePort(t))
	output := p.pipeStdout()
	b := openBrowser(t, printedAddress(p))
	b.sees("#status", "Running")
	must(t, output.Close())
	j.write("in/1", sale("north", "1"))
	p.wait()
	b.sees("#outage", "It has exited")
	b.sees("#status", "Failed")
	b.sees("#notices", "standard output is closed")
	b.fits("failed")
	wantText(t, j.weir("status").output(), "demo is failed", "standard output is closed")
	j.drain().exits(0)
	wantText(t, j.weir("status").output(), "demo is stopped")
}

func TestDashboardShowsALookupThatIsDown(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	j := newJob(t, `
batch: 100ms
steps:
  - files: {path: in, format: json}
  - lookup:
      by: shop
      from:
        postgres: {dsn: "postgres://shop@127.0.0.1:`+freePort(t)+`/shops", query: select * from shops}
  - stdout`)
	j.write("in/1", sale("north", "1"))
	_, b := watch(t, j)
	b.sees("#status", "Step down")
	b.sees("#notices", "lookup has been down since", "Records wait for it", "The figures are not current")
	b.sees("#health", "lookup", "Down")
	b.fits("lookup-down")
	wantText(t, j.weir("status").output(), "down for", "Not current")
}
