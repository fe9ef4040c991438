package transforms

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// partsSeen notes the length of the list `all` in each row, and the largest block.
type partsSeen struct {
	rows    []string
	largest int
}

func (p *partsSeen) Emit(block *record.Block, from []int32) {
	p.largest = max(p.largest, block.Len)
	for i := range block.Len {
		row := block.Record(i)
		p.rows = append(p.rows, fmt.Sprint(from[i], row.Get("half"), len(row.Get("all").Items())))
	}
}

func (p *partsSeen) Reject(row int, _ error) { p.rows = append(p.rows, fmt.Sprint(row, " is dead")) }

func TestSetPassesLargeResultsOnInParts(t *testing.T) {
	const rows, pieces = 12, 400_000
	text := record.Text(strings.Repeat("x", pieces))
	in := &record.Block{Len: rows, Fields: []string{"n", "text"}}
	in.Columns = [][]record.Value{nil, slices.Repeat([]record.Value{text}, rows)}
	var want []string
	for row := range rows {
		in.Columns[0] = append(in.Columns[0], record.Int(int64(2*row)))
		want = append(want, fmt.Sprint(row, row, pieces))
	}
	in.Columns[0][7], want[7] = record.Text("many"), "7 is dead"
	var seen partsSeen
	step := &Set{spi.Assignments{{Name: "half", Value: "n / 2"}, {Name: "all", Value: `split(text, "")`}}}
	if err := mustStart(t, step).Map(in, &seen); err != nil {
		t.Fatal(err)
	}
	slices.Sort(seen.rows)
	slices.Sort(want)
	if !slices.Equal(seen.rows, want) || seen.largest > 3 {
		t.Errorf("got %q in blocks of up to %d, want %q", seen.rows, seen.largest, want)
	}
}
