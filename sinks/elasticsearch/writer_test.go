package elasticsearch

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	planning "github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	_ "github.com/weir/weir/receivers"
	"github.com/weir/weir/record"
)

func TestRepeatedDeliveriesChangeNothing(t *testing.T) {
	onEveryServer(t, func(t *testing.T, j *job) {
		j.sink.Type = "calls"
		first := []*record.Block{row("a", `{"n":1}`), row("b", `{"n":2}`), plain(`{"p":1}`), plain(`{"p":1}`)}
		second := []*record.Block{removal(row("b", `{"n":2}`)), removal(row("c", `{}`)), row("a", `{"n":3}`), plain(`{"p":1}`)}
		j.batch(100, first...)
		j.batch(101, second...)
		for i, again := range [][]*record.Block{first, second} {
			j.restart()
			expect(t, len(j.batch(100+uint64(i), again...)), 0)
			j.expectDocuments(`{"n":3}`, `{"p":1}`, `{"p":1}`, `{"p":1}`)
		}
	})
}

func TestEveryIdentityHasItsOwnDocument(t *testing.T) {
	onEveryServer(t, func(_ *testing.T, j *job) {
		long := strings.Repeat("k", 600)
		var blocks []*record.Block
		var want []string
		for i, id := range []string{"", "a", "A", "a ", "\xff", "\xfe", "a\n\"b", long, long + "2", string(appendID(nil, long))} {
			want = append(want, fmt.Sprintf(`{"n":%d}`, i))
			blocks = append(blocks, row(id, want[i]))
		}
		j.batch(1, blocks...)
		j.expectDocuments(want...)
	})
}

func TestKeysKeepTheirDigitsAndTheLastRowWins(t *testing.T) {
	onEveryServer(t, func(_ *testing.T, j *job) {
		j.sink.Key, j.input = []string{"k"}, spi.Stream{}
		j.batch(1, plain(`{"k":9007199254740992}`), plain(`{"k":7,"n":1}`), plain(`{"k":"7","n":2}`), plain(`{"k":8}`))
		j.restart()
		j.batch(2, removal(row("x", `{"k":8}`)), plain(`{"k":9007199254740993}`), row("y", `{"k":8.0,"n":3}`))
		j.expectDocuments(`{"k":9007199254740992}`, `{"k":9007199254740993}`, `{"k":"7","n":2}`, `{"k":8.0,"n":3}`)
	})
}

func TestAMappingFailureRefusesOnlyItsRow(t *testing.T) {
	onEveryServer(t, func(t *testing.T, j *job) {
		j.sink.Key, j.input = []string{"k"}, spi.Stream{}
		long := `{"k":"` + strings.Repeat("k", 600) + `","n":2}`
		j.batch(1, plain(`{"k":"a","n":0}`))
		refused := j.batch(2, plain(`{"k":"a","n":1}`), plain(`{"k":"a","n":"many"}`), plain(long), plain(`{"k":"b","n":3}`))
		expect(t, []int{len(refused), refused[0].Block}, []int{1, 1})
		expectError(t, refused[0].Reason, "[n]")
		j.expectDocuments(`{"k":"a","n":1}`, long, `{"k":"b","n":3}`)
	})
}

func TestANewInstanceOverwritesOneWhoseClockWasAhead(t *testing.T) {
	onEveryServer(t, func(_ *testing.T, j *job) {
		const misleading = "current version [1]"
		j.batch(1005, row(misleading, `{"n":1}`))
		j.batch(1009, row("b", `{"n":2}`), row("c", `{"n":3}`))
		j.reset()
		j.batch(1000, row(misleading, `{"n":10}`))
		j.restart()
		j.batch(1001, removal(row("c", `{}`)), row("b", `{"n":20}`))
		j.expectDocuments(`{"n":10}`, `{"n":20}`)
	})
}

func TestANodeThatLostTheJobChangesNothing(t *testing.T) {
	onEveryServer(t, func(t *testing.T, stale *job) {
		stale.batch(1, row("a", `{"n":1}`))
		owner := *stale
		owner.restart()
		owner.batch(3, row("a", `{"n":3}`))
		stale.commitErr = errors.New("fenced")
		_, err := stale.try(spi.Delivery{Sequence: 2, Blocks: []*record.Block{row("a", `{"n":2}`)}})
		expectError(t, err, "fenced")
		owner.expectDocuments(`{"n":3}`)
	})
}

func (j *job) keyWindowsBy(key string) {
	j.sink.Key, j.input = []string{key}, spi.Stream{Identified: true, Named: true, Windowed: true, Every: time.Second, By: []string{"w"}}
}

func (j *job) reset() {
	j.restart()
	j.instance, j.note = j.instance+"x", nil
}

func TestANewInstanceDeletesOnlyWhatTheJobLeft(t *testing.T) {
	onEveryServer(t, func(_ *testing.T, j *job) {
		j.keyWindowsBy("w")
		other := *j
		other.name = "other"
		other.batch(1, plain(`{"w":"theirs"}`))
		first := []*record.Block{plain(`{"w":"a","n":1}`)}
		for i := range pageSize + 10 {
			first = append(first, plain(fmt.Sprintf(`{"w":"w%d"}`, i)))
		}
		j.batch(100, first...)
		j.reset()
		j.batch(0)
		j.expectDocuments(`{"w":"theirs"}`)
		j.batch(2, plain(`{"w":"a","n":2}`))
		j.restart()
		j.batch(3, plain(`{"w":"b"}`))
		j.expectDocuments(`{"w":"theirs"}`, `{"w":"a","n":2}`, `{"w":"b"}`)
	})
}

func TestAnInstanceThatLostTheJobDeletesNothing(t *testing.T) {
	stale := newJob(t, newFake(t, latest).URL)
	stale.keyWindowsBy("w")
	owner := *stale
	owner.reset()
	owner.batch(5, plain(`{"w":"a"}`))
	stale.commitErr = errors.New("fenced")
	_, err := stale.try(spi.Delivery{})
	expectError(t, err, "fenced")
	owner.expectDocuments(`{"w":"a"}`)
}

func TestALayoutFollowsTheRowsTimeInTheJobsZone(t *testing.T) {
	onEveryServer(t, func(_ *testing.T, j *job) {
		const midnight = int64(16 * time.Hour)
		prefix := j.sink.Index
		j.sink.Index += "-%Y.%b.%d"
		before, after := plain(`{"w":"a"}`), plain(`{"w":"b"}`)
		before.Times, after.Times = []int64{midnight - 1}, []int64{midnight}
		j.batch(1, before, after)
		j.expectIn(prefix+"-1970.jan.01", `{"w":"a"}`)
		j.expectIn(prefix+"-1970.jan.02", `{"w":"b"}`)
	})
}

func TestEachIndexOfALayoutHoldsItsOwnNewestWindow(t *testing.T) {
	j := newJob(t, newFake(t, latest).URL)
	run := func(events string) {
		spec, err := jobfile.Parse("job.yaml", []byte(`name: days
steps:
  - stdin: {format: json}
  - time: at
  - count: {by: w, over: 1h}
  - select: w
  - elasticsearch: {url: "`+j.sink.URL+`", index: day-%d, key: w}
`), t.TempDir(), spi.Default, os.LookupEnv)
		expect(t, err, nil)
		runUntilDrained(t, spec, events)
	}
	run(`{"w":"old","at":"2020-01-01T01:00:00Z"} {"w":"a","at":"2020-01-01T23:00:00Z"} {"w":"a","at":"2020-01-02T05:00:00Z"}`)
	j.expectIn("day-01", `{"w":"a"}`)
	j.expectIn("day-02", `{"w":"a"}`)
	// A new instance leaves alone the days that it does not write to.
	run(`{"w":"b","at":"2020-01-02T01:00:00Z"}`)
	j.expectIn("day-01", `{"w":"a"}`)
	j.expectIn("day-02", `{"w":"b"}`)
}

func runUntilDrained(t *testing.T, spec *planning.Spec, events string) {
	plan, err := planning.NewPlan(spec, spi.Default, false)
	expect(t, err, nil)
	store, err := persistence.OpenBadger(t.TempDir())
	expect(t, err, nil)
	defer store.Close()
	input := strings.NewReader(strings.ReplaceAll(events, " ", "\n"))
	running, err := actors.Start(actors.Config{Plan: plan, Store: store, Dir: t.TempDir(), Mode: spi.Drain, Stdin: input})
	expect(t, err, nil)
	defer time.AfterFunc(testserver.Patience, running.Abort).Stop()
	expect(t, running.Wait(), nil)
}

func TestANewIndexAggregatesWhatWasWritten(t *testing.T) {
	onRealServers(t, func(t *testing.T, j *job) {
		first := plain(`{"n":1,"id":9007199254740992,"day":"2020-01-01","w":"Hello World","at":0}`)
		first.Columns[4][0] = record.Time(1577836800123456789)
		expect(t, len(j.batch(1, first)), 0)
		expect(t, len(j.batch(2, plain(`{"n":0.5,"id":9007199254740993,"day":"Monday","w":"`+strings.Repeat("😭", 9000)+`"}`))), 0)
		j.request("POST", j.sink.Index+"/_refresh", "")
		answer := j.request("POST", j.sink.Index+"/_search", `{"size":0,"aggs":{"n":{"sum":{"field":"n"}},"at":{"max":{"field":"at"}},
		"w":{"terms":{"field":"w"}},"id":{"terms":{"field":"id.exact"}},"found":{"filter":{"match":{"w.text":"hello"}}}}}`)
		answer = append(answer, j.request("GET", j.sink.Index+"/_settings", "")...)
		for _, part := range []string{
			`"value":1.5`, `"2020-01-01T00:00:00.123Z"`, `"key":"Hello World"`, `"key":"9007199254740993"`, `"found":{"doc_count":1`, `"gc_deletes":"6h"`,
		} {
			if !strings.Contains(string(answer), part) {
				t.Errorf("no %s in %s", part, answer)
			}
		}
	})
}

func TestAnIndexThatMapsNoNewFieldsIsTakenOverAndLeftAsItIs(t *testing.T) {
	onRealServers(t, func(t *testing.T, j *job) {
		j.keyWindowsBy("w")
		j.request("PUT", j.sink.Index, `{"mappings":`+j.typed(`{"dynamic":false}`)+`}`)
		before := j.request("GET", j.sink.Index, "")
		j.batch(1, plain(`{"w":"a"}`))
		j.reset()
		j.batch(2, plain(`{"w":"b"}`))
		j.expectDocuments(`{"w":"b"}`)
		expect(t, string(j.request("GET", j.sink.Index, "")), string(before))
	})
}

func TestABlockedOrClosedIndexMakesNoDeadLetters(t *testing.T) {
	onRealServers(t, func(t *testing.T, j *job) {
		j.batch(1, plain(`{"n":1}`))
		d := spi.Delivery{Sequence: 2, Blocks: []*record.Block{plain(`{"n":2}`)}}
		j.request("PUT", j.sink.Index+"/_settings", `{"index.blocks.write":true}`)
		_, err := j.try(d)
		expectError(t, err, "cluster_block_exception")
		j.request("PUT", j.sink.Index+"/_settings", `{"index.blocks.write":false}`)
		j.request("POST", j.sink.Index+"/_close", "")
		_, err = j.try(d)
		expectError(t, err, "index_closed_exception")
	})
}

func BenchmarkEncode(b *testing.B) {
	block := &record.Block{}
	block.Reset([]string{"word", "count"})
	for n := range record.BlockRows {
		block.IDs = append(block.IDs, fmt.Sprint("word", n))
		block.Append(record.Text(block.IDs[n]), record.Int(int64(n)))
	}
	w := newWriter(settings{index: indexName{text: "words"}, layout: tables.Layout{Naming: tables.ByFields, Key: []string{"word"}}}, "one", &server{}, nil)
	b.ReportAllocs()
	for b.Loop() {
		w.arena, w.actions, w.chosen = w.arena[:0], w.actions[:0], w.chosen[:0]
		w.addActions(1, 0, 0, block)
		for i := range w.actions {
			w.chosen = append(w.chosen, &w.actions[i])
		}
		w.bulk.encode(w.chosen, 1)
	}
}

func TestNoDocumentStallsTheSink(t *testing.T) {
	onRealServers(t, func(t *testing.T, j *job) {
		j.sink.Index += "-日志+x"
		j.batch(1, plain(`{"n":1,"o":{"a":1}}`))
		var wide []string
		for i := range 2*mostFields + 1 {
			wide = append(wide, fmt.Sprintf(`"f%d":true`, i))
		}
		for i, document := range []string{
			`{"":1}`, `{".":1}`, `{"a..b":1}`, `{"n":1e999}`, `{"n.x":1}`, `{"o":1}`, `{"n":{"x":1}}`, `{"m":[1,"a",{}]}`,
			strings.Repeat(`{"d":`, 999) + "1" + strings.Repeat("}", 999), "{" + strings.Join(wide, ",") + "}",
			`{"n":` + strings.Repeat("9", 2000) + "}",
		} {
			receipt, err := j.try(spi.Delivery{Sequence: uint64(i + 2), Blocks: []*record.Block{plain(document)}})
			// Elasticsearch 2 has no limit on fields, and takes some of the others too.
			if err != nil || len(receipt.Refused) != 1 && j.real != elasticsearch2 {
				t.Errorf("%.40s: %d refused, error %v", document, len(receipt.Refused), err)
			}
		}
	})
}
