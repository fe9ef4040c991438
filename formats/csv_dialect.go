package formats

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// csvSeparators are the ones that are looked for.
const csvSeparators = ",;\t|"

// csvDialect is how one split writes its rows.
type csvDialect struct {
	separator byte // 0 until it is known
	lineEnd   byte // 0 until it is known
	padded    bool // a space follows each separator
	// doubted is set only for the chunk that holds a header which looks like data, to make a dead letter of it.
	doubted bool
	// The quoting comes from the options, and is not stored.
	*csvQuoting
	// header has the trimmed names. It is nil until the header is read, and where `columns` stands in for it.
	header []string
}

// The flags of an encoded dialect. The numbers are stored.
const (
	paddedFlag = 1 << iota
	doubtedFlag
)

func (d *csvDialect) encode() []byte {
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

// csvOptions are the checked options for reading.
type csvOptions struct {
	columns   []string
	separator byte // 0 if it is to be found
	usual     byte // the format's own separator
	decimal   string
	quoting   *csvQuoting
	maxRecord int
	// warnings is shared by all the framers and decoders of a receiver.
	warnings csvWarnings
}

func (o *csvOptions) decodeDialect(encoded []byte) csvDialect {
	r := record.NewReader(encoded)
	d := csvDialect{separator: r.Byte(), lineEnd: r.Byte(), csvQuoting: o.quoting}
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

func planCSVReading(_ *plugin.Planner, options plugin.ReadOptions) (plugin.Decoding, error) {
	o := &csvOptions{usual: usualSeparator(options.Format), decimal: options.Decimal, maxRecord: int(options.MaxRecord)}
	if len(options.Columns) > 0 {
		o.columns = options.Columns
	}
	var separatorErr, quotingErr error
	o.separator, separatorErr = parseSeparator(options.Separator)
	o.quoting, quotingErr = parseQuoting(o.separator, options.Quote, options.Escape, options.Null)
	return plugin.Decoding{
		Fields:  o.columns,
		Headed:  o.columns == nil,
		Warning: o.warnings.take,
		NewFramer: func(projection plugin.Projection, saved []byte) plugin.Framer {
			f := &csvFramer{options: o, wanted: projection.Fields}
			f.setDialect(o.decodeDialect(saved))
			if f.dialect.header != nil {
				o.warnings.noteHeader(f.dialect.header)
			}
			return f
		},
		NewDecoder: func(projection plugin.Projection) plugin.Decoder {
			return &csvDecoder{options: o, projection: projection}
		},
	}, errors.Join(separatorErr, quotingErr, checkColumns(options.Columns))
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
		return 0, plugin.BadOption("separator", "%q cannot stand between cells; give one ASCII character other than a quote or a line end, or tab", option)
	}
	return option[0], nil
}

func checkColumns(columns []string) error {
	for i, name := range columns {
		if name == "" || slices.Contains(columns[:i], name) {
			return plugin.BadOption("columns", "column %d is called %q; each needs a name of its own", i+1, name)
		}
	}
	return nil
}

// candidates returns the separators that a line may have, the format's own first.
func (o *csvOptions) candidates(dst []byte, line string) []byte {
	for _, separator := range []byte(csvSeparators) {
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
func (o *csvOptions) separatorOfRow(line string, splitter *csvSplitter) (separator byte, fits bool, err error) {
	var room [len(csvSeparators)]byte
	candidates := o.candidates(room[:0], line)
	if len(o.columns) == 1 || len(candidates) == 0 {
		return o.usual, len(o.columns) == 1, nil
	}
	separator = candidates[0]
	for _, candidate := range candidates {
		cells, err := splitter.split(line, &csvDialect{separator: candidate, csvQuoting: o.quoting})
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
