package csv

import (
	"strings"

	"github.com/weir/weir/record"
)

// framer works out a split's dialect from its first lines, and then finds the ends of rows.
type framer struct {
	options *readOptions
	wanted  []string
	dialect dialect
	encoded []byte
	// doubt is the dialect of the records just framed, if they are a header that looks like data.
	doubt []byte
	later laterHeaders

	// How far the bytes that wait have been looked at.
	extent   extent
	searched int
	quoted   bool
	search   headerSearch
}

func (f *framer) setDialect(d dialect) {
	f.dialect, f.encoded = d, d.encode()
	f.later = newLaterHeaders(d.header)
}

func (f *framer) Dialect() []byte {
	if f.doubt != nil {
		return f.doubt
	}
	return f.encoded
}

func (f *framer) Save() []byte { return f.encoded }

func (f *framer) LineEnd() byte {
	if f.dialect.lineEnd == 0 {
		return '\n'
	}
	return f.dialect.lineEnd
}

func (f *framer) Frame(data []byte, final bool) (skip, records int, err error) {
	text := record.View(data)
	f.doubt = nil
	if f.dialect.lineEnd == 0 && !f.findLineEnd(text, final) {
		return 0, 0, nil
	}
	width := max(len(f.options.columns), len(f.dialect.header))
	switch {
	case width == 0:
		return f.readHeader(text, final)
	case f.later.names != nil:
		skip, records = f.frameUnderHeader(text, width, final)
		return skip, records, nil
	}
	records = f.nextRow(text, width, final)
	if records == 0 {
		return 0, 0, nil
	}
	if f.dialect.separator != 0 {
		return 0, f.wholeRows(text, records, len(text), width, final), nil
	}
	// With no header, rows go one by one until one shows the separator.
	row, dialect := f.dialect.trimLineEnd(text[:records]), f.dialect
	if dialect.separator = declaredSeparator(row); dialect.separator != 0 {
		f.setDialect(dialect)
		return records, 0, nil
	}
	if separator, fits, _ := f.options.separatorOfRow(row, new(splitter)); fits {
		dialect.separator = separator
		f.setDialect(dialect)
	}
	return 0, records, nil
}

// findLineEnd goes by the first one. A CR within quotes does not count.
func (f *framer) findLineEnd(text string, final bool) bool {
	dialect := f.dialect
	for ; f.searched < len(text) && dialect.lineEnd == 0; f.searched++ {
		switch b := text[f.searched]; {
		case b == '\n':
			dialect.lineEnd = '\n'
		case b != '\r' && f.searched > 0 && text[f.searched-1] == '\r' && !f.quoted:
			dialect.lineEnd = '\r'
		case dialect.isQuote(b):
			f.quoted = !f.quoted
		}
	}
	if dialect.lineEnd == 0 {
		if !final {
			return false
		}
		dialect.lineEnd = '\n'
	}
	f.searched, f.quoted = 0, false
	f.setDialect(dialect)
	return true
}

// nextRow returns the size of the row that starts text, or 0 and keeps its place.
func (f *framer) nextRow(text string, width int, final bool) int {
	size := f.extent.find(text, &f.dialect, width, final, len(text) > f.options.maxRecord)
	if size > 0 {
		f.extent = extent{}
	}
	return size
}

// wholeRows goes from the row at end to the first that starts at or after stop, and returns where that starts, or where
// the last whole row ends. It looks closely only at the last line, and at those that have a quote or an escape.
func (f *framer) wholeRows(text string, end, stop, width int, final bool) int {
	for end < stop {
		plain := text[end:stop]
		end += strings.LastIndexByte(plain[:f.dialect.unmarked(plain)], f.dialect.lineEnd) + 1
		if end == stop {
			break
		}
		var extent extent
		size := extent.find(text[end:], &f.dialect, width, final, false)
		if size == 0 {
			break
		}
		end += size
	}
	return end
}

// declaredSeparator reads Excel's sep=; line.
func declaredSeparator(row string) byte {
	row = strings.Trim(row, `"`)
	if len(row) > len("sep=") && strings.EqualFold(row[:4], "sep=") && strings.Trim(row[4:], row[4:5]) == "" {
		return row[4]
	}
	return 0
}
