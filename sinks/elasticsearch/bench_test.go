package elasticsearch

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// BenchmarkChangedRows replaces a million documents, or WEIR_BENCH_ROWS, through the sink and by bulk requests that
// are made up beforehand. The two take turns, in indexes that are alike, so that both meet the same server.
func BenchmarkChangedRows(b *testing.B) {
	// About as many rows as a delivery has.
	const perRequest = 32 * record.BlockRows
	rows, err := strconv.Atoi(cmp.Or(os.Getenv("WEIR_BENCH_ROWS"), "1000000"))
	expect(b, err, nil)
	sink, bare := openSearch.newJob(b), openSearch.newJob(b)
	sink.input = spi.Stream{Identified: true, Named: true, By: []string{"word"}}
	bare.input = sink.input
	sequence := uint64(0)
	for from := 0; from < rows; from += perRequest {
		sequence++
		blocks, _ := changedRows(from, min(rows, from+perRequest), 0)
		sink.batch(sequence, blocks...)
		bare.batch(sequence, blocks...)
	}

	var bySink, byBulk time.Duration
	count := 0
	for b.Loop() {
		count++
		for from := 0; from < rows; from += perRequest {
			sequence++
			blocks, body := changedRows(from, min(rows, from+perRequest), count)
			began := time.Now()
			expect(b, len(sink.batch(sequence, blocks...)), 0)
			between := time.Now()
			answer := bare.request("POST", bare.sink.Index+"/_bulk?filter_path=errors", body)
			bySink, byBulk = bySink+between.Sub(began), byBulk+time.Since(between)
			expect(b, string(answer), `{"errors":false}`)
		}
	}
	b.ReportMetric(float64(rows*count)/bySink.Seconds(), "sink-rows/s")
	b.ReportMetric(float64(rows*count)/byBulk.Seconds(), "bulk-rows/s")
	b.ReportMetric(100*byBulk.Seconds()/bySink.Seconds(), "%-of-bulk")
}

// changedRows returns the same upserts as blocks and as the body of a bulk request.
func changedRows(from, to, count int) (blocks []*record.Block, body string) {
	var text bytes.Buffer
	for n := from; n < to; n++ {
		if (n-from)%record.BlockRows == 0 {
			blocks = append(blocks, &record.Block{})
			blocks[len(blocks)-1].Reset([]string{"word", "count"})
		}
		word := fmt.Sprint("word", n)
		blocks[len(blocks)-1].Append(record.Text(word), record.Int(int64(count)))
		fmt.Fprintf(&text, "{\"index\":{\"_id\":%q}}\n{\"word\":%[1]q,\"count\":%d}\n", word, count)
	}
	return blocks, text.String()
}
