package lawtest

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

// firstSeed is where the seeds start: at 0, at a number that is asked for, or for "fresh" at a random one.
var firstSeed = sync.OnceValues(func() (int, error) {
	asked := cmp.Or(os.Getenv("WEIR_LAW_FIRST"), "0")
	if asked == "fresh" {
		return rand.IntN(1 << 30), nil
	}
	return strconv.Atoi(asked)
})

// forSeeds runs a test for some seeds, side by side. The quick run takes a tenth of them.
func forSeeds(t *testing.T, seeds int, test func(t *testing.T, d dice)) {
	t.Parallel()
	seeds = testserver.Effort(max(2, seeds/10), seeds)
	first, firstErr := firstSeed()
	seeds, seedsErr := strconv.Atoi(cmp.Or(os.Getenv("WEIR_LAW_SEEDS"), strconv.Itoa(seeds)))
	if err := errors.Join(firstErr, seedsErr); err != nil {
		t.Fatalf("WEIR_LAW_FIRST takes a number or fresh, and WEIR_LAW_SEEDS a number: %v", err)
	}
	name := t.Name()
	for seed := first; seed < first+seeds; seed++ {
		t.Run(fmt.Sprint("seed_", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to run it again: WEIR_LAW_FIRST=%d WEIR_LAW_SEEDS=1 go test ./internal/testing/lawtest -run %s", seed, name)
				}
			})
			test(t, newDice(seed))
		})
	}
}

type dice struct{ *rand.Rand }

func newDice(seed int) dice { return dice{rand.New(rand.NewPCG(uint64(seed), 0))} }

func (d dice) oneIn(n int) bool { return d.IntN(n) == 0 }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

// calendar is the stretch of time in which a job's events lie, with windows that suit it.
type calendar struct {
	start        time.Time
	length, tick time.Duration
	windows      []window
	gaps         []time.Duration
}

var calendars = []calendar{{
	start: time.Date(2015, 6, 30, 23, 59, 0, 0, time.UTC), length: 2 * time.Minute, tick: 250 * time.Millisecond,
	windows: []window{
		{over: time.Second}, {over: 10 * time.Second}, {over: time.Minute}, {over: 10 * time.Second, every: 5 * time.Second},
		{over: 30 * time.Second, every: 5 * time.Second}, {over: 15 * time.Second, every: 10 * time.Second},
	},
	gaps: []time.Duration{time.Second, 3 * time.Second, 10 * time.Second},
}, {
	// Paris sets its clocks back on the third day.
	start: time.Date(2021, 10, 29, 0, 0, 0, 0, time.UTC), length: 5 * day, tick: 15 * time.Minute,
	windows: longWindows, gaps: []time.Duration{time.Hour, 6 * time.Hour},
}, {
	// New York sets its clocks forward on the third day.
	start: time.Date(2021, 3, 12, 0, 0, 0, 0, time.UTC), length: 5 * day, tick: 15 * time.Minute,
	windows: longWindows, gaps: []time.Duration{time.Hour, 6 * time.Hour},
}}

// The times of a stepped job. Its clock moves by a batch or by one of the leaps, which never add up to nearly a lapse.
const (
	steppedBatch = time.Second
	lapse        = 10 * time.Minute
	// ages is longer than any test.
	ages = 1000 * day
)

var leaps = []time.Duration{4 * time.Minute, 7 * time.Minute, 11 * time.Minute}

// arrivals has the windows that suit the arrival time of a stepped job.
var arrivals = calendar{
	windows: []window{
		{over: time.Second}, {over: 3 * time.Second}, {over: time.Minute}, {over: 3 * time.Second, every: time.Second},
		{over: 6 * time.Second, every: 2 * time.Second}, {over: 3 * time.Second, every: 2 * time.Second},
	},
	gaps: []time.Duration{2 * time.Second, 3 * time.Second},
}

var longWindows = []window{
	{over: time.Hour}, {over: 6 * time.Hour}, {over: day}, {over: week},
	{over: 3 * time.Hour, every: time.Hour}, {over: day, every: 6 * time.Hour}, {over: 3 * day, every: day},
}

var inputColumns = []column{
	{"id", counts}, {"key", keys}, {"user", keys}, {"words", words}, {"size", counts}, {"price", amounts},
	{"note", dirtyAmounts}, {"tags", lists}, {"at", stamps}, {"ms", moments},
}

var labels = []string{
	`{"code":7,"label":"seven"}`, `{"code":"a","label":"first letter"}`, `{"code":"2","label":"two"}`, `{"code":0.5,"label":null}`,
}

const mostDisorder = 10

// records makes JSON lines that are roughly in order of time, some of them bad. Punctual ones are less than
// [mostDisorder] ticks out of order.
func (d dice) records(n int, c calendar, punctual bool) []string {
	lines, users := make([]string, n), pick(d, 5, 30, 1000)
	for id := range lines {
		at := c.length / time.Duration(n) * time.Duration(id)
		if at += time.Duration(d.IntN(9)-4) * c.tick; !punctual && d.oneIn(8) {
			at = time.Duration(d.Int64N(int64(c.length)))
		}
		lines[id] = d.record(id, users, c.start.Add(at.Truncate(c.tick)))
		if d.oneIn(40) {
			lines[id] = pick(d, `{"id":oops}`, "not a record", `{"id" 1}`)
		}
	}
	return lines
}

func (d dice) record(id, users int, at time.Time) string {
	stamp := pick(d, strconv.Quote(at.Format(time.RFC3339Nano)), fmt.Sprint(at.UnixMilli()),
		strconv.Quote(at.In(time.FixedZone("", 2*3600)).Format(time.RFC3339Nano)))
	if d.oneIn(30) {
		stamp = pick(d, "null", `"yesterday"`, `"2199-01-01T00:00:00Z"`)
	}
	note := pick(d, "1", `"3"`, "0.25", "null", "-4", "10", `"2.5"`)
	if d.oneIn(15) {
		note = `"oops"`
	}
	user := fmt.Sprint(d.IntN(users))
	if d.oneIn(12) {
		user = strconv.Quote(user)
	}
	members := []string{
		fmt.Sprint(`"id":`, id),
		`"key":` + pick(d, "7", "7", "7.0", `"7"`, `"007"`, `"a"`, `"A"`, `""`, "null", "2", "2", "0.50", "9007199254740992", "9007199254740993"),
		`"user":` + user,
		`"words":` + pick(d, `"a"`, `"a b"`, `"b a b"`, `"c"`, `"ab c"`, `"é"`, `" "`),
		fmt.Sprint(`"size":`, d.IntN(6)),
		`"price":` + pick(d, "0.1", "0.2", "1", "2", "5", "-3", "19.99", "0.000000001", `"12"`, "null", "9223372036854775807", "-9223372036854775808"),
		`"note":` + note,
		`"tags":` + pick(d, `["a"]`, `["a","b"]`, `[7,"7",2]`, `[]`, `null`, `["b",null]`),
		`"at":` + stamp,
		fmt.Sprint(`"ms":`, at.UnixMilli()),
	}
	if d.oneIn(6) {
		members = append(members, fmt.Sprint(`"extra":`, d.IntN(3)))
	}
	if d.oneIn(20) {
		d.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
	}
	return "{" + strings.Join(members, ",") + "}"
}
