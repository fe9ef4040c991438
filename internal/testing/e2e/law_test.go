package e2e

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
)

// shapes are jobs over events with the fields at, user, page and n, with the fields that identify their rows.
var shapes = map[string]struct{ steps, identity string }{
	"tumbling":         {`time: at, aggregate: {by: user, over: 1m, into: {n: sum(n), pages: distinct(page), most: max(n)}}`, "user window_end"},
	"sliding":          {`time: at, sum: {of: n, by: page, over: 2m, every: 20s, emit: changed}`, "page window_end"},
	"sessions":         {`time: at, count: {by: user, gap: 20s}`, "user window_start"},
	"top":              {`time: at, count: {by: page, over: 1m}, top: {n: 3, order: count desc}`, "page window_end"},
	"totals of totals": {`count: {by: user, over: all, as: visits}, filter: visits % 3 != 0, count: {by: visits}`, "visits"},
	"totals of sessions": {`time: at, count: {by: user, gap: 20s, as: clicks}, ` +
		`aggregate: {by: user, over: all, into: {visits: count(), longest: max(clicks)}}`, "user"},
	"fold":   {`fold: {by: user, start: 0, update: 'n % 11 == 0 ? null : (state * 3 + n) % 1000003'}`, "user"},
	"dedupe": {`dedupe: [user, page], sum: {of: n, by: user, over: all}`, "user"},
	"join": {`time: at, filter: page == 0, join: {by: user, within: 30s, kind: full, ` +
		`with: [files: {path: in, format: json}, time: at, filter: page == 1]}`, "n n_right"},
	"union": {`union: [files: {path: in, format: json}, filter: page < 3], count: {by: page, over: all}`, "page"},
}

func TestKilledJobsOnChangingCoresAgreeWithTheBatchJob(t *testing.T) {
	testserver.Long(t, "is a long fault run")
	t.Parallel()
	for name, shape := range shapes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const perRound = 400
			const rounds = 6
			j := newJob(t, "batch: 20ms\nsteps: [files: {path: in, format: json}, "+shape.steps+", files: {path: $OUT, roll: 0s}]", "OUT=streamed")
			random := rand.New(rand.NewPCG(3, 4))
			for round := range rounds {
				var events []string
				for n := round * perRound; n < (round+1)*perRound; n++ {
					at := time.Date(2025, 3, 1, 9, 0, n/4, 0, time.UTC)
					if random.IntN(10) == 0 {
						at = at.Add(-time.Duration(random.IntN(300)) * time.Second)
					}
					events = append(events, fmt.Sprintf(`{"at":%d,"user":"u%d","page":%d,"n":%d}`, at.Unix(), random.IntN(60), random.IntN(8), n))
				}
				j.append("in/events", asFile(events))
				j.env = append(j.env, "WEIR_CORES="+strconv.Itoa(1+random.IntN(4)))
				if round%3 == 2 {
					j.drain().exits(0)
				} else {
					j.killAround(insideCommit+moment(random.IntN(2)), 1)
				}
			}
			j.env = append(j.env, "OUT=batch")
			j.once().exits(0)
			want := lines(strings.Join(j.parts("batch"), ""))
			if len(want) < 8 {
				t.Fatalf("the batch job gave too little to compare: %q", want)
			}
			wantRows(t, applied(t, strings.Join(j.parts("streamed"), ""), strings.Fields(shape.identity)...), want...)
		})
	}
}
