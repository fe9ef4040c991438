package files

import (
	"errors"
	"io"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/framing"
)

// A log that is truncated under a writer which keeps its offset starts with a hole of zero bytes, as long as all that
// was written before. The cutter passes over it. Offsets and marks count it like any other bytes.

// leapHole goes to the end of the hole that the cutter is in, where the file system knows that without reading it.
func (v *visit) leapHole() error {
	c := v.bytes
	if c.decompress != nil || !v.cutter.InHole() {
		return nil
	}
	size := (min(filesystem.NextData(c.file, c.offset), c.limit) - c.offset) &^ 1 // Half of UTF-16's unit may be zero.
	if size <= 0 {
		return nil
	}
	if c.hole == c.offset {
		c.hole += size
	}
	v.cutter.SkipHole(size)
	if err := c.seek(c.offset + size); err != nil {
		return err
	}
	if c.tail[len(c.tail)-1] != 0 {
		return filesystem.ErrChanged
	}
	return nil
}

// compareHoles returns shorter if the text of f starts where that of s does, and otherwise different. All generations
// that start with a hole have the same first bytes, and only the hole's size tells a shorter copy from an earlier one.
func (c *catalog) compareHoles(f *file, s *split) (likeness, error) {
	bytes, err := c.openContent(f)
	if err != nil {
		return different, err
	}
	defer bytes.close()
	err = bytes.seek(s.hole + 1)
	if err != nil && !errors.Is(err, io.EOF) {
		return different, err
	}
	zeros := len(bytes.tail)
	if err == nil {
		zeros--
	}
	if framing.LeadingZeros(bytes.tail) != zeros {
		return different, nil
	}
	return shorter, nil
}
