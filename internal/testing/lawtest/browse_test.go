package lawtest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func (r *run) browse(b inspect.Browsing) (rows []string, results inspect.Results) {
	r.t.Helper()
	results, err := r.Browse(r.t.Context(), b)
	r.must(err)
	for _, row := range results.Rows {
		rows = append(rows, string(row)+"\n")
	}
	return rows, results
}

func (r *run) lookUp(query inspect.Query) []string {
	r.t.Helper()
	var out bytes.Buffer
	r.must(r.WriteRows(r.t.Context(), &out, query))
	return slices.Sorted(strings.Lines(out.String()))
}

func TestLiveStateReadInPartsOrByKeyIsTheSavedState(t *testing.T) {
	forSeeds(t, 24, func(t *testing.T, d dice) {
		j := newRandomJob(d, style{})
		o := newOrdeal(newRig(t, j.text()), d, j.input, "10ms")
		o.send(1)
		o.finite(spi.Drain, func(*run) {})
		running := o.start(actors.Config{Cores: 3, ReadNothing: true})
		running.awaitBatches(2)
		for _, r := range running.plan.Reducers {
			saved := running.savedRows(r.Handle)
			slices.Sort(saved)
			live, results := running.browse(inspect.Browsing{Query: inspect.Query{Step: r.Handle}, Limit: len(saved) + 1})
			if slices.Sort(live); results.Share == 1 && !slices.Equal(live, saved) {
				t.Fatalf("%s has %d live rows and %d saved ones", r.Handle, len(live), len(saved))
			}
			for _, line := range saved[:min(len(saved), 5)] {
				query := inspect.Query{Step: r.Handle}
				row, _ := record.ParseJSON(line)
				for _, field := range r.Output.By {
					text := "null"
					if !row.Get(field).IsNull() {
						text = string(row.Get(field).AppendKeyText(nil, time.UTC))
					}
					query.Keys = append(query.Keys, text)
				}
				if found := running.lookUp(query); !slices.Contains(found, line) {
					t.Fatalf("looking up %q in %s gives %q, without %s", query.Keys, r.Handle, found, line)
				}
			}
		}
	})
}

func TestBrowsingGivesTheGreatestRowsRunningOrStopped(t *testing.T) {
	story := newStory(t, "sum: {of: n, by: key, over: all}")
	var lines []string
	for n := range 3000 {
		lines = append(lines, fmt.Sprintf(`{"key":"k%d","n":%d}`, n, n*7%3000))
	}
	running := story.follow()
	running.send(lines...)
	want := []string{"k2571 2997", "k1714 2998", "k857 2999"}
	check := func() {
		t.Helper()
		var rows []string
		var results inspect.Results
		for results.Share < 1 { // a busy machine may use up the time
			rows, results = running.browse(inspect.Browsing{Limit: 3})
		}
		got := brief(rows)
		if slices.Reverse(got); !slices.Equal(got, want) || results.Seen != 3000 || results.Order != "sum" {
			shown, _ := json.Marshal(results)
			t.Errorf("the results are %s", shown)
		}
		if got := brief(running.lookUp(inspect.Query{Keys: []string{"k1", "k2", "none"}})); !slices.Equal(got, []string{"k1 7", "k2 14"}) {
			t.Errorf("the look-up gives %q", got)
		}
	}
	check()
	running.Stop()
	running.must(running.end())
	check()
}

func TestTheHistoryAddsUpToWhatWasRead(t *testing.T) {
	running := newStory(t, "sum: {of: n, over: all}").follow()
	running.send(`{"n":1}`, `{"n":"x"}`)
	running.send(`{"n":2}`)
	running.settle()
	history := running.History()
	for _, batches := range [][]status.Batch{history.Batches, history.Seconds} {
		var read, dead int64
		for _, b := range batches {
			read, dead = read+b.Read, dead+b.Dead
		}
		if read != 3 || dead != 1 {
			t.Errorf("%d read and %d dead in %+v", read, dead, batches)
		}
	}
}

func TestBrowsingRanksByOneFieldThoughMostRowsLackIt(t *testing.T) {
	story := newStory(t, "aggregate: {by: key, over: all, into: {most: max(n), least: min(m)}}")
	var lines []string
	for n := range 3000 {
		lines = append(lines, fmt.Sprintf(`{"key":"k%d","m":%d}`, n, 10000+n))
		if n%10 == 0 {
			lines = append(lines, fmt.Sprintf(`{"key":"k%d","n":%d}`, n, n))
		}
	}
	running := story.follow()
	running.send(lines...)
	var rows []string
	var results inspect.Results
	for results.Share < 1 {
		rows, results = running.browse(inspect.Browsing{Limit: 2})
	}
	if got := brief(rows); results.Order != "most" || !slices.Equal(got, []string{"k2990 2990 12990", "k2980 2980 12980"}) {
		t.Errorf("ranked by %s, the leaders are %q", results.Order, got)
	}
}
