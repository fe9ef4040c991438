package scan

import (
	"bytes"

	"github.com/weir/weir/plugin/spi"
)

// lineFramer ends a record at each LF.
type lineFramer struct{ searched int }

// NewLineFramer returns a framer that ends a record at each LF.
func NewLineFramer(spi.Projection, []byte) spi.Framer { return new(lineFramer) }

func (f *lineFramer) Frame(data []byte, final bool) (skip, records int, err error) {
	from := f.searched
	f.searched = 0
	if final {
		return 0, len(data), nil
	}
	if end := bytes.LastIndexByte(data[from:], '\n'); end >= 0 {
		return 0, from + end + 1, nil
	}
	f.searched = len(data)
	return 0, 0, nil
}

func (*lineFramer) Joins() bool     { return false }
func (*lineFramer) Dialect() []byte { return nil }
func (*lineFramer) Save() []byte    { return nil }
