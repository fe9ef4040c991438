package csv

import (
	"errors"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/weir/weir/formats/internal/token"
)

var errNoHeader = errors.New("this row was taken for the header, but looks like data; " +
	"if the file has no header, give it one or name its cells with `columns`")

// looksLikeData reports whether the likeliest header is rather the first row of a split that has none. below is the
// next line, or nil.
func (f *framer) looksLikeData(header, below *csvLine) bool {
	if header.matches > 0 {
		return false
	}
	if below == nil && len(f.wanted) > 0 {
		return true // there is no later row to report the missing columns
	}
	under := header.cells
	if below != nil {
		under = below.cut(header.separator)
	}
	var values []string
	for i, cell := range header.cells {
		if i < len(under) && isValue(cell) && isValue(under[i]) && isCSVNumber(cell) == isCSVNumber(under[i]) {
			values = append(values, cell)
		}
	}
	if len(values) == 0 || areLabels(values) {
		return false
	}
	// A job that names fields has none of them in this row, which settles the doubt.
	if len(f.wanted) == 0 && isScale(header.cells[:header.width()]) {
		f.options.warnings.warn("the row %.80q is taken for a header; "+
			"if the file has none, name its cells with `columns`", header.text)
		return false
	}
	return true
}

// isValue is true for a number, a date, a time or an address.
func isValue(cell string) bool {
	return isCSVNumber(cell) || token.StartsAsNumber(cell) && strings.Trim(cell, "0123456789-+/.: TZ") == ""
}

// areLabels reports whether cells are years or count up by one, as the names of a table's columns may.
func areLabels(cells []string) bool {
	numbers, counting := make([]int, len(cells)), len(cells) > 1
	for i, cell := range cells {
		var err error
		if numbers[i], err = strconv.Atoi(cell); err != nil {
			return false
		}
		counting = counting && numbers[i] == numbers[0]+i
	}
	return counting && numbers[0] <= 1 || slices.Min(numbers) >= 1900 && slices.Max(numbers) <= 2100
}

// isScale reports whether cells are words and then rising numbers, as in a header of sizes, codes or quantiles. Any two
// numbers may rise by chance, so two count only if they are spelled alike, as 200 and 404 are.
func isScale(cells []string) bool {
	words := slices.IndexFunc(cells, isValue)
	if words < 1 {
		return false
	}
	steps := cells[words:]
	previous := math.Inf(-1)
	for _, cell := range steps {
		number, err := strconv.ParseFloat(cell, 64)
		if err != nil || number <= previous {
			return false
		}
		previous = number
	}
	return len(steps) > 2 || len(steps) == 2 && len(steps[0]) == len(steps[1]) && len(steps[0]) > 2
}
