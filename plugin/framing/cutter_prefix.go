package framing

import (
	"bytes"
	"strings"

	"github.com/weir/weir/internal/charset"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// start passes over a hole and settles the encoding, unless the bytes so far may yet become a byte-order mark.
func (c *Cutter) start(final bool) error {
	isPastHole := c.passHole(final)
	if !isPastHole {
		return nil
	}
	encoding := c.reading.Options.Encoding
	for _, known := range byteOrderMarks {
		if strings.HasPrefix(record.View(c.pending), known.mark) {
			encoding = known.encoding
			c.marked = true
			c.skipRaw(len(known.mark))
			break
		}
		if !final && strings.HasPrefix(known.mark, record.View(c.pending)) {
			return nil
		}
	}
	c.phase = atRecord
	return c.useEncoding(encoding, anchor{source: c.offset})
}

// passHole skips the zero bytes that start a split, and reports whether it has come to their end.
func (c *Cutter) passHole(final bool) bool {
	if c.tidier.keepsHoles || len(c.pending) == 0 || c.pending[0] != 0 {
		return true
	}
	const evidence = len("\x00a\x00")
	zeros := LeadingZeros(c.pending)
	ended := zeros < len(c.pending)
	_, encoding, _ := charset.Find(c.reading.Options.Encoding)
	switch {
	case strings.HasPrefix(encoding, "utf-16"): // An odd zero is half of the first character.
		zeros -= zeros % 2
	case zeros > 1 || c.tidier.last == afterHole:
	case len(c.pending) < evidence && !final:
		return false
	case len(c.pending) >= evidence && c.pending[evidence-1] == 0:
		// This is UTF-16 with no byte-order mark, which the decoder reports.
		return true
	}
	if zeros > 0 {
		c.skipRaw(zeros)
		c.tidier.first = afterHole
		c.tidier.last = afterHole
	}
	return ended || final
}

// skipRaw passes over bytes that come before any text.
func (c *Cutter) skipRaw(n int) {
	c.pending = c.pending[n:]
	c.offset += int64(n)
}

func (c *Cutter) useEncoding(label string, from anchor) (err error) {
	if _, name, _ := charset.Find(label); name == charset.UTF8 {
		return nil
	}
	c.transcoder, err = newTranscoder(label, from)
	if err != nil {
		return spi.Fatal(err)
	}
	c.transcoder.raw = bytes.Clone(c.pending)
	c.offset = 0
	c.pending = c.transcoder.decode(nil, false)
	return nil
}

// InHole reports whether the cutter is skipping a run of zero bytes, and has not seen its end. A caller that knows
// that more zero bytes follow, as in a sparse file, may then seek past them and call [Cutter.SkipHole].
func (c *Cutter) InHole() bool {
	return c.tidier.first == afterHole && len(c.pending) == 0 && c.transcoder == nil
}

// SkipHole moves the position past an even number of zero bytes that were not read.
func (c *Cutter) SkipHole(size int64) { c.offset += size }
