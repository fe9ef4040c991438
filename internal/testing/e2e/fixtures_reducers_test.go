//go:build unix

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// Windows and keys wait for a century, so that the fixture does not age.
const (
	patientTime = "time: {field: at, keep: 36500d, idle: 36500d}"
	patientTTL  = "ttl: 36500d"
)

// everyReducer has the steps of each branch of the fixture's job, by its name.
func everyReducer() map[string]string {
	const (
		results = "into: {records: count(), large: count(v > 5), sum: sum(v), avg: avg(v), min: min(v), max: max(v), " +
			"distinct: distinct(v), about: approx_distinct(v), median: 'quantile(v, 0.5)'"
		hourly = "sum: {of: v, by: [k, j], as: v, over: 1h}, "
		totals = "sum: {of: v, by: k, as: v, over: all}, "
		right  = "socket: {connect: '${RIGHT}', format: json}, " + patientTime
		join   = "select: [n, k, at], join: {by: k, with: [" + right + ", select: [n, k, at]], "
	)
	branches := map[string]string{
		"expiring":    "count: {by: k, over: all, " + patientTTL + "}",
		"daily":       "count: {by: k, over: 1d, emit: changed}",
		"first-whole": "first: {by: k, over: 1h}, select: [k, v, window_start]",
		"last-whole":  "last: {by: k, over: 1h}, select: [k, v, window_start]",
		"fold":        "fold: {by: k, start: '[0, 0]', update: '[state[0] + 1, state[1] * 2 + v]', " + patientTTL + "}",
		"dedupe":      "dedupe: {by: [k, v], " + patientTTL + "}, select: [n]",
		"actor":       "keeper: {by: k}",
		// Whenever a window of arrival closes, the sum of them all is the same.
		"batches": "count: k, sum: {of: count, by: k, over: all}",
		"arrival": "count: {by: k, over: 3650d}, sum: {of: count, by: k, over: all}",

		"after-windows":  hourly + "aggregate: {by: k, " + results + "}}",
		"after-totals":   totals + "aggregate: {" + results + "}}",
		"after-sessions": "sum: {of: v, by: k, as: v, gap: 20m}, aggregate: {by: k, over: all, " + results + "}}",
		"top-of-windows": hourly + "top: {n: 2, order: v desc, ties: true}",
		"top-of-totals":  totals + "top: {n: 2, order: [v desc, k]}",
		"filtered":       totals + "filter: v % 2 < 1",
		"looked-up":      totals + "lookup: {from: [files: {path: names.csv, format: csv}], by: k}",
		"join-within":    join + "kind: full, within: 10m}",
		"join-of-totals": totals + "join: {by: k, over: all, with: [" + right + ", count: {by: k, over: all}]}",
	}
	for _, step := range strings.Fields("sum avg min max distinct first last") {
		branches[step] = step + ": {of: v, by: k, over: all}"
	}
	for kind, window := range map[string]string{
		"all": "over: all", "tumbling": "over: 1h", "sliding": "over: 1h, every: 30m", "sessions": "gap: 20m",
	} {
		branches["aggregate-"+kind] = "aggregate: {by: k, " + window + ", " + results +
			", first: first(v), last: last(v)}}"
		branches["collect-"+kind] = "collect: {of: v, by: k, " + window + "}"
		if kind != "sessions" {
			branches["top-"+kind] = "select: [n, k, v], top: {n: 2, by: k, order: [v desc, n], " + window + "}"
			branches["join-"+kind] = join + "kind: left, " + window + "}"
		}
	}
	return branches
}

func everyReducerJob() string {
	yaml := "timezone: Europe/Paris\nbatch: 1h\nsteps:\n  - stdin: {format: json}\n  - fork:\n"
	branches := everyReducer()
	for _, name := range slices.Sorted(maps.Keys(branches)) {
		steps := branches[name]
		if name != "arrival" {
			steps = patientTime + ", " + steps
		}
		yaml += fmt.Sprintf("      %s: [%s, files: out/%s]\n", name, steps, name)
	}
	return yaml
}

// The release has read half of the records. The last is a day later, which closes windows and fires timers.
const halfReadings, allReadings = 16, 32

// readings spells every nth of some records. Their times jump about in three hours, so that later ones correct windows
// and merge sessions.
func readings(first, last, nth int) (text string) {
	start := time.Date(2020, 3, 1, 22, 0, 0, 0, time.UTC)
	for n := first + nth - 1; n <= last; n += nth {
		at := start.Add(time.Duration(n*(46+nth)%181) * time.Minute)
		if n == allReadings {
			at = at.AddDate(0, 0, 1)
		}
		text += fmt.Sprintf(`{"n":%d,"k":"%c","j":%d,"v":%d.5,"at":%q}`+"\n",
			n, "abcab"[n%5], n%2, n*n%11, at.Format(time.RFC3339))
	}
	return text
}

// drainReadings gives both sides of the job the records with these numbers.
func drainReadings(t *testing.T, j *job, first, last int, args ...string) {
	right := serveEach(t, readings(first, last, 2))
	j.env = append(j.env, "RIGHT="+right)
	j.drainText(readings(first, last, 1), args...).exits(0)
}

// buildKeeper builds the job's plugin against the source in a folder.
func buildKeeper(t *testing.T, source, plugins string) {
	program, err := filepath.Abs("testdata/keeper/main.go")
	must(t, err)
	goCommand(t, source, "build", "-o", filepath.Join(plugins, "keeper"), program)
}

var reducersFixture = fixture{"reducers", everyReducerJob(), func(t *testing.T, j *job) {
	buildKeeper(t, *releaseSource, j.path("plugins"))
	j.write("names.csv", "k,name\na,Ada\nb,Bob\n")
	drainReadings(t, j, 1, halfReadings, "--cores", "2")
	j.weir("backup", "backup").exits(0)
}}

func TestEveryReducerOfAReleaseGoesOn(t *testing.T) {
	eachFixture(t, reducersFixture, func(t *testing.T, archive string) {
		plugins := t.TempDir()
		buildKeeper(t, ".", plugins)
		fresh := unpacked(t, archive, "WEIR_PLUGINS="+plugins)
		branches, err := os.ReadDir(fresh.path("out"))
		must(t, err)
		must(t, os.RemoveAll(fresh.path(".weir")))
		must(t, os.RemoveAll(fresh.path("out")))
		drainReadings(t, fresh, 1, allReadings)
		state := lines(fresh.weir("state").output())
		wantText(t, asFile(standingRows(t, fresh, "actor")), `"timer"`)

		fromFolderAndBackup(t, archive, func(t *testing.T, j *job, restore []string) {
			j.env = append(j.env, "WEIR_PLUGINS="+plugins)
			drainReadings(t, j, halfReadings+1, allReadings, append(restore, "--cores", "3")...)
			for _, branch := range branches {
				t.Run(branch.Name(), func(t *testing.T) {
					want := standingRows(t, fresh, branch.Name())
					if len(want) == 0 {
						t.Fatal("the branch has no rows")
					}
					wantRows(t, standingRows(t, j, branch.Name()), want...)
				})
			}
			j.wantState(state...)
		})
	})
}

// standingRows returns what a reader makes of a branch's files.
func standingRows(t *testing.T, j *job, branch string) []string {
	output := strings.Join(j.parts("out/"+branch), "")
	if branch == "dedupe" {
		return lines(output) // plain records, which must not come twice
	}
	return applied(t, output, "n", "n_right", "k", "j", "window_start", "window_end")
}
