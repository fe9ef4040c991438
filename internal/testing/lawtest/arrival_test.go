package lawtest

import (
	"fmt"
	"math/big"
	"strings"
	"testing"
	"time"
)

func TestResultsCutByArrivalTimeHoldEachRecordOnce(t *testing.T) {
	const batch = 10 * time.Millisecond
	forSeeds(t, 10, func(t *testing.T, d dice) {
		w := pick(d, window{}, window{}, window{over: 3 * batch}, window{over: time.Hour}, window{over: 6 * batch, every: 2 * batch}, window{gap: 2 * batch})
		w.emit = pick(d, "", "changed", "all")
		copies := 1
		if w.every > 0 {
			copies = int(w.over / w.every)
		}
		steps := chain{
			feedStep("in", "json"),
			aggregateStep([]string{"size"}, w, measure{"ids", "collect", field("id")}, measure{name: "count", function: "count"}),
			tableStep("windows"),
			measureStep([]string{"size"}, window{all: true}, measure{"total", "sum", field("count")}),
			tableStep("totals"),
		}
		input := map[string][]string{"in": d.records(pick(d, 30, 300), calendars[0], false)}
		newOrdeal(newRig(t, nest("steps", steps.text())), d, input, batch.String()).undergo(func(r *run) {
			m := wholeRun(time.UTC, r.input())
			records := feedStep("in", "json").run(m, stream{})
			held := timesHeld(t, r.table("windows").rows())
			for _, record := range records.rows {
				if n := held[keyOf(record.fields, []string{"size", "id"})]; n != copies {
					t.Fatalf("%d windows hold %s, not %d:\n%s", n, spell(record.fields), copies, strings.Join(r.table("windows").changes(), "\n"))
				}
			}
			if len(held) != len(records.rows) {
				t.Errorf("the windows hold %d records of %d", len(held), len(records.rows))
			}
			totals := aggregateStep([]string{"size"}, window{all: true}, measure{"total", "sum", constant(fmt.Sprint(copies))}).run(m, records)
			if problem := difference(r.table("totals").rows(), totals.rows); problem != "" {
				t.Errorf("the totals of the windows: %s", problem)
			}
		})
	})
}

func timesHeld(t *testing.T, rows []string) map[string]int {
	held := map[string]int{}
	for _, line := range rows {
		fields, _ := parseObject(line)
		ids := fields["ids"].([]any)
		if fields["count"].(*big.Rat).Cmp(integer(len(ids))) != 0 {
			t.Errorf("a count is not that of its records: %s", line)
		}
		for _, fields["id"] = range ids {
			held[keyOf(fields, []string{"size", "id"})]++
		}
	}
	return held
}
