package framing

import (
	"bytes"
	"cmp"
	"io"
	"slices"

	"github.com/weir/weir/plugin/spi"
)

const (
	smallestRead = 4 << 10
	refusedBytes = 1 << 10 // how much of a record that is too long is kept
)

// cutterPhase says what the next bytes of a split are. The numbers are stored.
type cutterPhase byte

const (
	atRecord     cutterPhase = iota
	atStart                  // a byte-order mark may come
	inRefused                // the rest of a record that is too long
	afterUnended             // the line end of a record that was taken without it may come
)

// Cutter turns the bytes of one split into chunks of whole records in UTF-8. It is used by one goroutine at a time.
//
// Bytes pass through three stages. They are converted to UTF-8 if they are in another encoding. They are then tidied:
// runs of zero bytes (holes) are removed, and lines that end with CR get an LF instead. Last, the format's [spi.Framer]
// finds where the records end. The first two stages change the number of bytes, and both keep track of the change, so
// that [Cutter.Position] can give an offset in the split itself.
type Cutter struct {
	reading    *spi.Reading
	projection spi.Projection
	framer     spi.Framer
	maxRecord  int
	joins      bool // the framer joins lines
	tidier     tidier
	transcoder *transcoder // nil for UTF-8
	marked     bool        // the split starts with a byte-order mark

	phase    cutterPhase
	pending  []byte // text that has been read and is not yet part of a chunk
	offset   int64  // of pending: in the split, or in the transcoder's text
	lines    int64  // before pending
	readSize int
}

// NewCutter returns a cutter for one split. saved is nil at the start of the split. To resume, pass the offset and the
// state that [Cutter.Position] gave, and give [Cutter.Cut] a reader that stands at that offset.
func NewCutter(r *spi.Reading, projection spi.Projection, offset int64, saved []byte) (*Cutter, error) {
	c := &Cutter{
		reading: r, projection: projection, maxRecord: int(cmp.Or(r.Options.MaxRecord, spi.DefaultMaxRecord)),
		phase: atStart, offset: offset, readSize: smallestRead,
	}
	if len(saved) == 0 {
		c.useFramer(nil)
		return c, nil
	}
	return c.resume(saved)
}

func (c *Cutter) useFramer(saved []byte) {
	c.rewindFramer(saved)
	lines, isLineFramer := c.framer.(spi.LineFramer)
	c.joins = isLineFramer && lines.Joins()
	if !isLineFramer {
		c.tidier.ends = endsAsWritten
	}
}

// Cut reads from r until it has whole records or something to refuse, sets chunk's Data, Dialect, Line and Refused,
// and returns nil. It does not read again once it has something, so it suits a socket as well as a file. When r gives
// an error, [io.EOF] included, and nothing is whole, Cut returns that error. Cut may be called again when r has more.
//
// A chunk with neither data nor refusals says that bytes such as a header were skipped, and the position has moved.
// Cut reads into the spare capacity of chunk.Data, and grows that capacity only while r keeps filling it.
func (c *Cutter) Cut(r io.Reader, chunk *spi.Chunk) error {
	moved, err := c.cutPending(chunk, false)
	if moved || err != nil {
		return err
	}
	for {
		// A short tail moves to the chunk, so that records are read into place. A long tail stays, to save copying it.
		inPlace := len(c.pending) <= c.readSize
		if inPlace {
			c.pending = append(chunk.Data[:0], c.pending...)
		}
		readErr := c.read(r)
		buffer := c.pending
		records, moved, err := c.frame(chunk, false)
		if inPlace {
			c.pending = bytes.Clone(c.pending)
			chunk.Data = buffer
		}
		c.deliver(chunk, records)
		if moved || err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}

// Pending reports whether bytes were read that are not yet part of any chunk.
func (c *Cutter) Pending() bool {
	return len(c.pending) > 0 || c.transcoder != nil && len(c.transcoder.raw) > 0
}

// Unfinished returns how many bytes of an incomplete record the cutter holds. It may be called during [Cutter.Cut], by
// the reader that Cut was given.
func (c *Cutter) Unfinished() int { return len(c.pending) }

// Lingers reports whether the pending bytes are whole lines, which wait only to see what follows them: the next line
// may belong to the same record, or an LF may show that their CRs were text. [Cutter.Finish] takes such lines.
func (c *Cutter) Lingers() bool {
	if len(c.pending) == 0 || c.phase == atStart || c.transcoder != nil && len(c.transcoder.raw) > 0 {
		return false
	}
	last := c.pending[len(c.pending)-1]
	return last == '\n' && c.joins || last == '\r' && c.tidier.ends == endsUnknown
}

// Finish takes the pending bytes as the last record, and fills chunk with that record. It returns [io.EOF] once no
// bytes are left. Cut may still follow, for a file that grows after all.
func (c *Cutter) Finish(chunk *spi.Chunk) error {
	if !c.Pending() {
		return io.EOF
	}
	moved, err := c.cutPending(chunk, true)
	if moved || err != nil {
		return err
	}
	c.Abandon(chunk, "the input ends in the middle of a record")
	return nil
}

// Abandon refuses the pending bytes, which were cut off, into chunk.
func (c *Cutter) Abandon(chunk *spi.Chunk, reason string) {
	if c.transcoder != nil {
		c.pending = c.transcoder.decode(c.pending, true)
	}
	if len(c.pending) > 0 && c.phase != inRefused {
		refused := spi.Refused{Line: c.lines + 1, Bytes: bytes.Clone(c.pending), Reason: reason}
		chunk.Refused = append(chunk.Refused, refused)
	}
	c.advance(len(c.pending))
	c.pending = nil
	c.rewindFramer(c.framer.Save())
}

func (c *Cutter) cutPending(chunk *spi.Chunk, final bool) (moved bool, err error) {
	records, moved, err := c.frame(chunk, final)
	c.deliver(chunk, records)
	return moved, err
}

// deliver makes records the chunk's Data, without a copy if they were read into place.
func (c *Cutter) deliver(chunk *spi.Chunk, records []byte) {
	if len(records) > 0 && len(chunk.Data) > 0 && &records[0] == &chunk.Data[0] {
		chunk.Data = chunk.Data[:len(records)]
	} else {
		chunk.Data = append(chunk.Data[:0], records...)
	}
	if len(c.pending) == 0 {
		c.pending = nil // a quiet connection holds no memory
	}
}

// read adds to pending with one call of r.
func (c *Cutter) read(r io.Reader) error {
	into := &c.pending
	if c.transcoder != nil {
		into = &c.transcoder.raw
	}
	held := len(*into)
	if cap(*into)-held < max(c.readSize/2, smallestRead/2) {
		*into = slices.Grow(*into, max(c.readSize, held))
	}
	room := (*into)[held:min(cap(*into), held+spi.ChunkBytes)]
	n, err := r.Read(room)
	*into = (*into)[:held+n]
	if n == len(room) {
		c.readSize = min(4*c.readSize, spi.ChunkBytes)
	} else if n < c.readSize/4 {
		c.readSize = max(c.readSize/2, smallestRead)
	}
	if c.transcoder != nil {
		c.pending = c.transcoder.decode(c.pending, false)
		if cap(*into) > 4*c.readSize {
			*into = bytes.Clone(*into) // the burst is over
		}
	}
	return err
}
