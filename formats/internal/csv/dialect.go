// Package csv reads and writes the csv and tsv formats, and writes the excel format.
package csv

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// commonSeparators are tried when `separator` is not set.
const commonSeparators = ",;\t|"

// dialect is how one split writes its rows.
type dialect struct {
	separator byte // 0 until it is known
	lineEnd   byte // 0 until it is known
	padded    bool // a space follows each separator
	// doubted is set only for the chunk that holds a header which looks like data, to make a dead letter of it.
	doubted bool
	// The quoting comes from the options, and is not stored.
	*quoting
	// header has the trimmed names. It is nil until the header is read, and where `columns` stands in for it.
	header []string
}

// The flags of an encoded dialect. The numbers are stored.
const (
	paddedFlag = 1 << iota
	doubtedFlag
)

func (d *dialect) encode() []byte {
	encoded := []byte{d.separator, d.lineEnd, 0}
	if d.padded {
		encoded[2] |= paddedFlag
	}
	if d.doubted {
		encoded[2] |= doubtedFlag
	}
	encoded = binary.AppendUvarint(encoded, uint64(len(d.header)))
	for _, name := range d.header {
		encoded = record.AppendBytes(encoded, name)
	}
	return encoded
}

// readOptions are the checked options for reading.
type readOptions struct {
	columns   []string
	separator byte // 0 if it is to be found
	usual     byte // the format's own separator
	decimal   string
	quoting   *quoting
	maxRecord int
	// warnings is shared by all the framers and decoders of a receiver.
	warnings warnings
}

func (o *readOptions) decodeDialect(encoded []byte) dialect {
	r := record.NewReader(encoded)
	d := dialect{separator: r.Byte(), lineEnd: r.Byte(), quoting: o.quoting}
	flags := r.Byte()
	d.padded, d.doubted = flags&paddedFlag != 0, flags&doubtedFlag != 0
	for range r.Count() {
		d.header = append(d.header, strings.Clone(r.Text()))
	}
	if o.separator != 0 {
		d.separator = o.separator
	}
	if o.columns != nil {
		d.header = nil
	}
	return d
}

// PlanReading checks the options of a receiver, and returns how to frame and decode its input.
func PlanReading(_ *spi.Planner, given spi.ReadOptions) (spi.Decoding, error) {
	o := &readOptions{usual: usualSeparator(given.Format), decimal: given.Decimal, maxRecord: int(given.MaxRecord)}
	if len(given.Columns) > 0 {
		o.columns = given.Columns
	}
	var separatorErr, quotingErr error
	o.separator, separatorErr = parseSeparator(given.Separator)
	o.quoting, quotingErr = parseQuoting(o.separator, given.Quote, given.Escape, given.Null)
	return spi.Decoding{
		Fields:  o.columns,
		Headed:  o.columns == nil,
		Warning: o.warnings.take,
		NewFramer: func(projection spi.Projection, saved []byte) spi.Framer {
			f := &framer{options: o, wanted: projection.Fields}
			f.setDialect(o.decodeDialect(saved))
			if f.dialect.header != nil {
				o.warnings.noteHeader(f.dialect.header)
			}
			return f
		},
		NewDecoder: func(projection spi.Projection) spi.Decoder {
			return &decoder{options: o, projection: projection}
		},
	}, errors.Join(separatorErr, quotingErr, checkColumns(given.Columns))
}

func usualSeparator(format string) byte {
	if format == "tsv" {
		return '\t'
	}
	return ','
}

func parseSeparator(option string) (byte, error) {
	switch {
	case option == "":
		return 0, nil
	case option == "tab" || option == `\t`:
		return '\t', nil
	case len(option) > 1 || strings.ContainsAny(option, "\"\r\n\x00"):
		return 0, spi.BadOption("separator", "%q cannot stand between cells; give one ASCII character other than a quote or a line end, or tab", option)
	}
	return option[0], nil
}

func checkColumns(columns []string) error {
	for i, name := range columns {
		if name == "" || slices.Contains(columns[:i], name) {
			return spi.BadOption("columns", "column %d is called %q; each needs a name of its own", i+1, name)
		}
	}
	return nil
}

// candidates returns the separators that a line may have, the format's own first.
func (o *readOptions) candidates(dst []byte, line string) []byte {
	for _, separator := range []byte(commonSeparators) {
		if strings.IndexByte(line, separator) >= 0 {
			if dst = append(dst, separator); separator == o.usual {
				dst[0], dst[len(dst)-1] = separator, dst[0]
			}
		}
	}
	return dst
}

var errSeparator = errors.New("more than one separator fits this row; set `separator`")

// separatorOfRow returns the one separator that cuts a row into the given columns. With none it returns false, and
// the likeliest.
func (o *readOptions) separatorOfRow(line string, splitter *splitter) (separator byte, fits bool, err error) {
	var room [len(commonSeparators)]byte
	candidates := o.candidates(room[:0], line)
	if len(o.columns) == 1 || len(candidates) == 0 {
		return o.usual, len(o.columns) == 1, nil
	}
	separator = candidates[0]
	for _, candidate := range candidates {
		cells, err := splitter.split(line, &dialect{separator: candidate, quoting: o.quoting})
		if err != nil || !fitsWidth(cells, len(o.columns)) {
			continue
		}
		// Only a decimal comma makes a real rival for the format's own separator: 1,5;2.
		if fits && separator == ',' && candidate != '|' && slices.ContainsFunc(cells, isCommaNumber) {
			return separator, false, errSeparator
		}
		if !fits {
			separator, fits = candidate, true
		}
	}
	return separator, fits, nil
}

// fitsWidth reports whether there are so many cells, but for empty ones at the end.
func fitsWidth(cells []string, width int) bool { return len(cells) >= width && allBlank(cells[width:]) }

func allBlank(cells []string) bool {
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.TrimSpace(cell) != "" })
}
