package spi

import (
	"cmp"
	"errors"
	"strings"

	"github.com/weir/weir/internal/charset"
	"github.com/weir/weir/record"
)

// WriteOptions are embedded by sinks that write bytes.
type WriteOptions struct {
	Format    string   `weir:"format" default:"json" doc:"How rows are written."`
	Encoding  string   `weir:"encoding" doc:"The text encoding, as a WHATWG label such as gbk; UTF-8 by default."`
	Header    *bool    `weir:"header" default:"true" doc:"Whether csv and tsv start with the names of the fields."`
	Columns   []string `weir:"columns" types:"Types" doc:"The fields that become columns of csv, tsv, parquet or avro. For the last two, name: type gives a type."`
	Separator string   `weir:"separator" doc:"What stands between the cells of csv."`
	Decimal   string   `weir:"decimal" oneof:"point,comma" doc:"The decimal mark of numbers in csv, tsv or excel."`
	Quote     Mark     `weir:"quote" doc:"The character around a cell that holds a separator or a line break, or none; a double quote by default."`
	Escape    string   `weir:"escape" doc:"The character, such as a backslash, that makes the next one in a cell plain text."`
	Null      string   `weir:"null" doc:"The cell that stands for null; an empty one by default."`
	// Types has the types that `columns` gives, which need not cover all columns.
	Types Types
	// Codec is how a format of whole files compresses the data inside a file. The sink sets Codec from an option of its
	// own.
	Codec string
}

// HasColumns implements [EncodingSink].
func (o WriteOptions) HasColumns(registry *Registry) bool {
	format, err := cmp.Or(registry, Default).Format(cmp.Or(o.Format, "json"))
	return err == nil && !format.Columnless
}

// Picked implements [EncodingSink].
func (o WriteOptions) Picked() []string { return o.Columns }

// Writing is how a sink's rows become bytes.
type Writing struct {
	Extension string
	// NewEncoder makes the encoder for one file or stream, in the chosen text encoding.
	NewEncoder func() Encoder
}

// FileWriting is how a sink's rows become files.
type FileWriting struct {
	Extension string
	// Whole says that the format is one of whole files, which compresses itself and cannot be read before its end.
	Whole bool
	// NewEncoder makes the encoder for one series of files.
	NewEncoder func() FileEncoder
}

// PlanFiles checks the options of a sink that writes whole files, which can have any format.
func (o WriteOptions) PlanFiles(p *Planner) (*FileWriting, error) {
	format, err := cmp.Or(p.Registry, Default).Format(o.Format)
	if err == nil && format.PlanFileWriting != nil {
		_, _, problems := findEncoding(o.Encoding)
		newEncoder, err := format.PlanFileWriting(p, o)
		if err := errors.Join(problems, checkBinary(o.Format, o.Encoding), err); err != nil {
			return nil, err
		}
		return &FileWriting{Extension: format.Extension, Whole: true, NewEncoder: newEncoder}, nil
	}
	writing, err := o.Plan(p)
	if err != nil {
		return nil, err
	}
	_, canShare := writing.NewEncoder().(LaneEncoder)
	return &FileWriting{Extension: writing.Extension, NewEncoder: func() FileEncoder {
		files := &streamFiles{newEncoder: writing.NewEncoder}
		if canShare {
			return laneFiles{files}
		}
		return files
	}}, nil
}

// streamFiles writes files in a format that takes every row and has no end.
type streamFiles struct {
	newEncoder func() Encoder
	encoder    Encoder
}

// Append is only ever called from row 0, since it takes every row.
func (s *streamFiles) Append(dst []byte, block *record.Block, _ int, reject func(row int, reason error)) ([]byte, int) {
	if s.encoder == nil {
		s.encoder = s.newEncoder()
	}
	return s.encoder.Append(dst, block, reject), block.Len
}

func (s *streamFiles) Held() int { return 0 }

func (s *streamFiles) Spill(dst []byte) []byte { return dst }

func (s *streamFiles) Finish(dst []byte) ([]byte, error) {
	s.encoder = nil
	return dst, nil
}

// laneFiles is [streamFiles] for a format whose encoder is a [LaneEncoder].
type laneFiles struct{ *streamFiles }

func (l laneFiles) Columns() []string {
	if l.encoder == nil {
		return nil
	}
	return l.encoder.(LaneEncoder).Columns()
}

// Plan checks the options of a step that writes a stream, and so refuses a format of whole files.
func (o WriteOptions) Plan(p *Planner) (*Writing, error) {
	o.Format = cmp.Or(o.Format, "json")
	target, name, problems := findEncoding(o.Encoding)
	format, err := cmp.Or(p.Registry, Default).Format(o.Format)
	if err == nil && format.PlanWriting == nil {
		err = BadOption("format", "%s can be read but not written", o.Format)
		if format.PlanFileWriting != nil {
			err = onlyInFiles(o.Format)
		}
	}
	if err != nil {
		return nil, errors.Join(problems, err)
	}
	if len(o.Types) > 0 {
		untyped := BadOption("columns", "%s has no types; they are for parquet and avro", o.Format)
		problems = errors.Join(problems, untyped)
	}
	newEncoder, err := format.PlanWriting(p, o)
	if err := errors.Join(problems, err); err != nil {
		return nil, err
	}
	if name == charset.UTF8 {
		return &Writing{format.Extension, newEncoder}, nil
	}
	if _, err := target.NewEncoder().String(strings.Join(o.Columns, ",")); err != nil {
		return nil, BadOption("columns", "%s cannot spell these names; choose another `encoding`", name)
	}
	return &Writing{format.Extension, func() Encoder {
		return &recoder{newInner: newEncoder, inner: newEncoder(), target: target.NewEncoder(), name: name}
	}}, nil
}
