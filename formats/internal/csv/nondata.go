package csv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// nonData knows the rows of a table that are not data: repeats of the header, other headers, and totals. All of them
// show in their first cell, which is tested cheaply enough for every row.
type nonData struct {
	header []string
	// words are the first cells that call for a closer look.
	words []string
	// sizes has, for each first byte in lower case, a bit for the size of each of the words that start so.
	sizes [256]uint64
	// hiddenLabel is the name of the first column if the job would add up a row of totals without seeing its label.
	hiddenLabel string
}

// What spreadsheets and people call a row of totals. A loose label may as well be a brand, a word or a statistic.
var (
	sureTotalLabels = []string{
		"total:", "grand total", "subtotal", "gesamtergebnis", "total général", "total general",
		"合计", "总计", "合計", "Итого",
	}
	looseTotalLabels = []string{"total", "totals", "sum", "summe", "gesamt", "totaal", "totale"}
)

func (n *nonData) reset(header []string, hiddenLabel string) {
	*n = nonData{header: header, words: header, hiddenLabel: hiddenLabel}
	if hiddenLabel != "" {
		n.words = slices.Concat(header, sureTotalLabels, looseTotalLabels)
	}
	for _, word := range n.words {
		if word != "" {
			n.sizes[word[0]|0x20] |= 1 << (len(word) % 64)
		}
	}
}

// mayStart is false for most first cells of data, given their first byte and their size.
func (n *nonData) mayStart(first byte, size int) bool {
	return n.sizes[first|0x20]>>(uint(size)%64)&1 != 0
}

func isAmong(words []string, cell string) bool {
	for _, word := range words {
		if len(word) == len(cell) && strings.EqualFold(word, cell) {
			return true
		}
	}
	return false
}

// repeatsHeader is false for a single column, where a value may well be spelled like the name.
func (n *nonData) repeatsHeader(cells []string) bool {
	isName := func(cell, name string) bool { return strings.EqualFold(trimName(cell), name) }
	width := len(n.header)
	return width > 1 && fitsWidth(cells, width) && slices.EqualFunc(cells[:width], n.header, isName)
}

var errOtherHeader = errors.New("this row looks like a header with other columns, so the rows after it may be " +
	"misread; read files whose columns differ one by one, under their own headers")

// check refuses a row that would be wrong to take for data, but is too uncertain to skip.
func (n *nonData) check(cells []string) error {
	switch first := cells[0]; {
	case first == "" || !n.mayStart(first[0], len(first)):
		return nil
	case isAmong(n.header, first) && n.resemblesHeader(cells):
		return errOtherHeader
	case n.mayBeTotals(cells) && (isAmong(sureTotalLabels, first) || n.leavesColumnsEmpty(cells)):
		return fmt.Errorf("this looks like a row of totals, which would count twice; "+
			"drop it, or keep it, with a `filter` on %q", n.hiddenLabel)
	}
	return nil
}

// mayBeTotals reports whether a row has the label of totals where the job does not see it, and then only amounts.
func (n *nonData) mayBeTotals(cells []string) bool {
	return n.hiddenLabel != "" && (isAmong(sureTotalLabels, cells[0]) || isAmong(looseTotalLabels, cells[0])) &&
		areAmounts(cells[1:])
}

// leavesColumnsEmpty is true for a row of totals under columns that cannot be added up, such as names and dates.
func (n *nonData) leavesColumnsEmpty(cells []string) bool {
	return len(cells) >= len(n.header) && slices.Contains(cells[:len(n.header)], "")
}

// resemblesHeader reports whether most cells are different names of the header.
func (n *nonData) resemblesHeader(cells []string) bool {
	names := 0
	for _, name := range n.header {
		if name != "" && isAmong(cells, name) {
			names++
		}
	}
	return names >= 2 && 2*names > len(cells) && !slices.ContainsFunc(cells, isCSVNumber)
}

// areAmounts reports whether there are numbers, and nothing else but empty cells.
func areAmounts(cells []string) bool {
	isOther := func(cell string) bool { return strings.TrimSpace(cell) != "" && !isCSVNumber(cell) }
	return !allBlank(cells) && !slices.ContainsFunc(cells, isOther)
}
