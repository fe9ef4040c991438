package elasticsearch

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/plugin"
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
		j.sink.Key = []string{"k"}
		j.batch(1, plain(`{"k":9007199254740992}`), plain(`{"k":7,"n":1}`), plain(`{"k":"7","n":2}`), plain(`{"k":8}`))
		j.restart()
		j.batch(2, removal(row("x", `{"k":8}`)), plain(`{"k":9007199254740993}`), row("y", `{"k":8.0,"n":3}`))
		j.expectDocuments(`{"k":9007199254740992}`, `{"k":9007199254740993}`, `{"k":"7","n":2}`, `{"k":8.0,"n":3}`)
	})
}

func TestAMappingFailureRefusesOnlyItsRow(t *testing.T) {
	onEveryServer(t, func(t *testing.T, j *job) {
		j.sink.Key = []string{"k"}
		long := `{"k":"` + strings.Repeat("k", 600) + `","n":2}`
		j.batch(1, plain(`{"k":"a","n":0}`))
		refused := j.batch(2, plain(`{"k":"a","n":1}`), plain(`{"k":"a","n":"many"}`), plain(long), plain(`{"k":"b","n":3}`))
		expect(t, []int{len(refused), refused[0].Block}, []int{1, 1})
		expectError(t, refused[0].Reason, "failed to parse field [n]")
		j.expectDocuments(`{"k":"a","n":1}`, long, `{"k":"b","n":3}`)
	})
}

func TestANewInstanceOverwritesOneWhoseClockWasAhead(t *testing.T) {
	onEveryServer(t, func(t *testing.T, j *job) {
		const misleading = "current version [1]"
		j.batch(1005, row(misleading, `{"n":1}`))
		j.batch(1009, row("b", `{"n":2}`), row("c", `{"n":3}`))
		j.restart()
		j.instance, j.note = "two", nil
		j.batch(1000, row(misleading, `{"n":10}`))
		expect(t, j.committed, 999)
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
		_, err := stale.try(plugin.Delivery{Sequence: 2, Blocks: []*record.Block{row("a", `{"n":2}`)}})
		expectError(t, err, "fenced")
		owner.expectDocuments(`{"n":3}`)
	})
}

func (j *job) keyWindowsBy(key string) {
	j.sink.Key, j.input = []string{key}, plugin.Stream{Identified: true, Windowed: true, By: []string{"w"}}
}

func TestRowsThatLeftTheNewestWindowAreDeleted(t *testing.T) {
	onEveryServer(t, func(t *testing.T, j *job) {
		j.keyWindowsBy("w")
		other := *j
		other.name = "other"
		other.batch(1, inWindow(10, `{"w":"theirs"}`))
		first := []*record.Block{inWindow(10, `{"w":"a","n":1}`), inWindow(10, `{"w":"b","n":1}`)}
		for i := range pageSize + 10 {
			first = append(first, inWindow(10, fmt.Sprintf(`{"w":"w%d"}`, i)))
		}
		j.batch(1, first...)

		second := plugin.Delivery{Sequence: 2, Blocks: []*record.Block{inWindow(30, `{"w":"a","n":3}`), inWindow(20, `{"w":"a","n":2}`)}}
		for range 2 {
			j.restart()
			receipt, err := j.try(second)
			expect(t, err, nil)
			expect(t, []uint64{receipt.Durable, j.committed}, []uint64{1, 1})
		}
		j.batch(2)
		j.expectDocuments(`{"w":"theirs"}`, `{"w":"a","n":3}`)

		j.restart()
		j.batch(3, removal(inWindow(20, `{"w":"a","n":2}`)), inWindow(20, `{"w":"c","n":9}`))
		j.batch(4, inWindow(30, `{"w":"b","n":4}`))
		j.expectDocuments(`{"w":"theirs"}`, `{"w":"a","n":3}`, `{"w":"b","n":4}`)
	})
}

func TestALateRowDoesNotReplaceANewerWindows(t *testing.T) {
	onEveryServer(t, func(_ *testing.T, j *job) {
		j.keyWindowsBy("id")
		j.batch(1, inWindow(20, `{"id":"a","n":2}`), inWindow(10, `{"id":"a","n":1}`), inWindow(10, `{"id":"b","n":1}`), inWindow(20, `{"id":"c"}`))
		j.restart()
		j.batch(2, removal(inWindow(10, `{"id":"c"}`)), inWindow(10, `{"id":"a","n":9}`), inWindow(10, `{"id":"b","n":9}`), inWindow(10, `{"id":"d"}`))
		j.expectDocuments(`{"id":"a","n":2}`, `{"id":"b","n":9}`, `{"id":"c"}`, `{"id":"d"}`)
	})
}

func TestALayoutFollowsTheRowsTimeInTheJobsZone(t *testing.T) {
	onEveryServer(t, func(_ *testing.T, j *job) {
		const midnight = 16 * 3600
		prefix := j.sink.Index
		j.sink.Index += "-%Y.%b.%d"
		j.keyWindowsBy("w")
		j.batch(1, inWindow(midnight, `{"w":"a"}`), inWindow(midnight+10, `{"w":"b"}`))
		j.batch(2, inWindow(midnight+20, `{"w":"c"}`))
		j.expectIn(prefix+"-1970.jan.01", `{"w":"a"}`)
		j.expectIn(prefix+"-1970.jan.02", `{"w":"c"}`)
	})
}

func TestOnlyRecentIndexesAreRemembered(t *testing.T) {
	l, _ := openLedger(&plugin.SinkEnv{})
	for i := range int64(mostIndexes + 2) {
		l.sawWindow(fmt.Sprint(i), i)
	}
	l.forgetOldIndexes()
	expect(t, len(l.Newest), mostIndexes)
	expect(t, []bool{l.sawWindow("1", 1), l.sawWindow("2", 1), l.sawWindow("new", 5000)}, []bool{false, true, true})
}

func TestANewIndexAggregatesWhatWasWritten(t *testing.T) {
	j := realJob(t)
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
}

func TestAnIndexThatMapsNoNewFieldsIsSweptAndLeftAsItIs(t *testing.T) {
	j := realJob(t)
	j.keyWindowsBy("w")
	j.request("PUT", j.sink.Index, `{"mappings":{"dynamic":false}}`)
	before := j.request("GET", j.sink.Index, "")
	j.batch(1, inWindow(10, `{"w":"a"}`))
	j.batch(2, inWindow(20, `{"w":"b"}`))
	j.expectDocuments(`{"w":"b"}`)
	expect(t, string(j.request("GET", j.sink.Index, "")), string(before))
}

func TestABlockedOrClosedIndexMakesNoDeadLetters(t *testing.T) {
	j := realJob(t)
	j.batch(1, plain(`{"n":1}`))
	d := plugin.Delivery{Sequence: 2, Blocks: []*record.Block{plain(`{"n":2}`)}}
	j.request("PUT", j.sink.Index+"/_settings", `{"index.blocks.write":true}`)
	_, err := j.try(d)
	expectError(t, err, "cluster_block_exception")
	j.request("PUT", j.sink.Index+"/_settings", `{"index.blocks.write":false}`)
	j.request("POST", j.sink.Index+"/_close", "")
	_, err = j.try(d)
	expectError(t, err, "index_closed_exception")
}

func BenchmarkEncode(b *testing.B) {
	block := &record.Block{}
	block.Reset([]string{"word", "count"})
	for n := range record.BlockRows {
		block.IDs = append(block.IDs, fmt.Sprint("word", n))
		block.Append(record.Text(block.IDs[n]), record.Int(int64(n)))
	}
	w := newWriter(settings{index: indexName{text: "words"}}, "one", &server{}, nil)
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
	j := realJob(t)
	j.sink.Index += "-日志+x"
	j.batch(1, plain(`{"n":1,"o":{"a":1}}`))
	var wide []string
	for i := range 1100 {
		wide = append(wide, fmt.Sprintf(`"f%d":true`, i))
	}
	for i, document := range []string{
		`{"_id":1}`, `{"":1}`, `{".":1}`, `{"a..b":1}`, `{"n":1e999}`, `{"n.x":1}`, `{"o":1}`, `{"n":{"x":1}}`, `{"m":[1,"a",{}]}`,
		strings.Repeat(`{"d":`, 999) + "1" + strings.Repeat("}", 999), "{" + strings.Join(wide, ",") + "}",
		`{"n":` + strings.Repeat("9", 2000) + "}",
	} {
		receipt, err := j.try(plugin.Delivery{Sequence: uint64(i + 2), Blocks: []*record.Block{plain(document)}})
		if err != nil || len(receipt.Refused) != 1 {
			t.Errorf("%.40s: %d refused, error %v", document, len(receipt.Refused), err)
		}
	}
}
