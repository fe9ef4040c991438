package sinks

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/weir/weir/plugin/spi"
)

// testJob is the steps between the feed and the sink.
type testJob struct {
	steps []string
	shape Shape
	needs Feature
}

type testCase struct {
	name string
	job  testJob
	// only, if set, says whether the case applies.
	only func(Target, spi.SinkPlan) bool
	run  func(*rig)
}

const (
	countWords = "count: {by: word, over: all}"
	eventTime  = "time: {field: at, disorder: 0s, idle: 1h}"
	topTwo     = "top: {n: 2, order: [count desc, word]}"
)

var (
	fields  = strings.Fields
	records = testJob{[]string{"select: n, word"}, Shape{Fields: fields("n word")}, Records}
	unfit   = testJob{records.steps, Shape{Fields: fields("n word"), Refuses: true}, Records}
	latest  = testJob{records.steps, Shape{Fields: fields("n word"), Identity: fields("word"), Keyed: true}, 0}
	// The two jobs below keep the last n and word of each id, as a result and as a plain record.
	unfitResults = testJob{
		[]string{"aggregate: {by: id, over: all, into: {n: last(n), word: last(word)}}"},
		Shape{Fields: fields("id n word"), Identity: fields("id"), Refuses: true}, Removals,
	}
	unfitLatest = testJob{
		[]string{"select: id, n, word"},
		Shape{Fields: fields("id n word"), Identity: fields("id"), Keyed: true, Refuses: true}, 0,
	}

	totals  = testJob{[]string{countWords}, Shape{Fields: fields("word count"), Identity: fields("word")}, 0}
	hooked  = testJob{totals.steps, Shape{Fields: fields("word count"), Identity: fields("word"), Hooks: true}, 0}
	notTwo  = testJob{[]string{countWords, "filter: count != 2"}, Shape{Fields: fields("word count"), Identity: fields("word"), Removes: true}, Removals}
	byID    = testJob{[]string{"count: {by: id, over: all}"}, Shape{Fields: fields("id count"), Identity: fields("id")}, 0}
	overall = testJob{[]string{"count: {over: all}"}, Shape{Fields: fields("count"), Identity: []string{}}, NullKeys}
	pairs   = testJob{
		[]string{"join: {with: [sink_suite_feed: labels], by: word, over: all}", "select: word, label"}, Shape{Fields: fields("word label")}, Pairs,
	}
	tumbling = testJob{
		[]string{eventTime, "count: {by: word, over: 10s}"},
		Shape{Fields: fields("word count window_start window_end"), Identity: fields("word window_start window_end")}, 0,
	}
	newest = testJob{
		[]string{eventTime, "count: {by: word, over: 20s, every: 10s}", "select: word, count"},
		Shape{Fields: fields("word count"), Identity: fields("word"), Keyed: true, Removes: true}, Removals,
	}
	ranks       = Shape{Fields: fields("rank word count"), Identity: fields("rank"), Keyed: true, Removes: true}
	ranked      = testJob{[]string{countWords, topTwo, "select: rank, word, count"}, ranks, Removals}
	newestRanks = testJob{[]string{eventTime, "count: {by: word, over: 10s}", topTwo, "select: rank, word, count"}, ranks, Removals}
)

func (j testJob) needing(more Feature) testJob {
	j.needs |= more
	return j
}

func exact(_ Target, plan spi.SinkPlan) bool      { return plan.Promise == spi.ExactlyOnce }
func exactTable(t Target, plan spi.SinkPlan) bool { return plan.Table && exact(t, plan) }
func refuses(target Target, _ spi.SinkPlan) bool  { return target.Unfit != "" }
func hasHooks(target Target, _ spi.SinkPlan) bool { return target.Hooks }

func tableRefuses(target Target, plan spi.SinkPlan) bool {
	return plan.Table && refuses(target, plan)
}

// takesAll is for the cases that those with dead letters would repeat.
func takesAll(target Target, plan spi.SinkPlan) bool { return !refuses(target, plan) }

var cases = []testCase{
	{"records are added once each", records, nil, insertsRecords},
	{"a new row replaces the old", totals, nil, replacesRows},
	{"a removed row goes and can come back", notTwo, nil, removesRows},
	{"each window has its own rows", tumbling, nil, keepsWindowsApart},
	{"pairs that look alike are all kept", pairs, nil, keepsPairs},
	{"a result with no by is one row", overall, nil, keepsOneRow},
	{"null is a key", totals.needing(NullKeys), nil, keepsNullKeys},
	{"long numbers keep their digits", byID, nil, keepsDigits},
	{"text stays text", totals, nil, keepsText},
	{"a batch job writes its rows", totals, nil, runsOnce},
	{"before runs once and after at each end", hooked, hasHooks, runsHooks},

	{"the last record of a key wins", latest, nil, keepsLastRecord},
	{"a refused result takes its old version away", unfitResults, tableRefuses, withdrawsRefusedResults},
	{"a refused record takes nothing away", unfitLatest, tableRefuses, keepsRowOfRefusedRecord},
	{"a key without the window holds the newest window", newest, nil, holdsNewestWindow},
	{"ranks follow running totals", ranked, nil, followsRanks},
	{"ranks are those of the newest window", newestRanks, nil, holdsNewestRanks},
	{"a new instance clears the windows of the old", newest, nil, clearsOldInstance},

	{"repeated records", records, nil, survivesRepeats},
	{"repeated totals", totals, nil, survivesRepeats},
	{"lost replies to records", records, takesAll, survivesLostReplies},
	{"lost replies to totals", totals, nil, survivesLostReplies},
	{"lost replies keep dead letters once", unfit, refuses, survivesLostReplies},
	{"kills among records", records, takesAll, survivesKills},
	{"kills among totals", totals, nil, survivesKills},
	{"kills keep dead letters once", unfit, refuses, survivesKills},
	{"an outage shows and loses nothing", totals.needing(Outages), nil, survivesOutages},
	{"an idle job shows an outage and its end", totals.needing(Outages), loses, showsOutagesWhileIdle},
	{"a stale writer adds no records", records, exact, fencesStaleWriter},
	{"a stale writer changes no totals", totals, exact, fencesStaleWriter},
	{"a writer from before a reset changes nothing", totals, exactTable, fencesOldInstance},
	{"records after a reset are added", records, nil, addsAfterReset},
	{"totals after a reset replace the old", totals, nil, replacesAfterReset},
	{"a restored job writes on", totals, nil, writesAfterRestore},

	{"lost totals are written again at a start", totals, loses, refillsAtStart},
	{"lost totals are written again by an idle job", totals, loses, refillsWhileIdle},
	{"lost totals are written again by a busy job", totals, loses, refillsWhileWriting},
	{"a lost newest window is written again", newest, tableLoses, refillsNewestWindow},
	{"lost records stop the job", records, loses, stopsForLostRecords},
	{"totals follow an edit of the destination", totals, movesAndLoses, followsMoveOfTotals},
	{"records follow an edit of the destination", records, movesAndLoses, followsMoveOfRecords},
	{"the job's own removals are no loss", notTwo, loses, takesOwnRemovalsForNoLoss},
}

// essentialCases are those of a [Target.Slow].
var essentialCases = []string{
	"a removed row goes and can come back", "long numbers keep their digits", "before runs once and after at each end",
	"repeated records", "lost replies keep dead letters once", "kills keep dead letters once",
	"an outage shows and loses nothing", "a stale writer adds no records", "records after a reset are added",
}

// longCases are left to the long run. Each takes dozens of starts, and "kills among totals" makes the same kills.
var longCases = []string{"kills among records", "kills keep dead letters once"}

// words makes a record of each word.
func words(list ...string) (lines []string) {
	for _, word := range list {
		quoted, _ := json.Marshal(word)
		lines = append(lines, fmt.Sprintf(`{"word":%s}`, quoted))
	}
	return lines
}

// at makes a record of a word, so many seconds into a day in 2020.
func at(second int, word string) string {
	return fmt.Sprintf(`{"word":%q,"at":%d}`, word, 1_577_836_800+second)
}

func insertsRecords(r *rig) {
	const twin = `{"n":7,"word":"twin"}`
	s := &series{rig: r}
	s.add(2500)
	r.drain(twin, twin, `{"n":8,"word":null}`)
	r.drain(twin)
	r.drain()
	r.holds(append(s.results(), "7 twin", "7 twin", "7 twin", "8 (null)")...)
}

func replacesRows(r *rig) {
	r.drain(words("a", "b", "a")...)
	r.holds("a 2", "b 1")
	r.drain(words("b", "c")...)
	r.holds("a 2", "b 2", "c 1")
}

func removesRows(r *rig) {
	r.drain(words("a", "b", "c")...)
	r.drain(words("a", "d")...)
	r.holds("b 1", "c 1", "d 1")
	r.drain(words("b", "c", "d")...)
	r.holds()
	r.drain(words("a")...)
	r.holds("a 3")
}

func keepsWindowsApart(r *rig) {
	r.drain(at(1, "a"), at(2, "b"), at(11, "a"), at(21, "a"))
	r.holds("a 1", "b 1", "a 1", "a 1")
	r.drain(at(3, "a"))
	r.holds("a 2", "b 1", "a 1", "a 1")
}

func keepsPairs(r *rig) {
	r.labels.add(`{"word":"a","label":"first"}`)
	r.drain(words("a", "a", "b")...)
	r.labels.add(`{"word":"b","label":"second"}`)
	r.drain(words("a")...)
	r.holds("a first", "a first", "a first", "b second")
}

func keepsOneRow(r *rig) {
	r.drain(words("a", "b")...)
	r.drain(words("c")...)
	r.holds("3")
}

func keepsNullKeys(r *rig) {
	r.drain(`{"word":"a"}`, `{"word":null}`)
	r.drain(`{"word":null}`)
	r.holds("a 1", "(null) 2")
}

func keepsDigits(r *rig) {
	const even, odd = `{"id":9007199254740992}`, `{"id":9007199254740993}`
	r.drain(even, odd)
	r.drain(odd)
	r.holds("9007199254740992 1", "9007199254740993 2")
}

func keepsText(r *rig) {
	texts := []string{
		"<script>", `"; DROP TABLE x; --`, "it's", "two\nlines", "a\r\nHeader: b", "a\tb", `\N`, `ends\`, "../up", "%s ? $1 {x} *",
		"😭", "中文", "Key", "KEY", "key", "key ", "e", "é", "007", "NULL",
	}
	r.drain(words(texts...)...)
	r.drain(words(texts...)...)
	var want []string
	for _, text := range texts {
		want = append(want, text+" 2")
	}
	r.holds(want...)
}

func runsOnce(r *rig) {
	r.in.add(words("a", "b", "a")...)
	r.start(spi.Once, how{}).end()
	r.holds("a 2", "b 1")
	r.in.add(words("a")...)
	r.start(spi.Once, how{}).end()
	r.holds("a 3", "b 1")
}

func runsHooks(r *rig) {
	ran := func(wantBefore, wantAfter int) {
		r.t.Helper()
		if before, after := r.HookRuns(); before != wantBefore || after != wantAfter {
			r.t.Fatalf("before has run %d times and after %d, want %d and %d", before, after, wantBefore, wantAfter)
		}
	}
	running := r.start(spi.Follow, how{})
	running.send(words("a")...)
	running.stop()
	ran(1, 0)
	r.drain(words("a")...)
	ran(1, 1)
	r.holds("a 2")
}

func keepsLastRecord(r *rig) {
	r.drain(`{"n":1,"word":"a"}`, `{"n":2,"word":"b"}`, `{"n":3,"word":"a"}`)
	r.holds("3 a", "2 b")
	r.drain(`{"n":null,"word":"a"}`, `{"n":5,"word":"b"}`, `{"n":4,"word":"b"}`)
	r.holds("(null) a", "4 b")
}

func holdsNewestWindow(r *rig) {
	running := r.start(spi.Follow, how{})
	running.deliver(at(1, "a"), at(2, "b"), at(11, "b"))
	r.holds("a 1", "b 1")
	running.deliver(at(21, "b"))
	r.holds("a 1", "b 2")
	running.stop()

	running = r.start(spi.Follow, how{})
	running.deliver(at(31, "c"))
	r.holds("b 2")
	// Of these late records, only the second is in the newest window.
	running.deliver(at(3, "a"), at(12, "d"))
	r.holds("b 2", "d 1")
	running.deliver(at(100, "e"))
	r.holds()
	running.deliver(at(111, "f"))
	running.stop()
	r.holds("e 1")
}

func followsRanks(r *rig) {
	r.drain(words("a", "a", "b")...)
	r.holds("1 a 2", "2 b 1")
	r.drain(words("b", "b")...)
	r.holds("1 b 3", "2 a 2")
	r.drain(words("c", "c", "c", "c")...)
	r.holds("1 c 4", "2 b 3")
}

func holdsNewestRanks(r *rig) {
	running := r.start(spi.Follow, how{})
	running.deliver(at(1, "a"), at(2, "b"), at(3, "b"), at(4, "c"), at(11, "c"))
	r.holds("1 b 2", "2 a 1")
	running.deliver(at(21, "a"))
	r.holds("1 c 1")
	running.deliver(at(12, "d"), at(13, "d"), at(5, "a"))
	running.stop()
	r.holds("1 d 2", "2 c 1")
}
