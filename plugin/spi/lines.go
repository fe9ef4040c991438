package spi

import (
	"errors"
	"time"
)

// DefaultLinger is how long input must be still before lines that [framing.Cutter.Lingers] on are taken, unless an option says.
const DefaultLinger = 5 * time.Second

// LineFramer is a framer whose records end only where a line does. In a file or a stream whose lines end with CR, it
// and its decoder are given LF instead.
type LineFramer interface {
	Framer
	// Joins reports whether a record runs on until a line starts the next, as with [ReadOptions.Multiline]. The framer
	// is then shown enough for the longest record and the longest line, and reports a longer record with [ErrTooLong].
	Joins() bool
}

// ErrTooLong is how a [LineFramer] that joins lines refuses the record at the start of its data. It then skips it.
var ErrTooLong = errors.New("the record is too long")

func joinsLines(framer Framer) bool {
	lines, ok := framer.(LineFramer)
	return ok && lines.Joins()
}
