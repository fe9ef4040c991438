package formats

import (
	"strings"

	"github.com/weir/weir/record"
)

// csvFramer works out a split's dialect from its first lines, and then finds the ends of rows.
type csvFramer struct {
	options *csvOptions
	wanted  []string
	dialect csvDialect
	encoded []byte

	// How far the bytes that wait have been looked at.
	extent   csvExtent
	searched int
	quoted   bool
	search   headerSearch
}

func (f *csvFramer) setDialect(d csvDialect) { f.dialect, f.encoded = d, d.encode() }

func (f *csvFramer) Dialect() []byte { return f.encoded }
func (f *csvFramer) Save() []byte    { return f.encoded }

func (f *csvFramer) LineEnd() byte {
	if f.dialect.lineEnd == 0 {
		return '\n'
	}
	return f.dialect.lineEnd
}

func (f *csvFramer) Frame(data []byte, final bool) (skip, records int, err error) {
	text := record.View(data)
	if f.dialect.lineEnd == 0 && !f.findLineEnd(text, final) {
		return 0, 0, nil
	}
	width := max(len(f.options.columns), len(f.dialect.header))
	switch {
	case width == 0:
		skip, err = f.readHeader(text, final)
		return skip, 0, err
	case f.dialect.separator != 0:
		return 0, f.wholeRows(text, width, final), nil
	}
	// With no header, rows go one by one until one shows the separator.
	if records = f.nextRow(text, width, final); records == 0 {
		return 0, 0, nil
	}
	row, dialect := trimLineEnd(text[:records]), f.dialect
	if dialect.separator = declaredSeparator(row); dialect.separator != 0 {
		f.setDialect(dialect)
		return records, 0, nil
	}
	if separator, fits, _ := f.options.separatorOfRow(row, new(csvSplitter)); fits {
		dialect.separator = separator
		f.setDialect(dialect)
	}
	return 0, records, nil
}

// findLineEnd goes by the first one. A CR within quotes does not count.
func (f *csvFramer) findLineEnd(text string, final bool) bool {
	dialect := f.dialect
	for ; f.searched < len(text) && dialect.lineEnd == 0; f.searched++ {
		switch b := text[f.searched]; {
		case b == '\n':
			dialect.lineEnd = '\n'
		case b != '\r' && f.searched > 0 && text[f.searched-1] == '\r' && !f.quoted:
			dialect.lineEnd = '\r'
		case b == '"':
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
func (f *csvFramer) nextRow(text string, width int, final bool) int {
	size := f.extent.find(text, &f.dialect, width, final, len(text) > f.options.maxRecord)
	if size > 0 {
		f.extent = csvExtent{}
	}
	return size
}

// wholeRows looks closely only at the last line, and at those that have a quote.
func (f *csvFramer) wholeRows(text string, width int, final bool) int {
	for end := 0; ; {
		if f.extent.at == 0 {
			plain, _, _ := strings.Cut(text[end:], `"`)
			end += strings.LastIndexByte(plain, f.dialect.lineEnd) + 1
		}
		size := f.nextRow(text[end:], width, final)
		if size == 0 {
			if end > 0 {
				f.extent = csvExtent{}
			}
			return end
		}
		end += size
	}
}

// declaredSeparator reads Excel's sep=; line.
func declaredSeparator(row string) byte {
	row = strings.Trim(row, `"`)
	if len(row) > len("sep=") && strings.EqualFold(row[:4], "sep=") && strings.Trim(row[4:], row[4:5]) == "" {
		return row[4]
	}
	return 0
}
