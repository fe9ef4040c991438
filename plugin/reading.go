package plugin

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
)

const (
	defaultMaxRecord Size = 16 << 20
	largestMaxRecord Size = 1 << 30

	utf8Name = "utf-8"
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
	// Messages says that chunks are filled by a [Packer]. Two of those join into one by their Data and their Dialect.
	Messages bool
	// Linger is how long a stream must be still before the lines that its cutter lingers on are taken.
	Linger time.Duration
	// Types, if set, gathers the types that the input gives its fields.
	Types *InputTypes
	// content is how the messages themselves are read.
	content *Reading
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
	return BadOption("format", "%s is a format of whole files, which only `files` can carry; here, use one such as json", format)
}

// checkBinary refuses an encoding for a format that fixes its own.
func checkBinary(format, label string) error {
	if _, name, err := findEncoding(label); err == nil && name != utf8Name {
		return BadOption("encoding", "text in %s is always UTF-8; leave this out", format)
	}
	return nil
}

// PlanFiles checks the options of a receiver that has whole files. If the reading has OpenFile, the receiver cuts them
// with [Reading.NewFileCutter], and otherwise with [Reading.NewCutter].
func (o ReadOptions) PlanFiles(p *Planner) (*Reading, error) {
	o.Format, o.MaxRecord = cmp.Or(o.Format, "lines"), cmp.Or(o.MaxRecord, defaultMaxRecord)
	_, _, problems := findEncoding(o.Encoding)
	if o.MaxRecord > largestMaxRecord {
		problems = errors.Join(problems, BadOption("max_record", "%d bytes is too much; the most is 1GiB", o.MaxRecord))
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
	return &Reading{Decoding: decoding, Options: o, Linger: DefaultLinger}, nil
}

// checkMultiline refuses the option for a format whose framer, if it has one, takes no notice of it.
func (o ReadOptions) checkMultiline(newFramer func(Projection, []byte) Framer) error {
	if o.Multiline == "" || newFramer != nil && joinsLines(newFramer(Projection{}, nil)) {
		return nil
	}
	return BadOption("multiline", "it is for lines and syslog, not %s; read lines, and then use `parse`", o.Format)
}

// findEncoding returns the encoding that a WHATWG label stands for, and its own name.
func findEncoding(label string) (encoding.Encoding, string, error) {
	found, err := htmlindex.Get(cmp.Or(label, utf8Name))
	if err != nil || found == encoding.Replacement {
		return nil, "", BadOption("encoding", "there is no encoding %q%s", label, Suggest(label, []string{
			utf8Name, "utf-16le", "utf-16be", "gbk", "gb18030", "big5", "shift_jis", "euc-kr", "latin1", "windows-1251",
		}))
	}
	name, err := htmlindex.Name(found)
	return found, name, err
}
