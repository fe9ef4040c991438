package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestRowsOfAFileThatLacksAColumnAreDeadLetters(t *testing.T) {
	t.Parallel()
	for name, lookup := range map[string]string{
		"straight":       "",
		"after a lookup": "  - lookup: {from: {files: {path: cities.csv, format: csv}}, by: city}\n",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			start, end := "steps:\n  - files: {path: in, format: csv}\n"+lookup, "  - sum: {of: amount, by: city, over: all, id: takings}\n  - stdout\n"
			j := newJob(t, start+end)
			j.write("cities.csv", "city,country\nOslo,NO\n")
			j.write("in/1.csv", "city,amount\nOslo,1\nOslo,\n")
			j.drain().exits(0)
			j.write("in/2.csv", "city,price\nOslo,2\nLima,4\n")
			j.write("in/3.csv", "Amount,City\n8,Oslo\n")
			j.drain().exits(3, `2.csv:3: takings: the header has no column "amount"`)
			j.weir("dead", "--replay").exits(3)
			j.wantLetters(2)
			j.wantState(`{"city":"Oslo","sum":9}`)

			j.write("job.yaml", start+"  - set: {amount: amount ?? price ?? null}\n"+end)
			j.weir("dead", "--replay").exits(0)
			j.wantState(`{"city":"Oslo","sum":11}`, `{"city":"Lima","sum":4}`)
		})
	}
}

func TestLookupRefusesAFileThatLacksAColumnOfAnother(t *testing.T) {
	t.Parallel()
	j := newJob(t, "steps:\n  - files: visits.txt\n  - lookup: {from: {files: {path: in, format: csv}}, by: {line: id}}\n  - count: city\n  - stdout\n")
	j.write("visits.txt", "1\n2\n")
	j.write("in/1.csv", "id,city\n1,Oslo\n")
	j.write("in/2.csv", "City,note,ID\nOslo,new,2\n")
	wantText(t, j.once().output(), `"city":"Oslo","count":2`)
	j.write("in/3.csv", "id,town\n3,Lima\n")
	j.once().exits(1, `3.csv`, `column "city"`)
}

func TestRowsBetweenStrayQuotesAreReplayedAsRows(t *testing.T) {
	t.Parallel()
	for header, columns := range map[string]string{"part\tn\n": "", "": ", columns: [part, n]"} {
		steps := "steps:\n  - files: {path: in.tsv, format: tsv" + columns + "%s}\n  - sum: {of: n, over: all}\n  - stdout\n"
		j := newJob(t, fmt.Sprintf(steps, ""))
		j.write("in.tsv", header+"nut\t1\n\"odd\t2\n"+strings.Repeat("pipe\t10\n", 1000)+"bolt 2\"\t4\n")
		j.drain().exits(3, "1002 lines", "`quote: none`")
		j.wantState(`{"sum":1}`)

		j.write("job.yaml", fmt.Sprintf(steps, ", quote: ''"))
		j.weir("dead", "--replay").exits(0)
		j.wantState(`{"sum":10007}`)
	}
}

func TestAFileOfWordsWithNoHeaderIsWarnedOf(t *testing.T) {
	t.Parallel()
	j := newJob(t, "steps:\n  - files: {path: in, format: csv}\n  - count: {over: all}\n  - stdout\n")
	j.write("in/1.csv", "city,side\nOslo,north\n")
	j.write("in/2.csv", "Rome,south\n")
	j.once().exits(0, "Rome,south", "no header")
}
