package spi

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/text/encoding"

	"github.com/weir/weir/internal/charset"
)

const (
	// DefaultMaxRecord is the default of [ReadOptions.MaxRecord].
	DefaultMaxRecord Size = 16 << 20
	largestMaxRecord Size = 1 << 30

	defaultLinger = 5 * time.Second
)

// ReadOptions are embedded by receivers that read bytes.
type ReadOptions struct {
	Format    string   `weir:"format" default:"lines" doc:"How the bytes hold records."`
	Encoding  string   `weir:"encoding" doc:"The text encoding, as a WHATWG label such as gbk; UTF-8 by default. A byte-order mark wins."`
	MaxRecord Size     `weir:"max_record" default:"16MiB" doc:"A longer record is a dead letter."`
	Multiline string   `weir:"multiline,raw" doc:"A regular expression for the first line of a record; other lines join the record before them."`
	Columns   []string `weir:"columns" doc:"The names of the fields, for csv or tsv with no header."`
	Separator string   `weir:"separator" doc:"What stands between cells, where it cannot be told from the input."`
	Decimal   string   `weir:"decimal" oneof:"point,comma" doc:"The decimal mark in cells, where it cannot be told from the input."`
	Quote     Mark     `weir:"quote" doc:"The character around a cell that holds a separator or a line break, or none; a double quote by default."`
	Escape    string   `weir:"escape" doc:"The character, such as a backslash, that makes the next one in a cell plain text."`
	Null      []string `weir:"null,whole" doc:"The cells that stand for null, in place of the empty cell."`
}

// Reading is how a receiver's bytes become records.
type Reading struct {
	Decoding
	Options ReadOptions
	// Meta names the fields that the receiver adds to each record through [Chunk.Meta].
	Meta []string
	// Messages says that chunks are filled by a framing.Packer. Two such chunks can be merged by concatenating their
	// Data and their Dialect.
	Messages bool
	// Linger is how long a stream must be idle before whole lines that wait to see what follows them are taken as a
	// record. See framing.Cutter.Lingers.
	Linger time.Duration
	// Types, if set, gathers the types that the input gives its fields.
	Types *InputTypes
	// Content is how the messages themselves are read.
	Content *Reading
}

// Plan checks the options of a step that reads a stream, and so refuses a format of whole files.
func (o ReadOptions) Plan(p *Planner) (*Reading, error) {
	reading, err := o.PlanFiles(p)
	if err == nil && reading.OpenFile != nil {
		return nil, onlyInFiles(o.Format)
	}
	return reading, err
}

func onlyInFiles(format string) error {
	return BadOption("format",
		"%s is a format of whole files, which only `files` can carry; here, use one such as json", format)
}

// checkBinary refuses an encoding for a format that fixes its own encoding.
func checkBinary(format, label string) error {
	if _, name, err := findEncoding(label); err == nil && name != charset.UTF8 {
		return BadOption("encoding", "text in %s is always UTF-8; leave this out", format)
	}
	return nil
}

// PlanFiles checks the options of a receiver that has whole files. If the reading has OpenFile, the receiver cuts them
// with framing.NewFileCutter, and otherwise with framing.NewCutter.
func (o ReadOptions) PlanFiles(p *Planner) (*Reading, error) {
	o.Format = cmp.Or(o.Format, "lines")
	o.MaxRecord = cmp.Or(o.MaxRecord, DefaultMaxRecord)
	_, _, problems := findEncoding(o.Encoding)
	if o.MaxRecord > largestMaxRecord {
		tooLarge := BadOption("max_record", "%d bytes is too much; the most is 1GiB", o.MaxRecord)
		problems = errors.Join(problems, tooLarge)
	}
	format, err := cmp.Or(p.Registry, Default).Format(o.Format)
	if err == nil && format.PlanFileReading != nil {
		reading := BlockReading()
		reading.Options = o
		reading.OpenFile, err = format.PlanFileReading(p, o)
		if err := errors.Join(problems, checkBinary(o.Format, o.Encoding), o.checkMultiline(nil), err); err != nil {
			return nil, err
		}
		return reading, nil
	}
	if err == nil && format.PlanReading == nil {
		err = BadOption("format", "%s can be written but not read", o.Format)
	}
	if err != nil {
		return nil, errors.Join(problems, err)
	}
	decoding, err := format.PlanReading(p, o)
	if err := errors.Join(problems, err); err != nil {
		return nil, err
	}
	if err := o.checkMultiline(decoding.NewFramer); err != nil {
		return nil, err
	}
	return &Reading{Decoding: decoding, Options: o, Linger: defaultLinger}, nil
}

// checkMultiline refuses `multiline` for a format that has no framer, or whose framer does not join lines.
func (o ReadOptions) checkMultiline(newFramer func(Projection, []byte) Framer) error {
	if o.Multiline == "" || newFramer != nil && joinsLines(newFramer(Projection{}, nil)) {
		return nil
	}
	return BadOption("multiline", "it is for lines and syslog, not %s; read lines, and then use `parse`", o.Format)
}

// findEncoding is [charset.Find] for the option `encoding`.
func findEncoding(label string) (encoding.Encoding, string, error) {
	found, name, err := charset.Find(label)
	if err != nil {
		return nil, "", BadOption("encoding", "%w", err)
	}
	return found, name, nil
}
