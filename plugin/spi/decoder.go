package spi

import (
	"errors"
	"io"

	"github.com/weir/weir/record"
)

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

// RawDecoder is a decoder that can say which bytes hold a record. The engine then need not call [Decoder.Record] for a
// record that is only kept in case it fails later.
type RawDecoder interface {
	Liner
	// Raw returns bytes in which a new decoder, given the same dialect, finds a row of the last block as its first
	// record.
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
	// RefuseCrowdedLines makes the decoder reject such a line whole from now on, after StartLines, with
	// [ErrCrowdedLine].
	RefuseCrowdedLines()
}

// ErrCrowdedLine is the reason that a [CrowdedLines] decoder gives for a line with several records.
var ErrCrowdedLine = errors.New("the line holds more than one record")

// OpenFile makes the decoder of a whole file, which goes on from a saved state that is nil at the start. An error
// other than framing.ErrCutShort means that nothing more of the file can be read.
type OpenFile func(file *io.SectionReader, projection Projection, saved []byte) (FileDecoder, error)

// FileDecoder reads the rows of one whole file, in memory that does not grow with their number.
type FileDecoder interface {
	// Next returns the next rows, which are valid until the next call, or [io.EOF]. After a *framing.SkippedRows error,
	// the next call goes on after the skipped rows. Any other error ends the file, as an error from [OpenFile] does.
	Next() (*record.Block, error)
	// Save returns the state from which a new decoder goes on after the rows that were given or skipped.
	Save() []byte
}

// TypedDecoder is a [FileDecoder] whose file says what type each field has.
type TypedDecoder interface {
	// Types spells the fields' types as `columns` does.
	Types() map[string]string
}
