package lawtest

import (
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	_ "github.com/weir/weir/sinks/http"
)

func (r *rig) tableHolds(table string, want ...string) {
	r.t.Helper()
	if problem := r.mismatch(table, want); problem != "" {
		r.t.Error(problem)
	}
}

func TestAStepThatIsAddedForAReplayCountsOnlyWhatItSaw(t *testing.T) {
	story := newStory(t, "sum: {of: n, over: all}")
	story.drain(`{"n":1}`, `{"n":"two"}`)
	story.edit("  - sum", "  - filter: n != \"two\"\n  - sum")
	status := story.replay(0)
	if filter, sum := status.Steps[1].Counts, status.Steps[2].Counts; filter != (checkpoint.Counts{In: 1, Filtered: 1}) || sum.In != 1 {
		t.Errorf("the filter counts %+v, and the sum %+v", filter, sum)
	}
}

func TestAReplayRepeatsNothingWhenANewStepTakesTheHandleOfTheOneThatRefused(t *testing.T) {
	story := newStory(t, "select: [n]", tableStep("early").text, "set: {v: n * 2}", "sum: {of: v, over: all}")
	story.drain(`{"n":"two"}`)
	story.edit("  - select", "  - set: {n: 2}\n  - select")
	story.replay(0)
	story.holds("4")
	story.tableHolds("early", "two")
}

func TestAReplayMissesNothingWhenALaterStepTakesTheHandleOfTheOneThatRefused(t *testing.T) {
	story := newStory(t, "set: {v: n * 2}", "select: [n]", tableStep("early").text, "set: {v: 1}", "sum: {of: v, over: all}")
	story.drain(`{"n":"two"}`)
	story.edit("  - set: {v: n * 2}\n", "")
	story.replay(0)
	story.holds("1")
	story.tableHolds("early", "two")
}

func TestAReplayFindsItsBranchAfterTheStepThatRefusedIsGone(t *testing.T) {
	story := newStory(t)
	story.text = "batch: 10ms\nsteps:\n  - " + feedStep("in", "json").text + `
  - fork:
      all: [{count: {over: all}}, {` + tableStep("all").text + `}]
      some: [{filter: n * 2 > 0}, {count: {by: n, over: all}}, {` + tableStep("out").text + "}]\n"
	story.drain(`{"n":"two"}`)
	story.edit("{filter: n * 2 > 0}, ", "")
	story.replay(0)
	story.holds("two 1")
	story.tableHolds("all", "1")
}

func TestAReplayFollowsAReducerThatHasGainedAnID(t *testing.T) {
	story := newStory(t, "last: {of: n, by: key}", "set: {double: last * 2}", "select: [key, double]")
	running := story.follow()
	running.send(`{"key":"a","n":"x"}`)
	running.settle()
	running.stop()
	story.edit("by: key", "by: key, id: latest")
	story.edit("last * 2", "0")
	story.replay(0)
	story.holds("a 0")
}

func TestAReplayKeepsTheLetterOfAnOpenWindowThatStillFails(t *testing.T) {
	story := newStory(t, "time: at", "last: {of: key, over: 1h}", "set: {double: last * 2}", "select: [double]")
	story.drain(event("x", noon.Add(-30*time.Minute)))
	story.replay(1)
	story.edit("last * 2", "7")
	story.replay(0)
	story.holds("7")
}

func TestAReplaySendsThePresentVersionOfARowThatAServerRefused(t *testing.T) {
	var mu sync.Mutex
	var taken []string
	refusing := true
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		mu.Lock()
		defer mu.Unlock()
		if refusing && strings.Contains(string(body), "bad") {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		taken = append(taken, strings.Fields(string(body))...)
	}))
	t.Cleanup(server.Close)
	story := newStory(t, "count: {by: key, over: all}", "http: {url: "+server.URL+"}")
	story.drain(`{"key":"good"}`, `{"key":"bad"}`)
	story.drain(`{"key":"good"}`, `{"key":"bad"}`)
	mu.Lock()
	refusing, taken = false, nil
	mu.Unlock()
	story.replay(0)
	mu.Lock()
	defer mu.Unlock()
	if !slices.Equal(taken, []string{`{"key":"bad","count":2}`}) {
		t.Errorf("the replay sent %q", taken)
	}
}
