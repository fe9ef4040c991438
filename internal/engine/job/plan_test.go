package job_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	_ "github.com/weir/weir/all"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/plugin/spi"
)

var update = flag.Bool("update", false, "write the messages in testdata again")

func newPlan(t *testing.T, source string, once bool) (*job.Plan, error) {
	t.Helper()
	spec, err := jobfile.Parse("job.yaml", []byte(source), "/jobs/test", spi.Default, os.LookupEnv)
	if err != nil {
		t.Fatalf("%v\nin\n%s", err, source)
	}
	return job.NewPlan(spec, spi.Default, once)
}

// planSteps plans steps that are written on one line, with " | " between them.
func planSteps(t *testing.T, steps string, once bool) *job.Plan {
	t.Helper()
	plan, err := newPlan(t, "steps:\n  - "+strings.ReplaceAll(steps, " | ", "\n  - "), once)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// Each case in the file is a job, a line of dashes and the messages; a blank line ends it.
func TestProblemsReadAsPinned(t *testing.T) {
	const path, divider = "testdata/problems.txt", "\n----"
	pinned, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cases []string
	for one := range strings.SplitSeq(strings.TrimSpace(strings.ReplaceAll(string(pinned), "\r", "")), "\n\n") {
		source, want, _ := strings.Cut(one, divider)
		_, err := newPlan(t, source, false)
		got := fmt.Sprint("\n", err)
		if err == nil || got != want && !*update {
			t.Errorf("%s\ngot:%s\nwant:%s", source, got, want)
		}
		cases = append(cases, source+divider+got)
	}
	if *update {
		if err := os.WriteFile(path, []byte(strings.Join(cases, "\n\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

const readJSON = "stdin: {format: json} | "

func TestDecodersAreAskedOnlyForTheFieldsInUse(t *testing.T) {
	for steps, want := range map[string]string{
		"count | print":                    "",
		"count: city | print":              "city",
		"count: user.address.city | print": "user user.address user.address.city",
		"filter: ok | time: at | sum: {of: n, by: k, over: 1m} | print": "at k n ok",
		"set: {total: price * n} | sum: total | print":                  "n price",
		"set: {n: n + 1} | sum: n | print":                              "n",
		"set: {n: x ?? 0} | sum: n | print":                             "x",
		"select: [a, b] | print":                                        "a b",
		"count: k | filter: count > 1 | print":                          "k",
		"fork: {a: [{count: x}, print], b: [{sum: y}, print]}":          "x y",
		"print":                             "all",
		"filter: ok | print":                "all",
		"print | count: k | print":          "all",
		"last: {by: k} | print":             "all",
		"dedupe: id | count: k | print":     "all",
		"split: text | count: word | print": "all", // a dead letter after a split holds the whole piece
	} {
		projection := planSteps(t, readJSON+steps, false).Receivers[0].Projection
		got := strings.Join(slices.Sorted(slices.Values(projection.Fields)), " ")
		if projection.All {
			got = "all"
		}
		if got != want {
			t.Errorf("%s: decodes %q, want %q", steps, got, want)
		}
	}
}

func TestDecodersAreToldWhichFieldsAreOnlyText(t *testing.T) {
	for steps, want := range map[string]string{
		`split: {field: a, separator: ","}`:                              "a",
		`filter: a contains "," && b > 1 && c != null`:                   "a",
		`filter: a == "1,2" && b != "n/a"`:                               "a",
		`set: {n: 'len(split(a ?? "", ","))', m: 'lower(b) ?? (b * 2)'}`: "a",
		`rename: {a: z} | select: [z, b] | split: z`:                     "a",
		`dedupe: id | split: a`:                                          "a",
		`filter: a startsWith "1" | dedupe: id | sum: a`:                 "",
		`filter: a startsWith "1" | count: a`:                            "",
		`set: {a: trim(a)} | split: a`:                                   "a",
		`set: {a: trim(a)} | sum: a`:                                     "",
		`set: {b: trim(a), c: b * 2}`:                                    "",
		`filter: number(trim(a)) > 1`:                                    "",
		`set: {a: b} | split: a`:                                         "",
	} {
		text := planSteps(t, "stdin: {format: csv} | "+steps+" | stdout", false).Receivers[0].Projection.Text
		if got := strings.Join(slices.Compact(text), " "); got != want {
			t.Errorf("%s: got %q, want %q", steps, got, want)
		}
	}
}

func TestRenamingKeepsPlacesTypesAndIdentity(t *testing.T) {
	plan := planSteps(t, "stdin: {format: json} | count: {by: word, over: all} | rename: {count: n, word: term} | top: {order: [n]} | stdout", false)
	out := plan.Reducers[1].Output
	if got := fmt.Sprint(out.Fields, out.By, out.Integers, out.Named); got != "[term n rank] [term] [n rank] true" {
		t.Error(got)
	}
}

func TestFieldsThatOnlyTheInputCanShowAreWatched(t *testing.T) {
	for steps, want := range map[string][]string{
		readJSON + "filter: ok | sum: {of: n, by: k} | print": {"filter ok", "sum k", "sum n"},
		readJSON + "set: {n: x ?? 0} | sum: n | print":        nil,
		readJSON + "last: {by: k} | filter: ok | print":       {"filter ok", "last k"},
		"stdin | parse: json | count: k | print":              {"count k"},
		"stdin | split | count: word | print":                 nil,
	} {
		var got []string
		for _, watch := range planSteps(t, steps, false).Watches {
			got = append(got, watch.Step.Handle+" "+watch.Field)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s: watches %q, want %q", steps, got, want)
		}
	}
}

func TestHandlesNameBranchesAndRepeats(t *testing.T) {
	plan := planSteps(t, "files: in | union: [{socket: 'localhost:1'}] | files: out | fork: {a: [count, {sum: count}, {count: {id: mine}}, count, count, print]}", false)
	var got []string
	for _, step := range plan.Steps {
		got = append(got, step.Handle)
	}
	if want := "files union/socket files#2 fork a/count a/sum mine a/count#2 a/count#3 a/print"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEdgesRememberRowsOnlyWhereTheyMayBeTakenBack(t *testing.T) {
	const totals = readJSON + "count: {by: k, over: all} | "
	for steps, want := range map[string]bool{
		totals + "print": false,
		totals + "set: {twice: count * 2} | print":                       true,
		totals + "set: {loud: upper(k)} | select: [loud, count] | print": false,
		totals + "set: {at: now()} | print":                              true,
		totals + "rename: {count: n} | print":                            false,
		totals + "rename: {count: n} | set: {n: 1} | print":              true,
		totals + "select: k | print":                                     true,
		totals + "drop: count | print":                                   true,
		totals + "filter: count < 3 | print":                             true,
		totals + "top: {order: count, by: k} | print":                    false,
		totals + "top: {order: k, by: count} | print":                    true,
		totals + "set: {k: count} | top: {order: count, by: k} | print":  true,
		totals + "sum: count | print":                                    true,
		readJSON + "count: {by: k, over: all, ttl: 1m} | print":          true,
	} {
		for _, once := range []bool{false, true} {
			if got := planSteps(t, steps, once).Reducers[0].Edges[0].Remembers; got != (want && !once) {
				t.Errorf("%s, once %t: remembers is %t", steps, once, got)
			}
		}
	}
}

func TestDedupeIsSpreadUnlessALaterStepCanTellTheOrder(t *testing.T) {
	const table = "mysql: {dsn: 'mysql://u@localhost/db', table: t"
	for after, operators := range map[string]int{
		"count: {by: k} | stdout":                  4,
		"time: t | sum: {of: v, over: 1m} | print": 4,
		"top: {order: v} | stdout":                 4,
		table + "}":                                4,
		table + ", key: k}":                        1,
		"stdout":                                   1,
		"filter: v > 1 | first: v | stdout":        1,
		"fold: {update: v} | stdout":               1,
		"dedupe: k | count | stdout":               1,
		table + "} | stdout":                       1,
	} {
		plan := planSteps(t, "files: {path: in, format: json} | dedupe: id | "+after, false)
		if got := plan.Reducers[0].Operators(4); got != operators {
			t.Errorf("%s: got %d operators, want %d", after, got, operators)
		}
	}
}

func TestATableOfTheNewestWindowIsSpreadUnlessAnEarlierVersionSavedIt(t *testing.T) {
	const steps = "files: in | count: {by: line, over: 1m} | mysql: {dsn: 'mysql://u@localhost/db', table: t, key: line}"
	match := func(saved job.Saved, resets ...string) (job.Saved, int) {
		plan := planSteps(t, steps, false)
		edit, err := plan.Match(saved, resets)
		if err != nil {
			t.Fatal(err)
		}
		return edit.Saved, plan.Reducers[1].Operators(4)
	}
	saved, fresh := match(job.Saved{})
	saved, restarted := match(saved)
	for i := range saved.Steps {
		saved.Steps[i].Spread = false
	}
	saved, upgraded := match(saved)
	saved, upgradedAndRestarted := match(saved)
	_, reset := match(saved, "count")
	if got := []int{fresh, restarted, upgraded, upgradedAndRestarted, reset}; !slices.Equal(got, []int{4, 4, 1, 1, 4}) {
		t.Errorf("got %v operators", got)
	}
}
