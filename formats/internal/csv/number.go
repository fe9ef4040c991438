package csv

import (
	"fmt"
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/record"
)

// groupSpaces may stand between thousands, whatever the decimal mark.
const groupSpaces = " '’\u00a0\u202f"

// appendPlainNumber appends cell with a point and without grouping, if it is a number with this decimal mark.
func appendPlainNumber(dst []byte, cell string, mark, grouping rune) ([]byte, bool) {
	whole, fraction, marked := strings.Cut(strings.Trim(cell, " "), string(mark))
	out := dst
	if whole != "" && (whole[0] == '-' || whole[0] == '+') {
		out, whole = append(out, whole[0]), whole[1:]
	}
	digits, groups := 0, 0
	for _, r := range whole {
		switch {
		case '0' <= r && r <= '9':
			out, digits = utf8.AppendRune(out, r), digits+1
		case r != grouping && (!marked || !strings.ContainsRune(groupSpaces, r)),
			digits == 0 || digits > 3 || groups > 0 && digits < 3 || whole[0] == '0':
			return dst, false
		default:
			digits, groups = 0, groups+1
		}
	}
	if digits == 0 || groups > 0 && digits != 3 || marked && (fraction == "" || fraction[0]-'0' > 9) {
		return dst, false
	}
	if marked {
		out = append(append(out, '.'), fraction...)
	}
	if _, ok := record.ParseNumber(record.View(out[len(dst):])); !ok {
		return dst, false
	}
	return out, true
}

func isCommaNumber(cell string) bool {
	_, ok := appendPlainNumber(nil, cell, ',', '.')
	return ok && strings.Contains(cell, ",")
}

func isCSVNumber(cell string) bool {
	_, ok := record.ParseNumber(cell)
	return ok || isCommaNumber(cell)
}

// plainNumber respells a cell that is a number with a decimal comma or with grouping, and leaves any other as it is.
// decimal is the option; without it the mark is a comma unless the cell shows otherwise.
func (s *splitter) plainNumber(cell, decimal string) (string, error) {
	if digits, negative := strings.CutPrefix(cell, "−"); negative && isCSVNumber(digits) { // as Nordic spreadsheets write it
		cell = "-" + digits
	}
	if first := cell[0]; first > '9' || !strings.ContainsAny(cell, ",.") {
		return cell, nil
	}
	held, ok := len(s.rewrites), false
	switch hasComma := strings.Contains(cell, ","); {
	case decimal == "point" && !hasComma:
	case decimal == "point" || decimal == "" && hasComma && strings.LastIndexByte(cell, '.') > strings.LastIndexByte(cell, ','):
		s.rewrites, ok = appendPlainNumber(s.rewrites, cell, '.', ',')
	case hasComma:
		s.rewrites, ok = appendPlainNumber(s.rewrites, cell, ',', '.')
	case decimal == "comma":
		if s.rewrites, ok = appendPlainNumber(s.rewrites, cell, ',', '.'); ok && strings.Count(cell, ".") == 3 {
			_, err := netip.ParseAddr(cell)
			ok = err != nil
		}
	case strings.Count(cell, ".") == 1:
		if s.rewrites, ok = appendPlainNumber(s.rewrites, cell, ',', '.'); ok {
			return "", fmt.Errorf("%q may mean %s or a fraction; set `decimal` to comma or point", cell, s.rewrites[held:])
		}
	}
	if !ok {
		return cell, nil
	}
	return record.View(s.rewrites[held:]), nil
}
