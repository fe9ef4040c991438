package csv

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/formats/internal/token"
)

// checkStrayQuotes refuses a row of several lines if these look like rows themselves. An inch mark or a title that
// starts with a quote would otherwise make one cell of all the rows up to the next such quote.
//
// Two stray quotes give a row of the right width only if they stand in one column. The first and the last line are
// then whole rows too, which is what is looked for. Between tabs that is enough, since real cells hardly ever hold
// both a tab and a line break. Other separators are common in prose, so there the lines must also look alike.
func checkStrayQuotes(row string, d *dialect, width int) error {
	if d.stated || width < 2 && d.separator != '\t' {
		return nil
	}
	firstEnd := strings.IndexByte(row, d.lineEnd)
	if firstEnd < 0 || strings.IndexByte(row, d.quote) < 0 {
		return nil
	}
	lastStart := strings.LastIndexByte(row, d.lineEnd) + 1
	first, last := cellsOfLine(row[:firstEnd], d, width), cellsOfLine(row[lastStart:], d, width)
	if first == nil || last == nil {
		return nil
	}
	// Where rows start with a number and only the first line does, the others are no rows.
	others := strings.Split(row[firstEnd+1:], string(d.lineEnd))
	if isCSVNumber(first[0]) && !slices.ContainsFunc(others, token.StartsAsNumber) {
		return nil
	}
	if d.separator != '\t' && likeness(first, last, others[:len(others)-1], d) <= 0 {
		return nil
	}
	return fmt.Errorf("a quote makes one row of %d lines that look like rows themselves; "+
		"set `quote: none` to read them as rows, or `quote: '\"'` to read them as one",
		len(others)+1)
}

// cellsOfLine returns the cells of a line that is a whole row if its unpaired quotes are text, and otherwise nil.
func cellsOfLine(line string, d *dialect, width int) []string {
	if strings.Count(line, string(d.separator)) < width-1 {
		return nil
	}
	splitter := splitter{lenient: true}
	cells, err := splitter.split(d.trimLineEnd(line), d)
	if err != nil || !fitsWidth(cells, width) {
		return nil
	}
	return cells[:width]
}

// likeness counts the signs that lines are rows of one table, less the signs that they are the lines of one cell.
func likeness(first, last []string, between []string, d *dialect) int {
	signs := 0
	for i := range first {
		a, b := first[i], last[i]
		switch {
		case i > 0 && isIndented(a), isIndented(b) && !isIndented(a): // as after a comma in prose, or in code
			signs--
		case a == `"` && b == `"`: // ditto marks
			signs++
		case a == "" || b == "" || strings.Contains(a, `"`):
		case token.StartsAsNumber(a) != token.StartsAsNumber(b), isValue(a) && isValue(b) && isCSVNumber(a) != isCSVNumber(b):
			signs--
		case token.StartsAsNumber(a):
			signs++
		}
	}
	for _, line := range between {
		prose := !d.padded && strings.Count(line, string(d.separator)+" ") >= len(first)-1 ||
			isIndented(line) && !isIndented(first[0])
		if !prose && cellsOfLine(line, d, len(first)) != nil {
			signs++
		} else if strings.TrimSpace(line) != "" {
			signs--
		}
	}
	return signs
}

func isIndented(text string) bool {
	return strings.HasPrefix(text, " ") || strings.HasPrefix(text, "\t")
}
