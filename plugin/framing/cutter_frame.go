package framing

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// frame takes what it can from pending: bytes to skip or refuse, and then one run of records. moved says that
// the position has changed.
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
	c.pending = c.tidier.tidy(c.pending, final, c.maxRecord)
	c.advance(0) // past a hole that comes first
	chunk.Line = c.lines + 1
	chunk.Dialect = c.framer.Dialect()
	for c.tidier.done > 0 && records == nil {
		if c.phase == inRefused {
			c.discard()
			continue
		}
		if c.phase == afterUnended {
			c.skipLateLineEnd(final)
		}
		if c.phase == afterUnended {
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
			chunk.Line = c.lines + 1
			chunk.Dialect = c.framer.Dialect()
			records = c.pending[:c.extend(size, chunk.Dialect, final)]
			c.advance(len(records))
			if final && len(c.pending) == 0 && records[len(records)-1] != c.lineEnd() {
				c.phase = afterUnended
			}
		}
	}
	return records, moved || c.offset > start, nil
}

// frameFrom shows the framer no more bytes than the longest record may have, so that a longer record is never framed.
func (c *Cutter) frameFrom(at int, final bool) (skip, records int, err error) {
	data := c.pending[at:c.tidier.done]
	most := c.maxRecord + 1
	if c.joins {
		most *= 2
	}
	if len(data) >= most {
		data = data[:most]
		final = false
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
		seen = size + c.maxRecord + 1
		size += more
	}
	return size
}

func (c *Cutter) rewindFramer(saved []byte) { c.framer = c.reading.NewFramer(c.projection, saved) }

// skipLateLineEnd skips the line end, if any, of a record that Finish took without a line end. The phase stays as it is
// while a lone CR may yet become a CRLF.
func (c *Cutter) skipLateLineEnd(final bool) {
	text := record.View(c.pending)
	switch {
	case text == "\r" && !final:
		return
	case strings.HasPrefix(text, "\r\n"):
		c.advance(2)
	case text[0] == '\n':
		c.advance(1)
	}
	c.phase = atRecord
}

func (c *Cutter) refuse(chunk *spi.Chunk, advice string) {
	chunk.Refused = append(chunk.Refused, spi.Refused{
		Line:   c.lines + 1,
		Bytes:  bytes.Clone(c.pending[:min(c.maxRecord, refusedBytes)]),
		Reason: fmt.Sprintf("the record is longer than %s; %s", humanize.IBytes(uint64(c.maxRecord)), advice),
	})
	c.rewindFramer(c.framer.Save())
}

// discard skips more of a record that was refused for its length.
func (c *Cutter) discard() {
	data := c.pending[:min(c.tidier.done, c.maxRecord+1)]
	n := len(data)
	done := false
	if discarder, ok := c.framer.(spi.Discarder); ok {
		n, done = discarder.Discard(data)
	} else if end := bytes.IndexByte(data, c.lineEnd()); end >= 0 {
		n = end + 1
		done = true
	}
	c.advance(n)
	if done {
		c.phase = atRecord
	}
}

// advance moves the position past n bytes of pending.
func (c *Cutter) advance(n int) {
	c.lines += int64(bytes.Count(c.pending[:n], []byte{c.lineEnd()}))
	removed := c.tidier.take(c.pending[:n])
	c.pending = c.pending[n:]
	c.offset += int64(n) + removed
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
