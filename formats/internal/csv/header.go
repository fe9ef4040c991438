package csv

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/formats/internal/scan"
)

// mostTitleLines is how many lines are read before the likeliest is taken for the header.
const mostTitleLines = 25

// How .xlsx and .ods files start, and .xls files.
const zipMagic, xlsMagic = "PK\x03\x04", "\xD0\xCF\x11\xE0"

var errWorkbook = errors.New("this is a spreadsheet's own file or a zip archive, not text; save the sheet as CSV, or unpack it")

// csvLine is one of the first lines of a split, cut at its likeliest separator.
type csvLine struct {
	text       string
	quoting    *quoting
	end        int
	afterBlank bool

	separator byte
	cells     []string // trimmed
	filled    int      // cells that are not empty
	numbers   int      // cells that are numbers
	matches   int      // wanted fields that it names
	spaced    bool     // a space follows each separator, as in prose
}

// headerSearch goes down the first lines of a split, and keeps the likeliest header until a row confirms it.
type headerSearch struct {
	at, lines  int
	afterBlank bool
	best       *csvLine
	below      *csvLine // the line after best
}

// readHeader skips the header with all that is above it, or nothing if that takes more bytes. If the header looks like
// data, those lines are given as records instead, so that they become dead letters.
func (f *framer) readHeader(text string, final bool) (skip, records int, err error) {
	s, full := &f.search, len(text) > f.options.maxRecord
	for s.lines < mostTitleLines {
		size := f.nextRow(text[s.at:], 0, final)
		if size == 0 && (s.best == nil || !final && !full) {
			return 0, 0, nil
		}
		if size == 0 {
			break
		}
		row := f.dialect.trimLineEnd(text[s.at : s.at+size])
		if s.at == 0 && (strings.HasPrefix(row, zipMagic) || strings.HasPrefix(row, xlsMagic)) {
			return 0, 0, errWorkbook
		}
		blank, dialect := strings.Trim(row, commonSeparators+`" `) == "", f.dialect
		if declared := declaredSeparator(row); s.best == nil && (blank || declared != 0) {
			if dialect.separator == 0 {
				dialect.separator = declared
			}
			f.setDialect(dialect)
			return size, 0, nil
		}
		if s.at += size; blank {
			s.afterBlank = true
			continue
		}
		line := f.readLine(strings.Clone(row))
		line.end, line.afterBlank, s.afterBlank = s.at, s.afterBlank, false
		if s.lines++; f.weigh(line) {
			break
		}
	}
	header, below := s.best, s.below
	f.search, f.extent = headerSearch{}, extent{}
	if err := f.adopt(header, below); err != nil || f.doubt == nil {
		return header.end, 0, err
	}
	return 0, header.end, nil
}

// weigh takes in the next line, and reports whether the header is now sure.
func (f *framer) weigh(line *csvLine) bool {
	s := &f.search
	if s.best == nil || line.outranks(s.best) {
		s.best, s.below = line, nil
		return false
	}
	if s.below == nil {
		s.below = line
	}
	header := s.best
	if !header.fits(line) {
		return header.filled > 1 && header.matches > 0 && header.matches == len(f.wanted)
	}
	switch {
	case header.matches > 0:
		return true
	case header.filled == 1: // one column, or a title of several lines
		return line.numbers > 0 || len(f.wanted) == 0 && !strings.Contains(header.text+line.text, " ")
	default: // a header that lacks the job's fields may be notes above the real one
		return line.numbers > 0 || len(f.wanted) == 0
	}
}

// outranks reports whether l is the header and the earlier line only a title.
func (l *csvLine) outranks(earlier *csvLine) bool {
	fits := earlier.fits(l)
	switch {
	case l.matches != earlier.matches:
		return l.matches > earlier.matches && (l.numbers == 0 || !fits || earlier.filled == 1)
	case l.filled < 2 || isCSVNumber(l.cells[0]) || l.matches > 0 && l.numbers > 0:
		return false
	case earlier.filled == 1:
		return earlier.cells[0] != "" || len(earlier.cells) > 2 // ",total" heads a column of labels and one of values
	default:
		return l.numbers == 0 && (earlier.spaced && !l.spaced || !fits && (l.afterBlank || l.separator != earlier.separator) ||
			earlier.filled < l.filled && (earlier.numbers > 0 || l.afterBlank || strings.HasSuffix(earlier.cells[0], ":")))
	}
}

// fits reports whether row has as many cells as l, if it is cut like l.
func (l *csvLine) fits(row *csvLine) bool {
	cells := row.cut(l.separator)
	return len(cells) >= l.width() && fitsWidth(cells, min(len(cells), len(l.cells)))
}

// width counts the cells up to the last that is not empty.
func (l *csvLine) width() int {
	width := len(l.cells)
	for width > 1 && l.cells[width-1] == "" {
		width--
	}
	return width
}

func (l *csvLine) cut(separator byte) []string {
	dialect := dialect{separator: separator, padded: separator != ' ', quoting: l.quoting}
	cells, err := new(splitter).split(l.text, &dialect)
	if err != nil {
		return []string{l.text}
	}
	for i := range cells {
		cells[i] = trimName(cells[i])
	}
	return cells
}

// trimName also takes off the invisible characters that come with text copied from a web page.
func trimName(cell string) string {
	return strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
}

// readLine chooses the separator that shows most of the wanted fields, and then the one that gives most cells.
func (f *framer) readLine(text string) *csvLine {
	var best *csvLine
	for _, line := range f.readings(text) {
		if best == nil || line.matches > best.matches ||
			line.matches == best.matches && len(line.cells) > len(best.cells) && best.separator != '\t' {
			best = line
		}
	}
	return best
}

// readings cuts a line at each separator that it may have.
func (f *framer) readings(text string) []*csvLine {
	separators := f.options.candidates(nil, text)
	if f.dialect.separator != 0 {
		separators = []byte{f.dialect.separator}
	} else if len(separators) == 0 {
		separators = []byte{f.options.usual}
	}
	var lines []*csvLine
	for _, separator := range separators {
		line := &csvLine{text: text, quoting: f.options.quoting, separator: separator}
		line.cells = line.cut(separator)
		line.spaced = len(line.cells) > 1 && strings.Count(text, string(separator)+" ") >= len(line.cells)-1
		for _, cell := range line.cells {
			if cell != "" {
				line.filled++
			}
			if isCSVNumber(cell) {
				line.numbers++
			}
		}
		for _, name := range f.wanted {
			if findName(line.cells, name) >= 0 {
				line.matches++
			}
		}
		lines = append(lines, line)
	}
	return lines
}

// adopt makes the dialect from the header and the line below it, which may be nil.
func (f *framer) adopt(header, below *csvLine) error {
	if strings.Contains(header.text, "\x00") {
		return fmt.Errorf("the header %.80q: %s", header.text, scan.ZeroBytesHint)
	}
	if !utf8.ValidString(header.text) {
		return fmt.Errorf("the header %.80q: %w", header.text, scan.ErrEncoding)
	}
	if below != nil {
		var err error
		if header, err = f.settleSeparator(header, below); err != nil {
			return err
		}
	}
	if header.numbers == header.filled && header.matches == 0 {
		return fmt.Errorf("the first row, %.80q, has only numbers and so is no header; name the fields with `columns`", header.text)
	}
	width := header.width()
	if below != nil && header.fits(below) { // a last column may have values and no name
		width = max(width, (&csvLine{cells: below.cut(header.separator)}).width())
	}
	dialect := f.dialectUnder(header, header.cells[:width])
	f.setDialect(dialect)
	if f.looksLikeData(header, below) {
		dialect.doubted = true
		f.doubt = dialect.encode()
	} else {
		f.options.warnings.noteHeader(dialect.header)
	}
	return nil
}

func (f *framer) dialectUnder(header *csvLine, names []string) dialect {
	dialect := f.dialect
	dialect.separator, dialect.header = header.separator, names
	dialect.padded = header.spaced && header.separator != ' '
	return dialect
}

// settleSeparator lets the first row decide for a header that has several.
func (f *framer) settleSeparator(header, below *csvLine) (*csvLine, error) {
	fitting := slices.DeleteFunc(f.readings(header.text), func(l *csvLine) bool {
		return l.matches < header.matches || len(l.cells) < 2 || !l.fits(below)
	})
	if slices.ContainsFunc(fitting, func(l *csvLine) bool { return !l.spaced }) {
		fitting = slices.DeleteFunc(fitting, func(l *csvLine) bool { return l.spaced })
	}
	switch {
	case len(fitting) == 0:
		return header, nil
	case len(fitting) == 1 || fitting[0].separator == '\t':
		return fitting[0], nil
	}
	return nil, fmt.Errorf("both %q and %q may stand between the cells of the header %.80q; set `separator`",
		fitting[0].separator, fitting[1].separator, header.text)
}

// findName returns the place of a name as it is spelled, or else in any letter case, or else -1.
func findName(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// fieldNames gives each column a name of its own, spelled as the job spells it.
func fieldNames(header, wanted []string) []string {
	names, taken := slices.Clone(header), map[string]int{}
	for _, name := range wanted {
		if i := findName(names, name); i >= 0 && !slices.Contains(wanted, names[i]) {
			names[i] = name
		}
	}
	for _, name := range names {
		taken[name] = 0
	}
	for i, name := range names {
		if name == "" {
			name = "column_" + strconv.Itoa(i+1)
		}
		unique := name
		for taken[name]++; taken[name] > 1; taken[name]++ {
			unique = name + "_" + strconv.Itoa(taken[name])
			if _, clash := taken[unique]; !clash {
				taken[unique] = 1
				break
			}
		}
		names[i] = unique
	}
	return names
}
