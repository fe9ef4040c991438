package lawtest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/plugin/spi"
)

// The helpers here are for tests that tell one story. Their clock runs by itself too, so a story leaves far more time
// than [patience] before anything that it does not expect yet.

// noon is where the clock of a story starts. It is a Wednesday.
var noon = time.Date(2026, 6, 10, 12, 0, 0, 0, time.UTC)

// newStory takes a job with a short batch. See [jobOf] for its steps.
func newStory(t *testing.T, steps ...string) *rig {
	t.Parallel()
	r := newRig(t, jobOf(steps...))
	r.setClock(noon)
	return r
}

// jobOf puts steps between the feed "in" and the table "out".
func jobOf(steps ...string) string {
	steps = slices.Concat([]string{feedStep("in", "json").text}, steps, []string{tableStep("out").text})
	return "batch: 10ms\nsteps:\n  - " + strings.Join(steps, "\n  - ") + "\n"
}

func (r *rig) setClock(to time.Time) { r.clockOffset.Store(int64(time.Until(to))) }

func (r *rig) follow() *run {
	r.t.Helper()
	running := r.start(actors.Config{Cores: 2})
	// Until then, the status may not have the saved counts.
	running.awaitBatches(1)
	return running
}

// drain sends lines to the feed "in", runs to their end, and returns the status.
func (r *rig) drain(lines ...string) status.Status {
	r.t.Helper()
	return r.drainWith(actors.Config{Cores: 2}, lines...)
}

func (r *rig) drainWith(config actors.Config, lines ...string) status.Status {
	r.t.Helper()
	r.feed("in").add(lines...)
	config.Mode = spi.Drain
	running := r.start(config)
	defer running.close()
	r.must(running.end())
	return running.Status()
}

// send adds lines to the feed "in", and waits until they are committed.
func (r *run) send(lines ...string) {
	r.t.Helper()
	r.feed("in").add(lines...)
	r.awaitRead()
}

// passTime moves the clock on, and waits until all that was due by then is done and delivered.
func (r *run) passTime(by time.Duration) {
	r.t.Helper()
	r.clockOffset.Add(int64(by))
	r.settle()
}

func (r *run) settle() {
	r.t.Helper()
	// Two batches may have ended already, and a window is dropped two batches after it expires.
	r.awaitBatches(8)
	r.await(func() string {
		if slices.ContainsFunc(r.Status().Steps, func(s status.StepStatus) bool { return s.Backlog > 0 }) {
			return "a sink is behind"
		}
		return ""
	})
}

// event is a record with a key and a time.
func event(key string, at time.Time) string {
	return fmt.Sprintf(`{"key":%q,"at":%q}`, key, at.Format(time.RFC3339Nano))
}

// brief writes rows as their values, with the date left out of times on the day of noon.
func brief(rows []string) []string {
	var briefs []string
	for _, line := range rows {
		text := fieldName.ReplaceAllString(line, " ")
		briefs = append(briefs, strings.NewReplacer(`"`, "", "}", "", "2026-06-10T", "", "Z", "", "- ", "-").Replace(strings.TrimSpace(text)))
	}
	return briefs
}

var fieldName = regexp.MustCompile(`[{,]"\w+":`)

func (r *rig) mismatch(table string, want []string) string {
	got := brief(r.table(table).rows())
	if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return fmt.Sprintf("table %s holds %q, not %q", table, got, want)
	}
	return ""
}

// holds checks what the table "out" holds now.
func (r *rig) holds(want ...string) {
	r.t.Helper()
	if problem := r.mismatch("out", want); problem != "" {
		r.t.Fatal(problem)
	}
}

// comesToHold waits for the table "out" to hold these rows.
func (r *run) comesToHold(want ...string) {
	r.t.Helper()
	r.await(func() string { return r.mismatch("out", want) })
}

func (r *run) hasLetters(want int) {
	r.t.Helper()
	if letters := r.letters(); len(letters) != want {
		r.t.Fatalf("there are %d dead letters, not %d: %s", len(letters), want, letters)
	}
}

// liveKeys counts the entries in the state of all reducers.
func (r *run) liveKeys() (keys int64) {
	for _, step := range r.Status().Steps {
		keys += step.Keys
	}
	return keys
}
