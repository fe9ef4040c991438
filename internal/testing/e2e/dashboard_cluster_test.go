//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestDashboardShowsAClusterFromAnyNode(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	needs(t, "chromium")
	f := newFleet(t, takingsJob+"stdout")
	first := f.startOne()
	second := f.addGuest().start()
	f.awaitMembers()
	b := openBrowser(t, printedAddress(second.process))
	b.sees("main", "No jobs yet")
	b.fits("no-jobs")

	first.weir("submit", "job.yaml").exits(0)
	f.awaitSpread()
	coordinator := f.coordinator()
	if coordinator == second {
		b = openBrowser(t, printedAddress(first.process))
	}
	b.press("Nodes")
	b.sees("main", "2 nodes", "n1 Live", "n2 Live", "demo")
	b.fits("cluster")
	b.press("demo")
	f.write("in/1", asFile(numbered(`{"shop":"s%[1]d","amount":%[1]d}`, 1, 40))+"broken\n")
	b.sees("main", "on "+coordinator.name, "41 read", "s40 40 s39 39 s38 38", "The leading 7 of 40 rows")
	b.press("Batches")
	b.sees("#batches", "Records read")
	b.press("Results")
	b.enter("#key", "s17")
	b.sees("main", "s17 17", "1 row in all")
	b.press("Dead letters")
	b.sees("#letters", "broken")
	b.wantNoSecret(f.token)

	first.weir("stop", "demo").exits(0)
	b.sees("#status", "Stopped")
	b.press("Results")
	b.sees("#rows", "s40 40")
	b.press("Overview")
	b.sees("main", "The job is not running", "s40 40")
	b.fits("stopped")
}

const steadyJob = `
batch: 100ms
steps:
  - generate: {kind: orders, rate: 150}
  - count: {by: country, over: all}
  - print: 1`

// wantOutageNotice checks a job's page, and the commands, on a node that has lost JetStream.
func wantOutageNotice(b *browser, m *member, picture string) {
	t := b.t
	t.Helper()
	b.sees("#outage", "This node cannot tell how things are now", "JetStream", "What you see is from", " s ago")
	b.sees("#contact", "Stale")
	b.eval(`window.relapses = [], new MutationObserver(() => {
		const shown = ` + shownIn("body") + `;
		if (/Live Sign|Running|Healthy|Input \d/.test(shown) || !shown.includes("What you see is from")) relapses.push(shown);
	}).observe(document.body, {subtree: true, childList: true, characterData: true, attributes: true})`)
	// The notice must outlast several answers, while the age in it goes on.
	for range 3 {
		b.seesNo("#outage", b.eval(shownIn("#outage")))
	}
	if relapse := b.eval("relapses[0] ?? ''"); relapse != "" {
		t.Errorf("during the outage the page showed: %s", relapse)
	}
	b.fits(picture)

	b.do(chromedp.Reload())
	b.sees("#outage", "What you see is from")
	b.sees("main", " read", "12 keys")
	b.press("Jobs")
	b.sees("main", "demo Unknown as of")
	wantText(t, m.weir("jobs").output(), "JetStream", "s old)")
	wantText(t, m.weir("status", "demo").output(), "was running when last seen", "Not current (figures", "12 entries")
	_, metrics, err := m.request(t.Context(), "GET", "/metrics", "")
	must(t, err)
	wantText(t, metrics, `weir_job_paused{job_name="demo"} 1`, `weir_job_stale_seconds{job_name="demo"}`)
}

func watchSteadyJob(f *fleet, from *member) *browser {
	f.members[0].weir("submit", "job.yaml").exits(0)
	b := openBrowser(f.t.(*testing.T), printedAddress(from.process))
	b.until(rateIn("Input") + " > 0")
	b.sees(".figures", "12 keys")
	return b
}

func TestDashboardSaysThatTheNodeWithTheStateIsLost(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	needs(t, "chromium")
	f := newFleet(t, steadyJob)
	first := f.startOne()
	second := f.addGuest().start()
	f.awaitMembers()
	b := watchSteadyJob(f, second)
	first.crash()
	wantOutageNotice(b, second, "state-lost")

	// A session that is ended meanwhile ends here at once, and on the other node when that is back.
	copied := b.signOut()
	b.sees("#outage", "A copy of your session may still work")
	first.start()
	f.awaitMembers()
	f.await(func(context.Context) error {
		if status := statusWith(t, copied, first.url()); status != http.StatusUnauthorized {
			return fmt.Errorf("the copy of the session gets %d", status)
		}
		return nil
	})
	b.enter("#token", f.token)
	b.sees("main", "demo Running")
	b.sees("#contact", "Live")
	b.seesNo("#outage", " ")
}

func TestDashboardSaysThatTheMajorityIsLost(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	needs(t, "chromium")
	f := newFleet(t, steadyJob).startThree()
	b := watchSteadyJob(f, f.members[0])

	copied := b.eval(`localStorage["weir-session"]`)
	if status := statusWith(t, copied, f.members[2].url()); status != http.StatusOK {
		t.Errorf("on another node the session gets %d", status)
	}
	b.signOut()
	for _, m := range f.members {
		f.await(func(context.Context) error {
			if status := statusWith(t, copied, m.url()); status != http.StatusUnauthorized {
				return fmt.Errorf("on %s the copy of the session gets %d", m.name, status)
			}
			return nil
		})
	}
	b.enter("#token", f.token)
	b.sees(".figures", "12 keys")

	f.members[1].crash()
	f.members[2].crash()
	wantOutageNotice(b, f.members[0], "majority-lost")
}

func TestDashboardShowsTheLastCommitOfAJobWhoseHomeHasLeft(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	needs(t, "chromium")
	f := newFleet(t, takingsJob+"stdout")
	first := f.startOne()
	home := f.addGuest().start()
	f.awaitMembers()
	f.write("in/1", asFile(numbered(`{"shop":"s%[1]d","amount":%[1]d}`, 1, 17))+"broken\n")
	home.weir("submit", "job.yaml").exits(0)
	f.awaitJob("demo", "written", func(info control.JobInfo) bool { return info.Run.Written == 17 })
	home.leave()

	b := openBrowser(t, printedAddress(first.process))
	b.sees("#notices", "runs on node n2", "its last commit", " ago")
	b.sees("#status", "Waiting")
	b.sees(".figures", "18 read", "17 written", "17 keys")
	b.sees("#health", "Not running")
	b.seesNo("#health", "Healthy")
	b.fits("home-left")
	if row := strings.Fields(lines(first.weir("jobs").output())[1]); row[3] == "0" || row[4] != "1" {
		t.Errorf("the job is listed as %v", row)
	}
	_, metrics, err := first.request(t.Context(), "GET", "/metrics", "")
	must(t, err)
	wantText(t, metrics, `weir_step_records_in_total{job_name="demo",kind="receiver",step="files"} 18`, `weir_job_waiting{job_name="demo"} 1`)
	if strings.Contains(metrics, "weir_step_up{") {
		t.Error("a step that is not running is reported as up")
	}
}
