package e2e

import (
	"archive/zip"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/status"
)

// stepsOn spells a job that reads JSON from in.json, and for which a drain is one batch.
func stepsOn(steps ...string) string {
	return "batch: 3650d\nsteps:\n  - files: {path: in.json, format: json}\n  - " + strings.Join(steps, "\n  - ") + "\n"
}

// live gives such a job batches that end without a drain.
func live(yaml string) string { return strings.Replace(yaml, "batch: 3650d", "batch: 50ms", 1) }

// gives adds records to in.json, drains the job, and checks all that it writes to standard output.
func (j *job) gives(records string, want []string, args ...string) {
	j.t.Helper()
	j.append("in.json", records)
	wantRows(j.t, lines(j.drain(args...).output()), want...)
}

func visits(pages string) (records string) {
	for _, page := range pages {
		records += fmt.Sprintf(`{"page":"%c","user":"u%[1]c"}`+"\n", page)
	}
	return records
}

const countPages = "count: {by: page, over: all}"

func TestATopThatIsPutBeforeASinkRemovesOnlyTheRowsThatItLeavesOut(t *testing.T) {
	t.Parallel()
	const rename = "rename: {page: path}"
	j := newJob(t, stepsOn(countPages, rename, "stdout"))
	j.gives(visits("xxxyyz"), []string{`{"path":"x","count":3}`, `{"path":"y","count":2}`, `{"path":"z","count":1}`})
	j.write("job.yaml", stepsOn(countPages, "top: {n: 2, order: [count desc]}", rename, "stdout"))
	j.gives("", []string{
		`{"path":"x","count":3,"rank":1}`, `{"path":"y","count":2,"rank":2}`, `{"path":"z","count":1,"_deleted":true}`,
	}, "--cores", "3")
	j.write("job.yaml", stepsOn(countPages, "top: {n: 1, order: [count]}", rename, "stdout"))
	j.gives("", []string{
		`{"path":"z","count":1,"rank":1}`,
		`{"path":"x","count":3,"rank":1,"_deleted":true}`, `{"path":"y","count":2,"rank":2,"_deleted":true}`,
	}, "--reset", "top")
	j.write("job.yaml", stepsOn(countPages, rename, "stdout"))
	j.gives("", []string{`{"path":"x","count":3}`, `{"path":"y","count":2}`, `{"path":"z","count":1}`}, "--reset", "top")
	j.gives("", nil)
}

func TestAResetRemovesTheRowsOfAReducerThatTheJobNoLongerHas(t *testing.T) {
	t.Parallel()
	shown := []string{"set: {start: millis(window_start)}", "select: [start, page, sum]", "stdout"}
	windows := func(window string) string {
		return stepsOn(append([]string{"time: at", "sum: {of: n, by: page, " + window + "}"}, shown...)...)
	}
	j := newJob(t, windows("over: 2s, every: 1s"))
	sent := []string{
		`{"start":1699999999000,"page":"x","sum":1}`, `{"start":1700000000000,"page":"x","sum":1}`,
		`{"start":1700000099000,"page":"y","sum":2}`, `{"start":1700000100000,"page":"y","sum":2}`,
	}
	j.gives(`{"page":"x","n":1,"at":1700000000}`+"\n"+`{"page":"y","n":2,"at":1700000100}`+"\n", sent)
	var removed []string
	for _, row := range sent {
		removed = append(removed, strings.TrimSuffix(row, "}")+`,"_deleted":true}`)
	}
	j.write("job.yaml", windows("over: 1h"))
	j.gives("", removed, "--reset", "sum")
	j.gives("", nil)
}

func TestAnEditLeavesTheRowsOfWindowsThatHaveBeenDropped(t *testing.T) {
	t.Parallel()
	steps := []string{"time: {field: at, keep: 0s, idle: 1h}", "count: {by: page, over: 10s}", "filter: count > 0", "select: [page]"}
	j := newJob(t, live(stepsOn(append(steps, "stdout")...)))
	j.append("in.json", `{"page":"x","at":1700000000}`+"\n"+`{"page":"y","at":1700000020}`+"\n")
	p := j.run()
	p.awaitOutput(`"x"`)
	j.awaitBatches(p, 4)
	p.signal(os.Interrupt)
	p.exits(0)
	j.gives("", []string{`{"page":"y"}`})
	j.gives("", []string{`{"page":"y","_deleted":true}`}, "--reset", "count")
}

func TestTheLastOfABatchGoesByEventTime(t *testing.T) {
	t.Parallel()
	j := newJob(t, stepsOn("time: at", "last: page", "select: [last]", "stdout"))
	j.append("in.json", `{"page":"later","at":1700000009}`+"\n"+`{"page":"earlier","at":1700000001}`+"\n")
	wantRows(t, lines(j.once().output()), `{"last":"later"}`)
}

func TestAResetOfAllOrOfTheSinkRemovesNoRow(t *testing.T) {
	t.Parallel()
	for reset, want := range map[string][]string{"all": {`{"user":"ux","count":1}`}, "count,stdout": nil} {
		j := newJob(t, stepsOn(countPages, "stdout"))
		j.gives(visits("x"), []string{`{"page":"x","count":1}`})
		j.write("job.yaml", stepsOn("count: {by: user, over: all}", "stdout"))
		j.gives("", want, "--reset", reset)
	}
}

func TestCSVGetsAColumnForRemovalsWhenTheFirstComes(t *testing.T) {
	t.Parallel()
	const sink = "files: {path: out, format: csv}"
	j := newJob(t, stepsOn(countPages, "set: {left: 6 / (2 - count)}", sink))
	for _, pages := range []string{"xy", "x", "z"} {
		j.append("in.json", visits(pages))
		j.drain("--cores", "1").wait()
	}
	j.wantLetters(1)
	j.write("job.yaml", stepsOn("count: {by: user, over: all}", sink))
	j.gives(visits("w"), nil, "--reset", "count,dead-letters")
	want := [][]string{
		{"page,count,left", "x,1,6", "y,1,6"},
		{"page,count,left,_deleted", "x,1,6,true"},
		{"page,count,left,_deleted", "z,1,6,false"},
		{"page,count,left,_deleted", "y,1,6,true", "z,1,6,true"},
		{"user,count,_deleted", "uw,1,false"},
	}
	parts := j.parts("out")
	if len(parts) != len(want) {
		t.Fatalf("the files are %q", parts)
	}
	for i, part := range parts {
		wantRows(t, lines(part), want[i]...)
	}
}

func TestAnEditThatChangesWhatNamesATablesRowsIsRefused(t *testing.T) {
	t.Parallel()
	// Nothing listens there. The rows wait in the job's state, which is all that the refusal goes by.
	sink := "redis: {url: 'redis://127.0.0.1:" + freePort(t) + "'}"
	j := newJob(t, live(stepsOn(countPages, sink)))
	j.append("in.json", visits("x"))
	p := j.run()
	j.awaitRead(p, 1)
	p.kill()
	for _, step := range []string{"set: {page: upper(page)}", "union: [files: {path: other.json, format: json}, count: {by: page, over: all, id: other}]"} {
		j.write("job.yaml", stepsOn(countPages, step, sink))
		j.weir("check").exits(2, `has named its rows by the fields ["page"]`, "--reset redis")
		j.weir("check", "--reset", "redis").exits(0)
	}
}

func TestAChangeOfZoneGivesRightRowsOrIsRefused(t *testing.T) {
	t.Parallel()
	const day, record = `set: {day: 'format_time(%s, "%%d")'}`, `{"page":"x","at":"2026-01-01T20:00:00Z"}` + "\n"
	for _, refused := range [][]string{
		{"time: at", "count: {by: page, gap: 1m}"},
		{fmt.Sprintf(day, "at"), "select: [day]", "count: {by: day, over: all}"},
		{"filter: hour(at) > 18", countPages},
		{"aggregate: {by: page, over: all, into: {hours: distinct(hour(at))}}"},
		{`set: {day: 'string(parse_time(at, "%Y-%m-%dT%H:%M:%SZ", "UTC"))'}`, "count: {by: day, over: all}"},
		{`filter: 'at > "2026-01-01 19:00:00"'`, countPages},
		{"max: {of: at, over: all}"},
		{`set: {line: '"::1 - - [01/Jan/2026:20:00:00 +0000] \"GET / HTTP/1.1\" 200 1"'}`, "parse: access_log",
			"set: {day: string(time)}", "count: {by: day, over: all}"},
	} {
		yaml := stepsOn(append(refused, "stdout")...)
		j := newJob(t, yaml)
		j.append("in.json", record)
		j.drain().exits(0)
		j.write("job.yaml", "timezone: Asia/Tokyo\n"+yaml)
		j.weir("check").exits(2, "`timezone` UTC")
	}

	yaml := stepsOn("time: at", fmt.Sprintf(day, "at"), `filter: page != ""`, "count: {by: [page, at], over: all}", "stdout")
	j := newJob(t, yaml)
	j.gives(record, []string{`{"page":"x","at":"2026-01-01T20:00:00Z","count":1}`})
	j.write("job.yaml", "timezone: Asia/Tokyo\n"+yaml)
	j.gives("", nil)

	yaml = stepsOn("max: {of: n, by: page, over: all}", `set: {max: parse_time(max)}`, "stdout",
		fmt.Sprintf(day, "max"), "count: day", "stdout")
	j = newJob(t, yaml)
	j.gives(`{"page":"x","n":1767297600}`+"\n", []string{`{"page":"x","max":"2026-01-01T20:00:00Z"}`, `{"day":"01","count":1}`})
	j.write("job.yaml", "timezone: Asia/Tokyo\n"+yaml)
	j.gives("", []string{
		`{"page":"x","max":"2026-01-02T05:00:00+09:00"}`, `{"day":"01","count":1,"_deleted":true}`, `{"day":"02","count":1}`,
	})
}

func TestARowThatHasNotChangedIsNotSentAgain(t *testing.T) {
	t.Parallel()
	reading := func(n, at int) string { return fmt.Sprintf(`{"n":%d,"at":%d}`+"\n", n, 1699999980+at) }
	t.Run("a running total", func(t *testing.T) {
		j := newJob(t, stepsOn("aggregate: {over: all, into: {most: max(n), total: sum(n)}}", "stdout"))
		j.gives(reading(5, 0), []string{`{"most":5,"total":5}`})
		j.gives(reading(3, 0)+reading(-3, 0), nil)
		j.gives(reading(1, 0), []string{`{"most":5,"total":6}`})
	})
	t.Run("windows that are open, close and get late records", func(t *testing.T) {
		for window, first := range map[string]int{"over: 1m": 1, "over: 2m, every: 1m": 2, "over: 1m, emit: changed": 1} {
			j := newJob(t, stepsOn("time: at", "max: {of: n, "+window+"}", "set: {end: millis(window_end)}", "stdout"))
			for i, run := range []struct {
				input string
				rows  int
			}{{reading(5, 0), first}, {"", 0}, {reading(4, 1), 0}, {reading(1, 600), first}, {reading(3, 2), 0}, {reading(6, 3), first}} {
				j.append("in.json", run.input)
				if rows := lines(j.drain().output()); len(rows) != run.rows {
					t.Fatalf("%s: run %d gave %q", window, i, rows)
				}
			}
		}
	})
	t.Run("after an edit of a threshold", func(t *testing.T) {
		j := newJob(t, stepsOn(countPages, "stdout"))
		j.gives(visits("xxxyyz"), []string{`{"page":"x","count":3}`, `{"page":"y","count":2}`, `{"page":"z","count":1}`})
		j.write("job.yaml", stepsOn(countPages, "filter: count > 2", "stdout"))
		j.gives("", []string{`{"page":"y","count":2,"_deleted":true}`, `{"page":"z","count":1,"_deleted":true}`})
		j.write("job.yaml", stepsOn(countPages, "filter: count > 1", "stdout"))
		j.gives("", []string{`{"page":"y","count":2}`})
	})
	t.Run("unless all are asked for", func(t *testing.T) {
		j := newJob(t, stepsOn("count: {by: page, over: all, emit: all}", "filter: count > 0", "stdout"))
		j.gives(visits("x"), []string{`{"page":"x","count":1}`})
		j.gives("", []string{`{"page":"x","count":1}`})
	})
}

func TestARecordFromAWrongClockClosesNoWindow(t *testing.T) {
	t.Parallel()
	j := newJob(t, live(stepsOn("time: at", "count: {by: page, gap: 1h}", "stdout")))
	now := time.Now().Unix()
	j.append("in.json", fmt.Sprintf(`{"page":"past","at":%d}`+"\n"+`{"page":"now","at":%d}`+"\n"+`{"page":"ahead","at":%d}`+"\n", now-7200, now, now+7200))
	p := j.run()
	p.awaitOutput(`"past"`)
	j.awaitBatches(p, 3)
	j.awaitStatus(p, "a watermark behind the clock", func(s status.Status) bool { return s.Steps[1].Watermark.Before(time.Now()) })
	p.signal(os.Interrupt)
	if rows := lines(p.output()); len(rows) != 1 {
		t.Errorf("the sessions that closed are %q", rows)
	}
}

const withPayments = "join: {with: [files: {path: payments.json, format: json}, time: at], by: order, "

func TestAJoinedRowCountsAtItsLeftRecordsTimeOnceTheJoinHasHadItsTime(t *testing.T) {
	t.Parallel()
	j := newJob(t, live(stepsOn("time: at", withPayments+"within: 15m}", "count: {over: 1h}", "select: [window_start, count]", "stdout")))
	add := func(order int, placed, paid string) {
		j.append("in.json", fmt.Sprintf(`{"order":%d,"at":"2026-01-01T%s:00Z"}`+"\n", order, placed))
		j.append("payments.json", fmt.Sprintf(`{"order":%d,"at":"2026-01-01T%s:00Z"}`+"\n", -order, paid))
	}
	pay := func(order int, at string) {
		j.append("payments.json", fmt.Sprintf(`{"order":%d,"at":"2026-01-01T%s:00Z"}`+"\n", order, at))
	}
	add(1, "10:50", "10:50")
	add(2, "10:55", "10:55")
	pay(1, "10:51")
	add(3, "11:05", "11:05")
	p := j.run()
	j.awaitRead(p, 7)
	j.awaitBatches(p, 3)
	pay(2, "11:09")
	add(4, "11:16", "11:16")
	p.awaitOutput(`"count":2`)
	p.signal(os.Interrupt)
	wantRows(t, lines(p.output()), `{"window_start":"2026-01-01T10:00:00Z","count":2}`)
}

func TestAJoinKeepsTheFirstRecordsUpToItsLimitHoweverTheyCome(t *testing.T) {
	t.Parallel()
	join := "join: {with: [files: {path: right.json, format: json}], by: k, over: all, max_rows: %d}"
	j := newJob(t, stepsOn(fmt.Sprintf(join, 700), "aggregate: {over: all, into: {n: count(), last: max(i)}}", "stdout"))
	j.write("right.json", `{"k":1}`+"\n")
	j.append("in.json", asFile(numbered(`{"k":1,"i":%d}`, 1, 698)))
	j.drain().exits(0)
	j.append("in.json", asFile(numbered(`{"k":1,"i":%d}`, 699, 703)))
	j.drain().wait()
	j.wantState(`{"n":700,"last":700}`)
	j.wantLetters(3)

	j.write("job.yaml", strings.Replace(j.read("job.yaml"), "700", "702", 1))
	j.weir("dead", "--replay").wait()
	j.wantState(`{"n":702,"last":702}`)
	j.wantLetters(1)
}

// testdata/migration-1-edges has what format 1 left of a job whose edges now work otherwise: a join's rows had other
// times, the watermark ran decades ahead, and rows that went to sinks were not remembered.
func TestEdgesOfFormat1GoOnAsIfTheyHadAlwaysBeenAsNow(t *testing.T) {
	t.Parallel()
	const fixture = "testdata/migration-1-edges"
	yaml, err := os.ReadFile(filepath.Join(fixture, "job.yaml"))
	must(t, err)
	stored, err := zip.OpenReader(filepath.Join(fixture, "stored.zip"))
	must(t, err)
	defer stored.Close()
	edited := strings.Replace(string(yaml), "- files: out/shops", "- top: {n: 1, order: [count desc]}\n        - files: out/shops", 1)
	fresh, migrated := newJob(t, edited), newJob(t, edited)
	must(t, os.CopyFS(migrated.dir, stored))
	output := func(j *job, name string) string { return strings.Join(j.parts("out/"+name), "") }
	for _, half := range []string{"first", "second"} {
		for _, j := range []*job{fresh, migrated} {
			must(t, os.CopyFS(j.dir, os.DirFS(filepath.Join(fixture, half))))
			j.drain("--cores", "3").exits(0)
		}
		for name, identity := range map[string][]string{"hours": {"window_start"}, "ahead": {"order", "at_right"}, "shops": {"shop"}} {
			wantRows(t, applied(t, output(migrated, name), identity...), applied(t, output(fresh, name), identity...)...)
		}
		wantRows(t, lines(output(migrated, "levels")), lines(output(fresh, "levels"))...)
	}
}

func TestAReducerOfFormat1LosesItsRowsInTheStartThatChangesIt(t *testing.T) {
	t.Parallel()
	const fixture = "testdata/migration-1-edges"
	yaml, err := os.ReadFile(filepath.Join(fixture, "job.yaml"))
	must(t, err)
	stored, err := zip.OpenReader(filepath.Join(fixture, "stored.zip"))
	must(t, err)
	defer stored.Close()
	j := newJob(t, strings.ReplaceAll(string(yaml), "count: {by: shop, over: all}", "count: {by: order, over: all}"))
	must(t, os.CopyFS(j.dir, stored))
	must(t, os.CopyFS(j.dir, os.DirFS(filepath.Join(fixture, "first"))))
	standing := func(name string) []string { return applied(t, strings.Join(j.parts("out/"+name), ""), "shop", "order") }
	if len(standing("shops")) == 0 || len(standing("levels")) == 0 {
		t.Fatal("the fixture has no rows to remove")
	}
	j.drain("--reset", "shops/count,levels/count").exits(0)
	wantRows(t, standing("shops"))
	wantRows(t, standing("levels"))
}
