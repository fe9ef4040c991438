package framing

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/weir/weir/internal/charset"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// cutterVersion is the first byte of a saved state.
const cutterVersion = 1

// Position returns where a new cutter goes on after the last chunk: an offset in the split's own bytes, and a state.
func (c *Cutter) Position() (offset int64, saved []byte) {
	encoding := charset.UTF8
	from := anchor{source: c.offset, text: c.offset}
	if c.transcoder != nil {
		encoding = c.transcoder.name
		from = c.transcoder.anchors[0]
	}
	var marked byte
	if c.marked {
		marked = 1
	}
	saved = binary.AppendVarint([]byte{cutterVersion, byte(c.phase), marked}, c.lines)
	saved = record.AppendBytes(saved, encoding)
	saved = binary.AppendVarint(saved, from.text-c.offset)
	saved = record.AppendBytes(saved, from.shift)
	saved = record.AppendBytes(saved, c.reading.Options.Format)
	saved = record.AppendBytes(saved, c.framer.Save())
	return from.source, append(saved, byte(c.tidier.ends), byte(c.tidier.first))
}

// resume restores the state that [Cutter.Position] saved, and returns the cutter.
func (c *Cutter) resume(saved []byte) (*Cutter, error) {
	state := record.NewReader(bytes.Clone(saved))
	version := state.Byte()
	c.phase = cutterPhase(state.Byte())
	c.marked = state.Byte() != 0
	c.lines = state.Varint()
	encoding := state.Text()
	from := anchor{source: c.offset}
	from.text = state.Varint()
	from.shift = state.Text()
	format := state.Text()
	framed := state.Bytes()
	if state.Len() > 0 {
		c.tidier.ends = lineEnds(state.Byte())
		c.tidier.first = preceding(state.Byte())
		c.tidier.last = c.tidier.first
	} else if c.lines > 0 {
		c.tidier.ends = endsAsWritten
	}
	if version != cutterVersion || state.Err() != nil {
		return nil, spi.Fatal(errors.New("the saved read position is damaged, or is from a newer version of weir"))
	}
	if len(framed) == 0 || format != c.reading.Options.Format {
		framed = nil
	}
	c.useFramer(framed)
	if c.phase == atStart {
		return c, nil
	}
	// The saved encoding is kept if a byte-order mark chose it, or if the position lies some way into text that was
	// decoded with it. Otherwise the option decides, so that an edit of the option takes effect.
	if !c.marked && from.text == 0 {
		encoding = c.reading.Options.Encoding
	}
	return c, c.useEncoding(encoding, from)
}
