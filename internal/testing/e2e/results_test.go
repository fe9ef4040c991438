//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/sqltest"
)

// drainInto runs a version of a job whose last step is a table, on further records.
func (j *job) drainInto(db *sqltest.Database, steps []string, records string, args ...string) *process {
	j.write("job.yaml", stepsOn(append(steps, db.Step()+": {dsn: $DSN, table: t}")...))
	j.append("in.json", records)
	return j.drain(args...)
}

func TestATableFollowsATopThroughEditsAndKeepsTheRowsOfOthers(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		db.Exec("CREATE TABLE t (page text, count int, place int)", "INSERT INTO t VALUES ('theirs', 9, 9)")
		j := newJob(t, "", "DSN="+db.DSN())
		ranked := func(order string) []string {
			return []string{countPages, "top: {n: 1, order: [" + order + "]}", "rename: {rank: place}"}
		}
		const all = "SELECT page, place FROM t"
		j.drainInto(db, []string{countPages}, visits("xxxyyz")).exits(0)
		j.drainInto(db, ranked("count desc"), "").exits(0)
		db.Want(all, "theirs|9", "x|1")
		j.drainInto(db, ranked("count"), "", "--reset", "top").exits(0)
		db.Want(all, "theirs|9", "z|1")

		must(t, os.Remove(j.path("in.json")))
		j.drainInto(db, ranked("count"), visits("w"), "--reset", "all").exits(0)
		db.Want(all, "theirs|9", "w|1", "z|1")
	})
}

func TestATableLosesAResultWhoseNewVersionFailsAStep(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		j := newJob(t, "", "DSN="+db.DSN())
		steps := []string{countPages, "set: {share: 6 / (2 - count)}"}
		j.drainInto(db, steps, visits("xy")).exits(0)
		j.drainInto(db, steps, visits("x")).exits(3)
		db.Want("SELECT page FROM t", "y")
	})
}

func TestAResultThatAnEditTakesOutIsNullInOurOwnTable(t *testing.T) {
	sqltest.Each(t, func(t *testing.T, db *sqltest.Database) {
		j := newJob(t, "", "DSN="+db.DSN())
		into := func(results string) string { return "aggregate: {by: page, over: all, into: {" + results + "}}" }
		both := into("n: count(), users: distinct(user)")
		const all = "SELECT page, n, users FROM t"
		j.drainInto(db, []string{both}, visits("xxy")).exits(0)
		j.drainInto(db, []string{both, "drop: users"}, "").exits(0)
		db.Want(all, "x|2|NULL", "y|1|NULL")
		j.drainInto(db, []string{both}, "").exits(0)
		db.Want(all, "x|2|1", "y|1|1")
		j.drainInto(db, []string{into("n: count()")}, visits("x"), "--reset", "aggregate").exits(0)
		db.Want(all, "x|1|NULL")
	})
}

func TestAReducerThatGetsAUnionAfterItKeepsOneRowForEachKey(t *testing.T) {
	t.Parallel()
	const first = "count: {by: page, over: all, id: first}"
	const union = "union: [files: {path: other.json, format: json}, count: {by: page, over: all, id: second}]"
	const after = "aggregate: {over: all, into: {rows: count(), visits: sum(count)}}"
	j := newJob(t, stepsOn(first, after, "stdout"))
	j.gives(visits("xxy"), []string{`{"rows":2,"visits":3}`})
	j.write("other.json", visits("x"))
	j.write("job.yaml", stepsOn(first, union, after, "stdout"))
	j.gives(visits("y"), []string{`{"rows":3,"visits":5}`})
}

func TestARecordFromAWrongClockKeepsItsOwnWindow(t *testing.T) {
	t.Parallel()
	j := newJob(t, stepsOn("time: at", "count: {by: page, gap: 5m}", "set: {start: seconds(window_start)}", "select: [start]", "stdout"))
	ahead := time.Now().Add(8 * time.Hour).Unix()
	j.gives(fmt.Sprintf(`{"page":"x","at":%d}`+"\n", ahead), []string{fmt.Sprintf(`{"start":%d}`, ahead)})
}

func TestALoneRightRecordCountsAtItsOwnTime(t *testing.T) {
	t.Parallel()
	j := newJob(t, stepsOn("time: at", withPayments+"within: 15m, kind: full}", "count: {over: 1h}", "select: [window_start, count]", "stdout"))
	j.write("payments.json", `{"order":1,"at":"2026-01-01T11:05:00Z"}`+"\n"+`{"order":2,"at":"2026-01-01T12:55:00Z"}`+"\n")
	want := []string{`{"window_start":"2026-01-01T10:00:00Z","count":1}`, `{"window_start":"2026-01-01T12:00:00Z","count":1}`}
	j.gives(`{"order":1,"at":"2026-01-01T10:55:00Z"}`+"\n", want)
	wantRows(t, lines(j.once().output()), want...)
}

func TestEqualRecordsAndTheRowsOfAResetSinkAreSentAgain(t *testing.T) {
	t.Parallel()
	row := []string{`{"page":"x"}`}
	records := newJob(t, stepsOn("select: [page]", "stdout"))
	records.gives(visits("x"), row)
	records.gives(visits("x"), row)

	results := newJob(t, stepsOn(countPages, "select: [page]", "stdout"))
	results.gives(visits("x"), row)
	results.gives(visits("x"), nil)
	results.gives("", row, "--reset", "stdout")
}

func TestAnUnchangedRowRenewsItsKeyInASinkWithATTL(t *testing.T) {
	t.Parallel()
	url, prefix := testserver.Address(t, "WEIR_TEST_REDIS"), testserver.Name()
	cli := func(arguments ...string) string {
		out, err := exec.Command("redis-cli", append([]string{"-u", url}, arguments...)...).Output()
		must(t, err)
		return strings.TrimSpace(string(out))
	}
	defer cli("del", prefix+"x", "weir:prefix:{"+prefix+"}")
	j := newJob(t, stepsOn(countPages, "select: [page]", fmt.Sprintf("redis: {url: %q, prefix: %s, ttl: 1h}", url, prefix)))
	for range 2 {
		j.gives(visits("x"), nil)
		if cli("persist", prefix+"x") != "1" {
			t.Fatal("the key has not been given a time to live")
		}
	}
}

func TestSubmissionsThatRaceResetsFindNoDamage(t *testing.T) {
	t.Parallel()
	f := newFleet(t, wordTotals)
	f.write("in/1", "a a\n")
	m := f.startOne()
	for range 5 {
		racing := []*process{m.weir("submit", "job.yaml", "--reset", "all"), m.weir("submit", "job.yaml"), m.weir("submit", "job.yaml")}
		for _, p := range racing {
			// One that comes second may be refused.
			if p.wait(); strings.Contains(p.stderr.String(), "damaged") {
				t.Fatal(p)
			}
		}
	}
	f.awaitState("demo", total("a", 2))
}
