package spi

import (
	"errors"
	"io"

	"github.com/weir/weir/record"
)

// Format turns bytes into records, records into bytes, or both. It sees only UTF-8, unless it is a format
// of whole files, which has PlanFileReading and PlanFileWriting in place of the other two.
type Format struct {
	Name string
	// Extension ends the names of files that are written in it, without the dot.
	Extension string
	// Columnless says that each row is written by itself, and that any can be marked as removed.
	Columnless bool
	// PlanReading checks the options. It is nil for a format that cannot be read.
	PlanReading func(p *Planner, options ReadOptions) (Decoding, error)
	// PlanWriting checks the options against p.Input. It is nil for a format that cannot be written.
	PlanWriting func(p *Planner, options WriteOptions) (newEncoder func() Encoder, err error)

	// PlanFileReading is PlanReading for a format that only whole files can have.
	PlanFileReading func(p *Planner, options ReadOptions) (OpenFile, error)
	// PlanFileWriting is PlanWriting for a format that only whole files can have.
	PlanFileWriting func(p *Planner, options WriteOptions) (newEncoder func() FileEncoder, err error)
}

// OpenFile makes the decoder of a whole file, which goes on from a saved state that is nil at the start. An error
// other than [framing.ErrCutShort] means that nothing more of the file can be read.
type OpenFile func(file *io.SectionReader, projection Projection, saved []byte) (FileDecoder, error)

// FileDecoder reads the rows of one whole file, in memory that does not grow with their number.
type FileDecoder interface {
	// Next returns the next rows, which are valid until the next call, or [io.EOF]. After a [*SkippedRows] it goes on
	// behind them. Any other error ends the file, as one from [OpenFile] does.
	Next() (*record.Block, error)
	// Save returns the state from which a new decoder goes on after the rows that were given or skipped.
	Save() []byte
}

// FileEncoder turns blocks into files that have an end, one after another.
type FileEncoder interface {
	// Append is like [Encoder.Append] for the rows of a block from one on, and returns the first that it did not take.
	// If that is below block.Len, the row does not fit the file's schema: the caller finishes the file and appends the
	// rest to another. A file that has no rows yet takes or rejects at least one.
	Append(dst []byte, block *record.Block, from int, reject func(row int, reason error)) (out []byte, next int)
	// Held returns about how many bytes it holds of rows that it took and has yet to append. It bounds them itself.
	Held() int
	// Spill appends those, for a caller with so many files that together they hold too much.
	Spill(dst []byte) []byte
	// Finish appends those and whatever ends the file; nothing at all if the file has no rows. The encoder then begins
	// another file, whose schema still fits the earlier rows if one can, so that mixed rows make few files.
	Finish(dst []byte) ([]byte, error)
}

// Projection names the fields that a job looks at.
type Projection struct {
	// All asks for every field of each record, in its own order.
	All bool
	// Fields are the top-level fields that the job names. Unless All is set, a decoder may leave out any other, and
	// may give a column of missing values for one that a record lacks.
	Fields []string
	// Text names those of Fields that the job uses only as text, such as one that it splits. A decoder that respells
	// numbers leaves these as they are written.
	Text []string
}

// Decoding is a format with its options for reading.
type Decoding struct {
	// Fields lists the fields of every record, or is nil where the input decides.
	Fields []string
	// Headed says that a header in the input fixes the fields, so that one which it lacks will not turn up later.
	Headed bool
	// Typed says that the input tells numbers from text, as JSON does and CSV does not.
	Typed bool
	// Framed, if set, reports whether a text of one line needs a framer even so, as one that holds many records does.
	Framed func(line []byte) bool
	// Warning, if set, returns what the framers have noticed since it was last called, or "". Any goroutine may call it.
	Warning func() string
	// NewFramer makes a framer that goes on from a saved state, which is nil at the start of a split.
	NewFramer func(projection Projection, saved []byte) Framer
	// OpenFile is set, in place of NewFramer, for a format of whole files. See [framing.NewFileCutter].
	OpenFile OpenFile
	// NewDecoder makes a decoder. Each mapper has its own.
	NewDecoder func(projection Projection) Decoder
}

// Framer finds where records end in one split. It is shown at most one byte more than [ReadOptions.MaxRecord]; if it
// finds nothing in so many, the record is refused up to the end of its line.
type Framer interface {
	// Frame looks at the unread bytes, of which there may be more later unless final is set. It returns how many to
	// skip, such as a header, and how many after those are whole records of one dialect. If both are 0, it is called
	// again with the same bytes and more. An error means that the split cannot be read in this format.
	Frame(data []byte, final bool) (skip, records int, err error)
	// Dialect returns what a decoder needs for the records just framed. The bytes are never changed.
	Dialect() []byte
	// Save returns the state from which a new framer goes on after them.
	Save() []byte
}

// Discarder is a framer that knows better than a line end where a refused record stops.
type Discarder interface {
	// Discard is given the record's bytes from its start, piece by piece, and returns how many belong to it: all of
	// them unless it is done. Save covers how far it has come.
	Discard(data []byte) (n int, done bool)
}

// LineEnder is a framer whose lines may end with another byte than LF.
type LineEnder interface {
	LineEnd() byte
}

// Decoder turns a chunk's bytes into blocks. It is used by one goroutine at a time.
type Decoder interface {
	// Start begins on whole records, which blocks may then refer to. It leaves data unchanged.
	Start(data, dialect []byte)
	// Next returns the next records, or nil at the end. The block is valid until the next call. For each record that
	// it cannot read, it calls reject with the number of lines before it in data, and its bytes.
	Next(reject func(line int, raw []byte, reason error)) *record.Block
	// Record returns a row of the last block as an object with all its fields, and the number of lines before it in
	// data. Asking for every row in order costs no more than decoding them all.
	Record(row int) (whole record.Value, line int)
}

// RawDecoder is a decoder that can say which bytes hold a record. That spares it [Decoder.Record] for a record that is
// only kept in case it fails later.
type RawDecoder interface {
	Liner
	// Raw returns bytes in which a new decoder, given the same dialect, finds a row of the last block as its first.
	Raw(row int) []byte
}

// Liner is a decoder that finds a row's line more cheaply than [Decoder.Record] does.
type Liner interface {
	// Line returns the number of lines in data before a row of the last block.
	Line(row int) int
}

// LineDecoder is a decoder that can read many separate texts in one go.
type LineDecoder interface {
	// StartLines is like Start, for lines that end with LF and were not framed. No record goes past its line.
	StartLines(data []byte)
	Liner
}

// CrowdedLines is a [LineDecoder] for a format in which one line may hold several records.
type CrowdedLines interface {
	// RefuseCrowdedLines makes the decoder reject such a line whole from now on, after StartLines, with [ErrCrowdedLine].
	RefuseCrowdedLines()
}

// ErrCrowdedLine is the reason of a decoder that was told to refuse lines with several records.
var ErrCrowdedLine = errors.New("the line holds more than one record")

// Encoder turns blocks into the bytes of one file or stream.
type Encoder interface {
	// Append appends a block, after whatever starts the file if this is the first. It calls reject for each row that
	// the format cannot hold.
	Append(dst []byte, block *record.Block, reject func(row int, reason error)) []byte
}
