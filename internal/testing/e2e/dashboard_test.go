package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/weir/weir/internal/testing/testserver"
)

const takingsJob = `
batch: 100ms
steps:
  - files: {path: in, format: json}
  - filter: shop != "closed"
  - set: {amount: amount}
  - sum: {of: amount, by: shop, over: all, as: takings}
  - `

func sale(shop, amount string) string {
	name, _ := json.Marshal(shop)
	return fmt.Sprintf(`{"shop":%s,"amount":%s}`+"\n", name, amount)
}

// watch runs a job, and opens the address that it prints.
func watch(t *testing.T, j *job) (*process, *browser) {
	needs(t, "chromium")
	p := j.weir("run", "--http", "127.0.0.1:"+freePort(t))
	b := openBrowser(t, printedAddress(p))
	b.sees(".figures", "read")
	return p, b
}

func TestDashboardFollowsAJob(t *testing.T) {
	t.Parallel()
	const script, image = `<script>window.ran = true</script>`, `"><img src=x onerror="window.ran = true">`
	j := newJob(t, takingsJob+"stdout")
	p, b := watch(t, j)
	b.sees("main", "Running", "0 read", "No rows right now")
	if address := b.eval("location"); strings.Contains(address, "code=") {
		t.Errorf("the code is still in the address %s", address)
	}
	b.fits("idle")

	j.write("in/1", sale("north", "0.10")+sale("north", "0.2")+sale("closed", "1"))
	b.sees(".figures", "3 read")
	j.write("in/2", sale("big", "9007199254740993")+sale("fine", "12345678901234567.123456789")+sale(script, "5")+sale(image, "4")+
		sale("a&b=c #?", "3")+sale("north", `"<b>free</b>"`))
	b.sees(".figures", "9 read")
	b.sees("#leaders", "big 9007199254740993", script+" 5")

	b.press("Steps")
	b.sees("#balance", "filter 9 8 0 1 0 8", "sum 8 7 0 0 1")
	b.press("Batches")
	b.sees("#batches", "Records read")

	b.press("Results")
	b.sees("#rows", "fine 12345678901234567.123456789 big 9007199254740993", script+" 5", image+" 4", "north 0.3")
	b.fits("odd-keys")
	for _, key := range []string{script, "a&b=c #?", "north"} {
		b.enter("#key", key)
		b.sees("#rows", key)
		b.until(`document.querySelectorAll("#rows tbody tr").length === 1`)
	}
	j.write("in/3", sale("north", "1"))
	b.sees("#rows", "north 1.3")
	if focused := b.eval("document.activeElement.id"); focused != "key" {
		t.Errorf("an update moved the focus from the search to %q", focused)
	}
	b.do(chromedp.Reload())
	b.sees("#rows", "north 1.3")
	b.seesNo("#rows", "big")

	b.eval(`getSelection().selectAllChildren(document.querySelector("#rows tbody"))`)
	j.write("in/4", sale("north", "1"))
	b.sees(".ranking", "north 2.3")
	wantText(t, b.eval("getSelection()"), "1.3")
	b.eval("getSelection().empty()")
	b.sees("#rows", "north 2.3")
	b.enter("#key", "nowhere")
	b.sees("#rows", "No row has the key “nowhere”")

	b.press("Dead letters")
	b.sees("#letters", "is text, not a number", "refused by sum", `{"shop": "north", "amount": "<b>free</b>"}`)
	if b.eval(`window.ran || document.querySelector("main script, main img, #letters b")`) != "null" {
		t.Error("a record's text became markup")
	}

	b.eval(`Object.defineProperty(document, "hidden", {value: true, configurable: true})`)
	j.awaitBatches(p, 10)
	before := len(b.requested())
	j.awaitBatches(p, 25)
	if since := b.requested()[before:]; len(since) > 0 {
		t.Errorf("a hidden tab asked for %v", since)
	}
	j.write("in/5", "broken\n")
	b.eval(`delete document.hidden, document.dispatchEvent(new Event("visibilitychange"))`)
	b.press("Show 1 new")
	b.sees("#letters", "broken")
}

func TestDashboardShowsAnOutageAndNoSecret(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	var down atomic.Bool
	hook := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if down.Load() {
			http.Error(w, "<i>closed for repairs</i>", http.StatusServiceUnavailable)
		}
	}))
	t.Cleanup(hook.Close)
	token, password := rand.Text(), rand.Text()
	j := newJob(t, takingsJob+"http: http://shop:"+password+"@"+hook.Listener.Addr().String(), "WEIR_TOKEN="+token)
	_, b := watch(t, j)
	j.write("in/1", sale("north", "1"))
	b.sees(".figures", "1 written")

	down.Store(true)
	j.write("in/2", sale("south", "2"))
	b.sees("#status", "Sink down")
	b.sees("#notices", "http has been down since", "503")
	b.sees("#health", "1 row waiting", "Down")
	b.sees("#leaders", "south 2")
	b.fits("outage")
	b.wantNoSecret(token, password)

	down.Store(false)
	b.sees(".figures", "2 written")
	b.sees("#status", "Running")
	b.seesNo("#notices", "down")
	b.sees("#health", "1 outage", "Last error", "503")
}

func TestDashboardReplaysLettersAfterARestart(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	token := rand.Text()
	j := newJob(t, takingsJob+"stdout", "WEIR_TOKEN="+token)
	p, b := watch(t, j)
	j.write("in/1", strings.Join(numbered(`{"shop":"north","amount":"gift %d"}`, 1, 25), "\n")+"\n")
	b.sees(".figures", "25 read")
	b.press("Dead letters")
	b.sees("main", `"gift 25"`, "1–20 of 25")
	b.press("Older")
	b.sees("main", `"gift 1"`, "21–25 of 25")
	b.press("Replay all")
	b.sees("#outcome", "Replayed 25 letters. There are 25 now.")

	p.kill()
	b.sees("#outage", "The server does not answer")
	b.fits("offline")
	j.write("job.yaml", strings.Replace(takingsJob, "{amount: amount}", "{amount: 'is_number(amount) ? amount : 2'}", 1)+"stdout")
	printedAddress(j.weir("run", "--http", strings.TrimPrefix(b.origin, "http://")))
	b.seesNo("#outage", "does not answer")
	b.press("Steps")
	b.sees("#balance", "files 25 25")
	b.press("Dead letters")

	b.eval(`localStorage["weir-session"] = "expired"`)
	b.sees("main", "Your session has ended")
	b.enter("#token", "wrong")
	b.sees("main", "That is not the token")
	b.fits("sign-in")
	b.enter("#token", token)
	b.press("Replay all")
	b.sees("main", "Replayed 25 letters. None is left.", "No dead letters")
	b.press("Results")
	b.sees("#rows", "north 50")
	b.wantNoSecret(token)

	b.press("Sign out")
	b.sees("main", "enter the token")
	b.eval(fmt.Sprintf("location = %q", printedAddress(p)))
	b.sees("main", "That address has been used already")
}

func TestDashboardOfTheDemoIsBusy(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	_, b := watch(t, copyExample(t, "demo"))
	b.until(`/Input [1-9][\d.]*K?\/s/.test(` + shownIn(".figures") + `)`)
	b.sees(".figures", "behind the clock")
	b.sees(`.step[data-key="countries/aggregate"]`, "12 keys")
	b.until(`document.querySelector("#leaders li") && document.querySelector(".tally")`)
	b.fits("overview")
	for _, tab := range []struct{ link, part string }{
		{"Results", "#rows td"}, {"Steps", "#balance td"}, {"Batches", "#batches td"}, {"Dead letters", "#letters pre"}, {"Nodes", ".share"}, {"Jobs", "td a.strong"},
	} {
		b.press(tab.link)
		b.until(shownIn(tab.part))
		b.fits(strings.ToLower(strings.Fields(tab.link)[0]))
	}

	const background = "getComputedStyle(document.documentElement).backgroundColor"
	b.prefer("dark")
	dark := b.eval(background)
	b.prefer("light")
	if b.eval(background) == dark {
		t.Error("the page does not follow the system's colour scheme")
	}
	b.eval(`document.getElementById("theme").click()`)
	b.do(chromedp.Reload())
	b.until(fmt.Sprintf("%s === %q", background, dark))
}

func TestDashboardCallsPartOfALargeStateASample(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	_, b := watch(t, newJob(t, `
steps:
  - generate: {kind: orders, rate: 0, count: 2000000}
  # This input has no end, so the job goes on.
  - union:
      - files: {path: in, format: json}
  - count: {by: id, over: all}
  - filter: count > 1
  - stdout
`))
	b.sees(".figures", "2,000,000 keys")
	b.press("Results")
	b.sees("main", "A sample: the leaders among")
	b.fits("sample")
	b.enter("#key", "1999999")
	b.sees("main", "1999999 1", "1 row in all")
}

func TestDashboardDrawsJoinsUnionsAndForks(t *testing.T) {
	testserver.Long(t, "keeps a browser busy")
	t.Parallel()
	_, b := watch(t, newJob(t, `
steps:
  - generate: orders
  - union:
      - generate: {kind: orders, seed: 1}
      - filter: amount > 10
  - join:
      with:
        - generate: requests
        - count: {by: country, over: 2s}
      by: country
      over: 2s
  - fork:
      first:
        - print: 1
      sums:
        - sum: {of: amount, by: [country, product], over: all}
        - print: 1
`))
	b.sees(`.step[data-key="union/filter"]`, "% filtered")
	b.until(`document.querySelector(".graph .flowing")`)
	b.fits("join")
	faults := b.eval(`(() => {
		const steps = [...document.querySelectorAll(".step")], box = (step) => step.getBoundingClientRect();
		const inputs = (step) => step.title.split(", fed by ")[1]?.split(" and ") ?? [];
		const faults = steps.flatMap((a) => steps.flatMap((b) => {
			if (a !== b && box(a).x === box(b).x && box(a).y === box(b).y) return a.dataset.key + " covers " + b.dataset.key;
			return inputs(b).includes(a.dataset.key) && box(a).right >= box(b).left ? a.dataset.key + " is not before " + b.dataset.key : [];
		}));
		if (inputs(steps.find((step) => step.dataset.key === "join")).length !== 3) faults.push("the join is not fed by both streams of the union and by its right side");
		if (document.querySelectorAll(".graph path").length !== steps.length - 1) faults.push("an edge is missing");
		return faults;
	})()`)
	if faults != "" {
		t.Error(faults)
	}
}
