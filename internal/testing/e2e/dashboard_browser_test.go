package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	cdpnetwork "github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
)

// browser is a tab of headless Chromium on one dashboard. A script's error, a breach of the page's security policy or a
// request to another origin fails the test.
type browser struct {
	t      *testing.T
	ctx    context.Context
	origin string

	mu       sync.Mutex
	requests []string
	faults   []string
}

var dashboardAddress = regexp.MustCompile(`http://\S+/#code=[\w-]+`)

func printedAddress(p *process) string {
	p.t.Helper()
	p.awaitLog("/#code=")
	return dashboardAddress.FindString(p.stderr.String())
}

// chromium is the one browser of all the tests, since starting it costs more than most tests do. Each tab has a window
// and storage of its own.
var chromium struct {
	start sync.Once
	ctx   context.Context
	err   error
	close func()
}

func startChromium() {
	path, err := exec.LookPath("chromium")
	if err != nil {
		chromium.err = err
		return
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.StartTimeout(patience),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("hide-scrollbars", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, closeFirstTab := chromedp.NewContext(allocator)
	chromium.ctx, chromium.err = ctx, chromedp.Do(ctx)
	chromium.close = func() {
		closeFirstTab()
		release()
	}
}

func closeChromium() {
	if chromium.close != nil {
		chromium.close()
	}
}

func openBrowser(t *testing.T, address string) *browser {
	needs(t, "chromium")
	chromium.start.Do(startChromium)
	must(t, chromium.err)
	ctx, closeTab := chromedp.NewContext(chromium.ctx, chromedp.WithNewBrowserContext())
	b := &browser{t: t, ctx: ctx}
	b.origin, _, _ = strings.Cut(address, "/#")
	var listeners sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		listeners.Wait()
		for _, fault := range b.faults {
			t.Error(fault)
		}
	})
	must(t, chromedp.Do(ctx))
	requests, messages := chromedp.Events(ctx, cdpnetwork.RequestWillBeSent), chromedp.Console(ctx)
	listeners.Go(func() {
		for sent, err := range requests {
			if err != nil {
				return
			}
			if b.note(&b.requests, sent.Request.URL); !strings.HasPrefix(sent.Request.URL, b.origin+"/") {
				b.note(&b.faults, "a request left the origin: "+sent.Request.URL)
			}
		}
	})
	listeners.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			// The tests make requests fail on purpose.
			if message.Source != "network" && (message.Type == chromedp.ConsoleException || message.Type == "error") {
				b.note(&b.faults, fmt.Sprintf("%s:%d: %s", message.URL, message.Line+1, message.Text))
			}
		}
	})
	b.do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate(address))
	return b
}

func (b *browser) note(list *[]string, text string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	*list = append(*list, text)
}

func (b *browser) requested() []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.requests)
}

func inBrowser[T any](b *browser, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		shown, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.t.Fatalf("%v, with this on the page:\n%s", err, shown)
	}
	return result
}

func (b *browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	inBrowser(b, chromedp.Steps(actions...))
}

// eval returns the value of a script as text, once any promise has settled.
func (b *browser) eval(script string) string {
	b.t.Helper()
	return inBrowser(b, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()", chromedp.EvalAwaitPromise))
}

// until waits for a script to be true.
func (b *browser) until(script string) {
	b.t.Helper()
	b.eval("(async () => { while (!(" + script + ")) await new Promise((resolve) => setTimeout(resolve, 50)); })()")
}

// shownIn is a script for the visible text of an element, with single spaces.
func shownIn(selector string) string {
	return `(document.querySelector(` + strconv.Quote(selector) + `)?.innerText ?? "").replace(/\s+/g, " ")`
}

func (b *browser) sees(selector string, texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.until(shownIn(selector) + ".includes(" + strconv.Quote(text) + ")")
	}
}

func (b *browser) seesNo(selector, text string) {
	b.t.Helper()
	b.until("!" + shownIn(selector) + ".includes(" + strconv.Quote(text) + ")")
}

// press works the link or button whose text starts so, by keyboard.
func (b *browser) press(text string) {
	b.t.Helper()
	find := `[...document.querySelectorAll("a, button")].findLast((e) => e.innerText.startsWith(` + strconv.Quote(text) + `))`
	b.until("(" + find + "?.focus(), document.activeElement === " + find + ")")
	b.do(chromedp.KeyEvent("\r"))
}

// enter replaces what is in a field, and presses Enter.
func (b *browser) enter(selector, text string) {
	b.t.Helper()
	field := "document.querySelector(" + strconv.Quote(selector) + ")"
	b.until(field)
	b.eval(field + ".focus(), " + field + ".select()")
	b.do(chromedp.KeyEvent(text + "\r"))
}

// fits checks that the view needs no sideways scrolling on a desk or a phone. If WEIR_TEST_SCREENSHOTS names a folder, it
// saves pictures there, light and dark.
func (b *browser) fits(view string) {
	b.t.Helper()
	folder := os.Getenv("WEIR_TEST_SCREENSHOTS")
	for _, width := range []int64{390, 1440} {
		b.do(chromedp.EmulateViewport(width, 800))
		b.eval("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
		if b.eval("document.documentElement.scrollWidth <= innerWidth") != "true" {
			b.t.Errorf("%s is wider than a screen of %d pixels", view, width)
		}
		if folder == "" {
			continue
		}
		for _, scheme := range []string{"dark", "light"} {
			b.prefer(scheme)
			picture := inBrowser(b, chromedp.FullScreenshot(100))
			must(b.t, os.WriteFile(filepath.Join(folder, fmt.Sprintf("%s-%d-%s.png", view, width, scheme)), picture, 0o600))
		}
	}
}

// prefer sets the system's colour scheme.
func (b *browser) prefer(scheme string) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	must(b.t, err)
	b.eval("new Promise((resolve) => requestAnimationFrame(() => requestAnimationFrame(resolve)))")
}

// wantNoSecret looks through the page, what it stores, its requests, and the answers to them as they are now.
func (b *browser) wantNoSecret(secrets ...string) {
	b.t.Helper()
	seen := b.eval("document.documentElement.outerHTML + location + JSON.stringify([localStorage, sessionStorage]) + document.cookie")
	for _, address := range slices.Compact(slices.Sorted(slices.Values(b.requested()))) {
		if seen += address; strings.Contains(address, "/api/") {
			seen += b.eval("fetch(" + strconv.Quote(address) + `, {headers: {Authorization: "Bearer " + localStorage["weir-session"]}}).then((r) => r.text())`)
		}
	}
	wantText(b.t, seen, `"interval_seconds"`)
	for _, secret := range secrets {
		if strings.Contains(seen, secret) {
			b.t.Errorf("the browser was given the secret %q", secret)
		}
	}
}
