package framing

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/internal/charset"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	smallestRead  = 4 << 10
	refusedBytes  = 1 << 10 // how much of a record that is too long is kept
	cutterVersion = 1
)

// cutterPhase says what the next bytes of a split are. The numbers are stored.
type cutterPhase byte

const (
	atRecord     cutterPhase = iota
	atStart                  // a byte-order mark may come
	inRefused                // the rest of a record that is too long
	afterUnended             // the line end of a record that was taken without it may come
)

// Cutter turns the bytes of one split into chunks of whole records in UTF-8.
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
	pending  []byte
	offset   int64 // of pending: in the split, or in the transcoder's text
	lines    int64 // before pending
	readSize int
	// removed says that the tidier took bytes out of the last chunk's byte range in the split.
	removed bool
}

// NewCutter returns a cutter for one split. saved is nil at the start of the split, and otherwise the state that
// [Cutter.Position] gave, with r standing at the offset that it gave.
func NewCutter(r *spi.Reading, projection spi.Projection, offset int64, saved []byte) (*Cutter, error) {
	c := &Cutter{
		reading: r, projection: projection, maxRecord: int(cmp.Or(r.Options.MaxRecord, spi.DefaultMaxRecord)),
		phase: atStart, offset: offset, readSize: smallestRead,
	}
	if len(saved) == 0 {
		c.useFramer(nil)
		return c, nil
	}
	state := record.NewReader(bytes.Clone(saved))
	version := state.Byte()
	c.phase, c.marked, c.lines = cutterPhase(state.Byte()), state.Byte() != 0, state.Varint()
	encoding, from := state.Text(), anchor{source: offset, text: state.Varint(), shift: state.Text()}
	format, framed := state.Text(), state.Bytes()
	if state.Len() > 0 {
		c.tidier.ends, c.tidier.first = lineEnds(state.Byte()), preceding(state.Byte())
		c.tidier.last = c.tidier.first
	} else if c.lines > 0 {
		c.tidier.ends = endsAsWritten
	}
	if version != cutterVersion || state.Err() != nil {
		return nil, spi.Fatal(errors.New("the saved read position is damaged, or is from a newer version of weir"))
	}
	if len(framed) == 0 || format != r.Options.Format {
		framed = nil
	}
	c.useFramer(framed)
	if c.phase == atStart {
		return c, nil
	}
	// A mark's encoding stays with its split, and so does one that the position counts in. Otherwise an edit counts.
	if !c.marked && from.text == 0 {
		encoding = r.Options.Encoding
	}
	return c, c.useEncoding(encoding, from)
}

func (c *Cutter) useFramer(saved []byte) {
	c.rewindFramer(saved)
	lines, isLineFramer := c.framer.(spi.LineFramer)
	c.joins = isLineFramer && lines.Joins()
	if _, lines := c.framer.(spi.LineFramer); !lines {
		c.tidier.ends = endsAsWritten
	}
}

// Position returns where a new cutter goes on after the last chunk: an offset in the split's own bytes, and a state.
func (c *Cutter) Position() (offset int64, saved []byte) {
	encoding, from := charset.UTF8, anchor{source: c.offset, text: c.offset}
	if c.transcoder != nil {
		encoding, from = c.transcoder.name, c.transcoder.anchors[0]
	}
	var marked byte
	if c.marked {
		marked = 1
	}
	saved = binary.AppendVarint([]byte{cutterVersion, byte(c.phase), marked}, c.lines)
	saved = binary.AppendVarint(record.AppendBytes(saved, encoding), from.text-c.offset)
	saved = record.AppendBytes(record.AppendBytes(saved, from.shift), c.reading.Options.Format)
	saved = record.AppendBytes(saved, c.framer.Save())
	return from.source, append(saved, byte(c.tidier.ends), byte(c.tidier.first))
}

// Locate sets Verbatim and Offset in the chunk that was just cut, unless its bytes were changed on the way.
func (c *Cutter) Locate(chunk *spi.Chunk) {
	chunk.Verbatim = c.transcoder == nil && c.tidier.ends != endsWithCR && !c.removed
	chunk.Offset = c.offset - int64(len(chunk.Data))
}

// Cut reads from r until it has whole records or something to refuse, sets chunk's Data, Dialect, Line and Refused,
// and returns nil. It does not read again once it has something, so it suits a socket as well as a file. When r gives
// an error, [io.EOF] included, and nothing is whole, Cut returns that error; it may be called again when r has more.
//
// A chunk with neither data nor refusals says that bytes such as a header were skipped, and the position has moved.
// Cut reads into the spare capacity of chunk.Data, and adds to that only while r fills it.
func (c *Cutter) Cut(r io.Reader, chunk *spi.Chunk) error {
	if moved, err := c.cutPending(chunk, false); moved || err != nil {
		return err
	}
	for {
		// A short tail moves to the chunk, so that records are read into place. A long one is not copied to and fro.
		inPlace := len(c.pending) <= c.readSize
		if inPlace {
			c.pending = append(chunk.Data[:0], c.pending...)
		}
		readErr := c.read(r)
		buffer := c.pending
		records, moved, err := c.frame(chunk, false)
		if inPlace {
			c.pending, chunk.Data = bytes.Clone(c.pending), buffer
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

// Unfinished returns the size of the record that has begun to come. The reader that [Cutter.Cut] was given may call it.
func (c *Cutter) Unfinished() int { return len(c.pending) }

// Finish takes the pending bytes as the last record, and fills chunk with it. It returns [io.EOF] once none are left.
// Cut may still follow, for a file that grows after all.
func (c *Cutter) Finish(chunk *spi.Chunk) error {
	if !c.Pending() {
		return io.EOF
	}
	if moved, err := c.cutPending(chunk, true); moved || err != nil {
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
		chunk.Refused = append(chunk.Refused, spi.Refused{Line: c.lines + 1, Bytes: bytes.Clone(c.pending), Reason: reason})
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

// frame takes what it can from pending: bytes to skip or refuse, and then one run of records.
func (c *Cutter) frame(chunk *spi.Chunk, final bool) (records []byte, moved bool, err error) {
	if c.phase == atStart {
		held := len(c.pending)
		err := c.start(final)
		if err != nil || c.phase == atStart {
			return nil, len(c.pending) < held, err
		}
		moved = c.marked
	}
	if final && c.transcoder != nil {
		c.pending = c.transcoder.decode(c.pending, true)
	}
	start := c.offset
	c.pending, c.removed = c.tidier.tidy(c.pending, final, c.maxRecord), false
	c.advance(0) // past a hole that comes first
	chunk.Line, chunk.Dialect = c.lines+1, c.framer.Dialect()
	for c.tidier.done > 0 && records == nil {
		if c.phase == inRefused {
			c.discard()
			continue
		}
		if c.phase == afterUnended && !c.skipLateLineEnd(final) {
			break
		}
		skip, size, err := c.frameFrom(0, final)
		if errors.Is(err, spi.ErrTooLong) {
			c.refuse(chunk, "raise `max_record` to read it, or check that `multiline` matches each first line")
			continue
		}
		if err != nil {
			if c.offset > start {
				break // the error comes again once this chunk is handed over
			}
			return nil, false, spi.Fatal(err)
		}
		if skip+size == 0 {
			if c.tidier.done <= c.maxRecord || c.joins {
				break
			}
			c.refuse(chunk, "raise `max_record` to read it")
			c.phase = inRefused
			continue
		}
		c.advance(skip)
		if size > 0 {
			chunk.Line, chunk.Dialect = c.lines+1, c.framer.Dialect()
			records = c.pending[:c.extend(size, chunk.Dialect, final)]
			c.advance(len(records))
			if final && len(c.pending) == 0 && records[len(records)-1] != c.lineEnd() {
				c.phase = afterUnended
			}
		}
	}
	return records, moved || c.offset > start, nil
}

// frameFrom shows the framer no more than one record may take, so that it never passes a longer one.
func (c *Cutter) frameFrom(at int, final bool) (skip, records int, err error) {
	data, most := c.pending[at:c.tidier.done], c.maxRecord+1
	if c.joins {
		most *= 2
	}
	if len(data) >= most {
		data, final = data[:most], false
	}
	if len(data) == 0 {
		return 0, 0, nil
	}
	return c.framer.Frame(data, final)
}

// extend adds the records that follow the first size bytes, so that a small max_record does not make small chunks.
func (c *Cutter) extend(size int, dialect []byte, final bool) int {
	for seen := c.maxRecord + 1; seen < c.tidier.done && size < spi.ChunkBytes; {
		before := c.framer.Save()
		skip, more, err := c.frameFrom(size, final)
		if err != nil || skip > 0 || more == 0 || !bytes.Equal(dialect, c.framer.Dialect()) {
			c.rewindFramer(before)
			break
		}
		seen, size = size+c.maxRecord+1, size+more
	}
	return size
}

func (c *Cutter) rewindFramer(saved []byte) { c.framer = c.reading.NewFramer(c.projection, saved) }

// skipLateLineEnd reports false while it cannot tell whether one has come.
func (c *Cutter) skipLateLineEnd(final bool) bool {
	text := record.View(c.pending)
	switch {
	case text == "\r" && !final:
		return false
	case strings.HasPrefix(text, "\r\n"):
		c.advance(2)
	case text[0] == '\n':
		c.advance(1)
	}
	c.phase = atRecord
	return true
}

func (c *Cutter) refuse(chunk *spi.Chunk, advice string) {
	chunk.Refused = append(chunk.Refused, spi.Refused{
		Line:   c.lines + 1,
		Bytes:  bytes.Clone(c.pending[:min(c.maxRecord, refusedBytes)]),
		Reason: fmt.Sprintf("the record is longer than %s; %s", humanize.IBytes(uint64(c.maxRecord)), advice),
	})
	c.rewindFramer(c.framer.Save())
}

func (c *Cutter) discard() {
	data := c.pending[:min(c.tidier.done, c.maxRecord+1)]
	n, done := len(data), false
	if discarder, ok := c.framer.(spi.Discarder); ok {
		n, done = discarder.Discard(data)
	} else if end := bytes.IndexByte(data, c.lineEnd()); end >= 0 {
		n, done = end+1, true
	}
	c.advance(n)
	if done {
		c.phase = atRecord
	}
}

func (c *Cutter) advance(n int) {
	c.lines += int64(bytes.Count(c.pending[:n], []byte{c.lineEnd()}))
	removed := c.tidier.take(c.pending[:n])
	c.pending, c.offset = c.pending[n:], c.offset+int64(n)+removed
	c.removed = c.removed || removed > 0
	if c.transcoder != nil {
		c.transcoder.release(c.offset)
	}
}

func (c *Cutter) lineEnd() byte {
	if ender, ok := c.framer.(spi.LineEnder); ok {
		return ender.LineEnd()
	}
	return '\n'
}

// Lingers reports whether the pending bytes are whole lines, which wait only to see what follows them: the next line
// may belong to the same record, or an LF may show that their CRs were text. [Cutter.Finish] takes them.
func (c *Cutter) Lingers() bool {
	if len(c.pending) == 0 || c.phase == atStart || c.transcoder != nil && len(c.transcoder.raw) > 0 {
		return false
	}
	last := c.pending[len(c.pending)-1]
	return last == '\n' && c.joins || last == '\r' && c.tidier.ends == endsUnknown
}
