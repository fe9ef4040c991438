package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/plugin"
	_ "github.com/weir/weir/receivers"
	_ "github.com/weir/weir/reducers"
	_ "github.com/weir/weir/sinks"
	_ "github.com/weir/weir/transforms"
)

// event has the fields of a person, an auction or a bid that the queries use.
type event struct {
	ID, Seller, Category, Auction, Bidder, Price, DateTime int64
	Name, City, State, Extra                               string
}

type site struct {
	dir                     string
	persons, auctions, bids []event
}

// newSite writes events slowly enough that a few span many windows, and that bidders have several sessions.
func newSite(t *testing.T) site {
	s := site{dir: t.TempDir()}
	if err := newModel(7, 200).write(s.dir, 30_000); err != nil {
		t.Fatal(err)
	}
	for folder, events := range map[string]*[]event{"persons": &s.persons, "auctions": &s.auctions, "bids": &s.bids} {
		for part := range filesPerKind {
			err := eachLine(filepath.Join(s.dir, folder, fmt.Sprintf("part-%02d", part)), func(line []byte) error {
				*events = append(*events, event{})
				return json.Unmarshal(line, &(*events)[len(*events)-1])
			})
			if err != nil {
				t.Fatal(err)
			}
		}
	}
	return s
}

func groupBy(events []event, key func(event) int64) map[int64][]event {
	groups := map[int64][]event{}
	for _, e := range events {
		groups[key(e)] = append(groups[key(e)], e)
	}
	return groups
}

const tenSeconds = 10_000

func windowOf(e event) int64 { return e.DateTime - e.DateTime%tenSeconds }

var naive = map[string]func(s site, row func(cells ...any)){
	"q1": func(s site, row func(...any)) {
		for _, b := range s.bids {
			row(b.Auction, b.Bidder, fmt.Sprintf("%d.%03d", 908*b.Price/1000, 908*b.Price%1000), b.DateTime, b.Extra)
		}
	},
	"q3": func(s site, row func(...any)) {
		for _, a := range s.auctions {
			for _, p := range s.persons {
				if a.Seller == p.ID && a.Category == 10 && (p.State == "OR" || p.State == "ID" || p.State == "CA") {
					row(p.Name, p.City, p.State, a.ID)
				}
			}
		}
	},
	"q5": func(s site, row func(...any)) {
		for start := int64(firstMillis - 8000); start <= s.bids[len(s.bids)-1].DateTime; start += 2000 {
			counts, best := map[int64]int{}, int64(0)
			for _, b := range s.bids {
				if start <= b.DateTime && b.DateTime < start+tenSeconds {
					if counts[b.Auction]++; cmp.Or(cmp.Compare(counts[best], counts[b.Auction]), cmp.Compare(b.Auction, best)) < 0 {
						best = b.Auction
					}
				}
			}
			row(start, best, counts[best])
		}
	},
	"q7": func(s site, row func(...any)) {
		for _, bids := range groupBy(s.bids, windowOf) {
			b := slices.MinFunc(bids, func(a, b event) int {
				return slices.Compare([]int64{-a.Price, a.DateTime, a.Auction, a.Bidder}, []int64{-b.Price, b.DateTime, b.Auction, b.Bidder})
			})
			row(b.Auction, b.Price, b.Bidder, b.DateTime, b.Extra)
		}
	},
	"q8": func(s site, row func(...any)) {
		for _, p := range s.persons {
			if slices.ContainsFunc(s.auctions, func(a event) bool { return a.Seller == p.ID && windowOf(a) == windowOf(p) }) {
				row(p.ID, p.Name, windowOf(p))
			}
		}
	},
	"q11": func(s site, row func(...any)) {
		for bidder, bids := range groupBy(s.bids, func(b event) int64 { return b.Bidder }) {
			first := 0
			for i, b := range bids {
				if i+1 == len(bids) || bids[i+1].DateTime >= b.DateTime+tenSeconds {
					row(bidder, bids[first].DateTime, b.DateTime+tenSeconds, i+1-first)
					first = i + 1
				}
			}
		}
	},
}

func TestJobsGiveTheNaiveAnswers(t *testing.T) {
	s := newSite(t)
	for query := range layouts {
		t.Run(query, func(t *testing.T) {
			var want digest
			naive[query](s, func(values ...any) {
				var cells [][]byte
				for _, v := range values {
					cells = append(cells, fmt.Append(nil, v))
				}
				want.add(cells)
			})
			got, err := digestOutput(query, runJob(t, query, s.dir))
			if err != nil || got != want || want.rows < 10 {
				t.Errorf("got %+v, want %+v: %v", got, want, err)
			}
		})
	}
}

// runJob returns the folder of the job's output.
func runJob(t *testing.T, query, input string) string {
	source, err := os.ReadFile(filepath.Join("jobs", query+".yaml"))
	if err != nil {
		t.Fatal(err)
	}
	variables := map[string]string{"INPUT": input, "OUTPUT": t.TempDir()}
	spec, err := jobfile.Parse(query+".yaml", source, ".", plugin.Default, func(name string) (string, bool) { return variables[name], true })
	if err != nil {
		t.Fatal(err)
	}
	if _, err := (weir.Job{Steps: spec.Steps}).Run(t.Context(), weir.Options{Mode: weir.Drain, Data: t.TempDir()}); err != nil {
		t.Fatal(err)
	}
	return variables["OUTPUT"]
}

func TestEventsHaveTheModelsProportionsAndSkew(t *testing.T) {
	s := newSite(t)
	if len(s.persons) != 600 || len(s.auctions) != 1800 || len(s.bids) != 27_600 {
		t.Errorf("%d persons, %d auctions and %d bids", len(s.persons), len(s.auctions), len(s.bids))
	}
	for _, c := range []struct {
		name    string
		events  []event
		hot     func(event) bool
		percent int
	}{
		{"auctions", s.bids, func(b event) bool { return b.Auction%100 == 0 }, 50},
		{"bidders", s.bids, func(b event) bool { return b.Bidder%100 == 1 }, 75},
		{"sellers", s.auctions, func(a event) bool { return a.Seller%100 == 0 }, 75},
	} {
		cold := len(slices.DeleteFunc(slices.Clone(c.events), c.hot))
		if got := 100 - 100*cold/len(c.events); got < c.percent-3 || got > c.percent+3 {
			t.Errorf("hot %s have %d%%, want about %d%%", c.name, got, c.percent)
		}
	}
}

func TestDigestGoesByTheRowsThatAreLeft(t *testing.T) {
	of := func(rows string) digest {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, "part-0"), bytes.ReplaceAll([]byte(rows), []byte(" "), tab), 0o600); err != nil {
			t.Fatal(err)
		}
		sum, err := digestOutput("q5", dir)
		if err != nil {
			t.Fatal(err)
		}
		return sum
	}
	want := of("0 1 5\n2 3 70\n")
	if got := of("2 3 6 false\n0 9 4 false\n0 9 4 true\n2 3 70.0 false\n0 1 5 false\n"); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for _, other := range []string{"0 1 5\n2 3 7\n", "0 1 70\n2 3 5\n", "0 1 5\n"} {
		if of(other) == want {
			t.Errorf("%q is taken for the same rows", other)
		}
	}
}
