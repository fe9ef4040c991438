package reducers

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func TestFoldMatchesALoop(t *testing.T) {
	updates := map[spi.Expression]func(state, v int) (next int, kept bool){
		"state + v":                            func(state, v int) (int, bool) { return state + v, true },
		"state - v * 2":                        func(state, v int) (int, bool) { return state - v*2, true },
		"state - v - 1":                        func(state, v int) (int, bool) { return state - v - 1, true },
		"v * 1 == 0 ? null : state*3 % 97 + v": func(state, v int) (int, bool) { return state*3%97 + v, v != 0 },
		"state + (state % 2 + v) + len($env)":  func(state, v int) (int, bool) { return state + state%2 + v + 3, true },
	}
	for update, model := range updates {
		t.Run(string(update), func(t *testing.T) {
			random := rand.New(rand.NewPCG(1, 2))
			r := newRig(t, &Fold{By: []string{"k"}, Start: "5", Update: update, As: "n", TTL: 3 * time.Second}, rigPlanner(rigEvents, spi.Stream{}))
			states, seen, bad := map[int]int{}, map[int]int64{}, 0
			for range 200 {
				for range random.IntN(8) {
					k, v := random.IntN(8), random.IntN(5)
					if r.shake(random); random.IntN(10) == 0 {
						r.send(0, rigEvents, rigRow{fields: rigFields("k", k, "v", "oops")})
						bad++
						continue
					}
					r.send(0, rigEvents, rigRow{fields: rigFields("k", k, "v", v, "state", "hidden")})
					state, known := states[k]
					if !known {
						state = 5
					}
					if states[k], known = model(state, v); !known {
						delete(states, k)
					}
					seen[k] = r.progress.Now
				}
				r.tick(0, false)
				var want []string
				for k, state := range states {
					if seen[k]+3*rigSecond <= r.progress.Now {
						delete(states, k)
					} else {
						want = append(want, rigText(0, rigFields("k", k, "n", state)))
					}
				}
				r.expect(want...)
				r.expectRows(false, want)
			}
			if len(r.letters) != bad || !strings.Contains(r.letters[0], "oops") {
				t.Errorf("got %d dead letters, want %d: %q", len(r.letters), bad, r.letters)
			}
			r.lapse(r.progress.Now + 10*rigSecond)
			if r.expect(); r.entries() != 0 {
				t.Errorf("%d entries outlive their keys", r.entries())
			}
		})
	}
}

func TestFoldGivesOneAnswerWhicheverWayASumIsWritten(t *testing.T) {
	for _, update := range []spi.Expression{"state + x", "x + state"} {
		r := newRig(t, &Fold{By: []string{"k"}, Start: "0", Update: update, As: "n"}, rigPlanner(rigEvents, spi.Stream{}))
		for _, x := range []any{record.Float(1e308), record.Float(1e308), "word", 1} {
			r.send(0, rigEvents, rigRow{fields: rigFields("k", "large", "x", x)})
		}
		r.send(0, rigEvents, rigRow{fields: rigFields("k", "time", "x", "2027-01-01")}, rigRow{fields: rigFields("k", "time", "x", 60)})
		r.tick(0, false)
		r.expect(`{"k":"large","n":1e+308}`, `{"k":"time","n":"2027-01-01T00:01:00Z"}`)
		if len(r.letters) != 2 || !strings.Contains(r.letters[0], "too large") || !strings.Contains(r.letters[1], `x is "word"`) {
			t.Errorf("%s: dead letters: %q", update, r.letters)
		}
	}
}

func TestFoldKeepsObjectsAndRefusesEndlessNesting(t *testing.T) {
	r := newRig(t, &Fold{Update: "{n: (state.n ?? 0) + 1, inner: deep ? state : null}", As: "state"}, rigPlanner(rigEvents, spi.Stream{}))
	for range record.MaxDepth + 2 {
		r.send(0, rigEvents, rigRow{fields: rigFields("deep", record.Bool(true))})
	}
	r.send(0, rigEvents, rigRow{fields: rigFields("deep", record.Bool(false))})
	r.tick(0, false)
	if r.expect(`{"state":{"n":1001,"inner":null}}`); len(r.letters) != 2 {
		t.Errorf("dead letters: %q", r.letters)
	}
}

func TestFoldRefusals(t *testing.T) {
	plain := rigPlanner(rigEvents, spi.Stream{})
	rigExpectRefusal(t, &Fold{Update: "1"}, rigPlanner(rigTotals, spi.Stream{}), "", "cannot follow a reducer")
	rigExpectRefusal(t, &Fold{Update: "1", Start: "idle"}, plain, "start", "cannot read fields")
	rigExpectRefusal(t, &Fold{Update: "1 +"}, plain, "update", "")
	rigExpectRefusal(t, &Fold{Update: "1", By: []string{"n"}, As: "n"}, plain, "as", "another name")
}

func BenchmarkFold(b *testing.B) {
	for name, update := range map[string]spi.Expression{"counter": "state + 1", "with letters": "v > state ? v : state"} {
		b.Run(name, func(b *testing.B) {
			r := newRig(b, &Fold{By: []string{"k"}, Start: "0", Update: update, As: "n"}, rigPlanner(rigEvents, spi.Stream{}))
			rigBenchmark(b, r, func() { r.tick(0, false) }, rigManyRecords(100_000, 10_000))
		})
	}
}

// The second update of each pair reads the state in another way too, and so always runs on the whole list.
func TestFoldAppendsToALongListAsToAShortOne(t *testing.T) {
	updates := []spi.Expression{
		"append(state, v, [k])",
		"v == 0 ? null : v == 1 ? [[null]] : append(state ?? [], 600 / (v - 2))",
		"v == 0 ? repeated : append(state, {v: v})",
	}
	for _, update := range updates {
		random := rand.New(rand.NewPCG(5, 6))
		var rigs []*rig
		for _, spelled := range []spi.Expression{update, "state == 0 ? 0 : (" + update + ")"} {
			rigs = append(rigs, newRig(t, &Fold{By: []string{"k"}, Update: spelled, As: "all"}, rigPlanner(rigEvents, spi.Stream{})))
		}
		for batch := range 6 {
			var rows []rigRow
			for i := range 100 {
				var key any = 7
				if batch > 3 && i == 50 {
					key = "7"
				}
				rows = append(rows, rigRow{fields: rigFields("k", key, "v", random.IntN(300), "repeated", strings.Repeat("x", 300))})
			}
			for _, r := range rigs {
				r.send(0, rigEvents, rows...)
				r.shake(random)
				r.tick(0, false)
			}
			if !maps.Equal(rigs[0].table, rigs[1].table) || !slices.Equal(rigs[0].letters, rigs[1].letters) {
				t.Fatalf("%s: got %v and %q, want %v and %q", update, rigs[0].table, rigs[0].letters, rigs[1].table, rigs[1].letters)
			}
		}
	}
}

func TestFoldRefusesToAppendPastItsLimit(t *testing.T) {
	r := newRig(t, &Fold{Update: "append(state, v)", As: "all"}, rigPlanner(rigEvents, spi.Stream{}))
	r.counting = true
	w := r.meter()
	row := rigRow{fields: rigFields("v", strings.Repeat("x", 1<<20))}
	for range 17 {
		r.send(0, rigEvents, row)
	}
	if len(r.letters) != 2 || !strings.HasSuffix(r.letters[0], "use collect to gather values") || w.written > 48<<20 {
		t.Errorf("got %d dead letters, and wrote %d bytes", len(r.letters), w.written)
	}
}
