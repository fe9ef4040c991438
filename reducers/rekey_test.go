package reducers

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// rekeyRig feeds a Rekey the rows of windows.
type rekeyRig struct {
	*rig
	stream spi.Stream
}

func newRekeyRig(tb testing.TB, step Rekey, every time.Duration, zone *time.Location) rekeyRig {
	stream := rigWindowed
	stream.Every, stream.Named, stream.Keep = every, true, time.Minute
	p := rigPlanner(stream, spi.Stream{})
	p.Zone = zone
	return rekeyRig{newRig(tb, &step, p), stream}
}

// rowEnding makes a name's row in the window that ends at a second.
func rowEnding(second int64, name string, more ...any) rigRow {
	return rigRow{id: fmt.Sprint(name, second), time: second*rigSecond - 1, fields: rigFields(append([]any{"name", name}, more...)...)}
}

func withdrawn(row rigRow) rigRow {
	row.removed = true
	return row
}

// batch sends rows, ends the batch with the watermark at a second, and restarts with another number of operators.
func (r rekeyRig) batch(watermark int64, rows ...rigRow) {
	r.send(0, r.stream, rows...)
	r.tick(watermark*rigSecond, false)
	r.restart(len(r.states)%5 + 1)
}

func TestRekeyHoldsOnlyTheNewestWindow(t *testing.T) {
	r := newRekeyRig(t, Rekey{Key: []string{"name"}, NewestOnly: true}, 10*time.Second, time.UTC)
	r.batch(10, rowEnding(10, "a", "v", 1), rowEnding(10, "b", "v", 1))
	r.batch(30, rowEnding(30, "b", "v", 3), rowEnding(20, "a", "v", 2), rowEnding(20, "b", "v", 2))
	r.expect(`{"name":"b","v":3}`)

	// Late records correct an older window, and then the newest.
	r.batch(39, withdrawn(rowEnding(20, "b", "v", 2)), rowEnding(20, "b", "v", 9), rowEnding(20, "c", "v", 9))
	r.expect(`{"name":"b","v":3}`)
	r.batch(39, withdrawn(rowEnding(30, "b", "v", 3)), rowEnding(30, "b", "v", 4), rowEnding(30, "c", "v", 1))
	r.expect(`{"name":"b","v":4}`, `{"name":"c","v":1}`)
	r.expectRows(false, []string{`{"name":"b","v":4}`, `{"name":"c","v":1}`})

	r.batch(40)
	r.expect()
	r.batch(41, rowEnding(30, "d", "v", 1))
	r.expect()
	r.batch(42, rowEnding(40, "e", "v", 1))
	r.expect(`{"name":"e","v":1}`)
}

func TestRekeyWaitsForTheEndOfALongDay(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Amsterdam")
	if err != nil {
		t.Fatal(err)
	}
	const hour = 3600
	midnight := time.Date(2026, 10, 25, 0, 0, 0, 0, zone).Unix()
	for every, lasts := range map[time.Duration]int64{time.Hour: hour, 12 * time.Hour: 13 * hour, 24 * time.Hour: 25 * hour} {
		r := newRekeyRig(t, Rekey{Key: []string{"name"}, NewestOnly: true}, every, zone)
		r.batch(midnight+lasts-1, rowEnding(midnight, "a"))
		r.expect(`{"name":"a"}`)
		r.batch(midnight + lasts)
		r.expect()
	}
}

func TestRekeyKeepsTheLastWindowOfEachSection(t *testing.T) {
	byMinute := func(at int64) string { return fmt.Sprint(at / int64(time.Minute)) }
	r := newRekeyRig(t, Rekey{Key: []string{"name"}, NewestOnly: true, Section: byMinute}, 10*time.Second, time.UTC)
	r.batch(70, rowEnding(50, "x"), rowEnding(60, "a"), rowEnding(70, "a"))
	r.batch(80, rowEnding(80, "b"), rowEnding(60, "late"))
	first := []string{`{"name":"a","_section":"0"}`, `{"name":"late","_section":"0"}`}
	r.expect(append(first, `{"name":"b","_section":"1"}`)...)
	r.lapse(int64(time.Hour))
	r.lapse(int64(2 * time.Hour))
	if r.expect(first...); r.entries() != 0 {
		t.Errorf("%d entries are left of sections that are over", r.entries())
	}
}

func TestRekeyLetsGoOfRowsThatCannotComeForward(t *testing.T) {
	r := newRekeyRig(t, Rekey{Key: []string{"k"}}, 10*time.Second, time.UTC)
	for end := int64(10); end <= 5000; end += 10 {
		r.send(0, r.stream, rowEnding(end, "a", "k", 1, "v", int(end)))
		r.advance(keyed.Progress{Now: end * rigSecond, Watermark: end * rigSecond, Expiry: (end - 60) * rigSecond, MayDrop: true})
	}
	if r.entries() > 40 {
		t.Errorf("one key takes %d entries", r.entries())
	}
	r.send(0, r.stream, withdrawn(rowEnding(5000, "a", "k", 1, "v", 5000)))
	r.lapse(5001 * rigSecond)
	r.lapse(9000 * rigSecond)
	if r.expect(`{"name":"a","k":1,"v":4990}`); r.entries() != 1 {
		t.Errorf("a key that can no longer change takes %d entries", r.entries())
	}
}

func TestRekeyLetsGoOfWindowsThatItsKeyNames(t *testing.T) {
	r := newRekeyRig(t, Rekey{Key: []string{"rank", windows.EndField}}, 10*time.Second, time.UTC)
	r.batch(20, rowEnding(10, "a", "rank", 1, windows.EndField, 10), rowEnding(20, "b", "rank", 1, windows.EndField, 20))
	r.lapse(int64(2 * time.Hour))
	if r.expect(`{"name":"a","rank":1,"window_end":10}`, `{"name":"b","rank":1,"window_end":20}`); r.entries() != 0 {
		t.Errorf("%d entries are left", r.entries())
	}
}

// The step before keeps a window for as long as any of its keys changes, and can retract any of its rows until then.
func TestRekeyKeepsAWindowWhileAnotherOperatorsKeyChanges(t *testing.T) {
	r := newRekeyRig(t, Rekey{Key: []string{"k", windows.EndField}}, 10*time.Second, time.UTC)
	r.restart(4)
	var rows []rigRow
	for k := range 20 {
		rows = append(rows, rowEnding(10, fmt.Sprint("n", k), "k", k, windows.EndField, 10))
	}
	r.send(0, r.stream, rows...)
	for range 5 {
		r.send(0, r.stream, withdrawn(rows[0]), rows[0])
		now := r.progress.Now + 25*rigSecond
		r.advance(keyed.Progress{Now: now, Watermark: costHour, Expiry: costHour, MayDrop: true})
		r.restart(4)
	}
	for _, row := range rows {
		r.send(0, r.stream, withdrawn(row))
	}
	r.tick(costHour, false)
	r.expect()
}

// Rows share keys, change them, come late and are removed. Each key must show one of its live rows of the newest window.
func TestRekeyShowsALiveRowOfEachKey(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 6))
		stream, step := rigTotals, Rekey{Key: []string{"k"}, NewestOnly: seed%3 == 2}
		if seed%3 > 0 {
			stream = rigWindowed
			stream.Every = 2 * time.Second
		}
		source := rigSource{stream: stream, random: random, fields: func(name string) []record.Field {
			return rigFields("name", name, "k", random.IntN(4), "v", random.IntN(1e6))
		}}
		r, newest := newRig(t, &step, rigPlanner(stream, spi.Stream{})), int64(math.MinInt64)
		for now := 10 * rigSecond; now < 40*rigSecond; now += rigSecond / 2 {
			rows := source.next(now, 12)
			for _, row := range rows {
				newest = max(newest, row.time)
			}
			r.send(0, stream, rows...)
			r.shake(random)
			r.tick(0, false)
			live := slices.DeleteFunc(slices.Clone(source.live), func(row rigRow) bool { return step.NewestOnly && row.time < newest })
			r.expect(standingRows(r, live, stream.Windowed)...)
			r.shake(random)
		}
	}
}

// standingRows picks a row of each key's newest window, and of several the one that is shown.
func standingRows(r *rig, live []rigRow, windowed bool) (texts []string) {
	shown := map[string]bool{}
	for _, row := range r.table {
		shown[row.text] = true
	}
	standing := map[string]rigRow{}
	for _, row := range live {
		key := row.get("k").String()
		if !windowed {
			row.time = 0
		}
		if best, found := standing[key]; !found || row.time > best.time || row.time == best.time && shown[rigText(0, row.fields)] {
			standing[key] = row
		}
	}
	for _, row := range standing {
		texts = append(texts, rigText(0, row.fields))
	}
	return texts
}

func BenchmarkRekeyWindows(b *testing.B) {
	r := newRekeyRig(b, Rekey{Key: []string{"name"}, NewestOnly: true}, time.Second, time.UTC)
	rows := make([]rigRow, 10_000)
	for i := range rows {
		rows[i] = rowEnding(1, fmt.Sprint("name", i), "v", i)
	}
	blocks := rigBlocks(r.stream, rows)
	b.ReportAllocs()
	rigBenchmark(b, r.rig, func() {
		r.tick(0, false)
		for _, block := range blocks {
			for i := range block.Times {
				block.Times[i] += rigSecond
			}
		}
	}, blocks)
}
