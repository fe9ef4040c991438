package spi

import "errors"

// Framer finds where records end in one split. It is shown at most one byte more than [ReadOptions.MaxRecord]; if it
// finds no record in that many bytes, the record is refused up to the end of its line.
type Framer interface {
	// Frame looks at the unread bytes, of which there may be more later unless final is set. It returns how many to
	// skip, such as a header, and how many bytes after the skipped bytes are whole records of one dialect. If both are
	// 0, it is called again with the same bytes and more. An error means that the split cannot be read in this format.
	Frame(data []byte, final bool) (skip, records int, err error)
	// Dialect returns what a decoder needs for the records just framed. The bytes are never changed.
	Dialect() []byte
	// Save returns the state from which a new framer goes on after the records just framed.
	Save() []byte
}

// Discarder is a framer that knows better than a line end where a refused record stops.
type Discarder interface {
	// Discard is given the record's bytes from its start, piece by piece, and returns how many belong to the record.
	// Unless done is true, that is all the bytes. The framer's Save must include how far Discard has come.
	Discard(data []byte) (n int, done bool)
}

// LineEnder is a framer whose lines may end with another byte than LF.
type LineEnder interface {
	// LineEnd returns the byte that ends a line.
	LineEnd() byte
}

// LineFramer is a framer whose records end only where a line does. In a file or a stream whose lines end with CR, the
// framer and its decoder are given LF instead.
type LineFramer interface {
	Framer
	// Joins reports whether a record runs on until a line starts the next record, as with [ReadOptions.Multiline]. The
	// framer is then shown enough for the longest record and the longest line, and reports a longer record with
	// [ErrTooLong].
	Joins() bool
}

// ErrTooLong is how a [LineFramer] that joins lines refuses the record at the start of its data. The framer then skips
// that record.
var ErrTooLong = errors.New("the record is too long")

func joinsLines(framer Framer) bool {
	lines, ok := framer.(LineFramer)
	return ok && lines.Joins()
}
