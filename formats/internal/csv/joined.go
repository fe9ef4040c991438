package csv

import (
	"slices"
	"strings"

	"github.com/weir/weir/formats/internal/token"
)

// laterHeaders finds the headers of files that were joined to the first, and have its columns in another order or
// with more among them. The framer has to find them, since each changes the dialect of all the chunks that follow.
//
// The framer does not look at every line. A later header holds every name, so it is enough to search for one byte of
// one name, the anchor, which is chosen for being rare in the rows. The choice changes only the speed.
type laterHeaders struct {
	names []string // of the present header, in lower case and without the empty ones
	// The anchor is name[place].
	name  string
	place int
}

const (
	anchorSample = 1 << 10
	// headerStride is how much is searched at a time, so that a search ends soon after the first header.
	headerStride = 16 << 10
)

func newLaterHeaders(header []string) laterHeaders {
	var h laterHeaders
	for _, name := range header {
		if name != "" {
			h.names = append(h.names, lowerASCII(name))
		}
	}
	if len(h.names) < 2 { // one name may well be a value
		return laterHeaders{}
	}
	h.name = h.names[0]
	return h
}

func lowerASCII(text string) string {
	lower := []byte(text)
	for i, b := range lower {
		lower[i] = lowerByte(b)
	}
	return string(lower)
}

func lowerByte(b byte) byte {
	if token.IsLetter(b) {
		return b | 0x20
	}
	return b
}

// equalsLowered compares two texts of one length, of which the second is in lower case.
func equalsLowered(text, lower string) bool {
	for i := range len(text) {
		if lowerByte(text[i]) != lower[i] {
			return false
		}
	}
	return true
}

// chooseAnchor takes the byte that is rarest at the start of a text, if the text is long enough to repay that.
func (h *laterHeaders) chooseAnchor(text string) {
	if len(text) < 4*anchorSample {
		return
	}
	var counts [256]uint16
	for i := range anchorSample {
		counts[lowerByte(text[i])]++
	}
	for _, name := range h.names {
		for place := range len(name) {
			if counts[name[place]] < counts[h.name[h.place]] {
				h.name, h.place = name, place
			}
		}
	}
}

// nextName returns the first place from one on where the anchor's name stands as a word, or else len(text).
func (h *laterHeaders) nextName(text string, from int) int {
	anchor := h.name[h.place]
	for ; from < len(text); from += headerStride {
		end := min(len(text), from+headerStride)
		found := h.findAnchor(text, from, end, anchor)
		if token.IsLetter(anchor) {
			found = h.findAnchor(text, from, found, anchor&^0x20)
		}
		if found < end {
			return found
		}
	}
	return len(text)
}

func (h *laterHeaders) findAnchor(text string, from, to int, anchor byte) int {
	for at := from; at < to; at++ {
		next := strings.IndexByte(text[at:to], anchor)
		if next < 0 {
			break
		}
		at += next
		start, end := at-h.place, at-h.place+len(h.name)
		if start < 0 || end > len(text) || start > 0 && isAlphanumeric(text[start-1]) ||
			end < len(text) && isAlphanumeric(text[end]) {
			continue
		}
		if equalsLowered(text[start:end], h.name) {
			return at
		}
	}
	return to
}

// holdsNames reports whether every name stands in a line, as a word.
func (h *laterHeaders) holdsNames(line string) bool {
	for _, name := range h.names {
		search := laterHeaders{name: name}
		if search.nextName(line, 0) == len(line) {
			return false
		}
	}
	return true
}

// frameUnderHeader returns the size of the later header that starts text, or else that of the rows before the next.
func (f *framer) frameUnderHeader(text string, width int, final bool) (skip, records int) {
	end := f.nextRow(text, width, final)
	if end == 0 {
		return 0, 0
	}
	if dialect, changed := f.laterHeader(text[:end]); changed {
		f.setDialect(dialect)
		f.options.warnings.warn("the row %.80q has all the names of the header, and so is taken for the header "+
			"of the rows after it; if it is data, rename a column", strings.TrimSpace(text[:end]))
		return end, 0
	}
	f.later.chooseAnchor(text[end:])
	for {
		found := f.later.nextName(text, end)
		if found == len(text) {
			return 0, f.wholeRows(text, end, len(text), width, final)
		}
		line := end + strings.LastIndexByte(text[end:found], f.dialect.lineEnd) + 1
		end = f.wholeRows(text, end, line, width, final)
		if end > line { // the name is within a quoted cell
			continue
		}
		var extent extent
		size := extent.find(text[end:], &f.dialect, width, final, false)
		if _, changed := f.laterHeader(text[end : end+size]); changed || size == 0 {
			return 0, end
		}
		end += size
	}
}

// laterHeader returns the dialect under a line that has all the present header's names, but not in its order.
func (f *framer) laterHeader(row string) (dialect dialect, changed bool) {
	if !f.later.holdsNames(row) {
		return dialect, false
	}
	row = f.dialect.trimLineEnd(strings.TrimPrefix(row, "\uFEFF"))
	line := f.readLine(strings.Clone(row))
	if len(line.cells) < len(f.dialect.header) || strings.IndexByte(row, f.dialect.lineEnd) >= 0 {
		return dialect, false
	}
	header := line.cells[:max(line.width(), len(f.dialect.header))]
	if slices.EqualFunc(header, f.dialect.header, strings.EqualFold) { // the decoder skips a mere repeat
		return dialect, false
	}
	// A name that comes again keeps its first spelling, so that all the records have the same fields.
	unseen := slices.DeleteFunc(slices.Clone(f.dialect.header), func(name string) bool { return name == "" })
	for i, cell := range header {
		if at := findName(unseen, cell); at >= 0 {
			header[i] = unseen[at]
			unseen = slices.Delete(unseen, at, at+1)
		}
	}
	return f.dialectUnder(line, header), len(unseen) == 0
}
