package spi

import (
	"fmt"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/transform"

	"github.com/weir/weir/record"
)

// recoder turns an encoder's UTF-8 into another encoding. It goes row by row, so that a row can be refused alone.
type recoder struct {
	newInner func() Encoder
	inner    Encoder
	target   *encoding.Encoder
	name     string
	started  bool
	row      record.Block
	text     []byte
}

func (r *recoder) Append(dst []byte, block *record.Block, reject func(row int, reason error)) []byte {
	if block.Len == 0 {
		dst, _ = r.appendText(dst, r.inner.Append(r.text[:0], block, reject))
		return dst
	}
	var row int
	rejectRow := func(_ int, reason error) { reject(row, reason) }
	for row = range block.Len {
		r.row.Take(block, []int32{int32(row)})
		r.text = r.inner.Append(r.text[:0], &r.row, rejectRow)
		var err error
		dst, err = r.appendText(dst, r.text)
		if err != nil {
			reject(row, err)
		}
	}
	return dst
}

func (r *recoder) appendText(dst, text []byte) ([]byte, error) {
	if len(text) == 0 {
		return dst, nil
	}
	out := dst
	if !r.started && strings.HasPrefix(r.name, "utf-16") {
		out, _, _ = transform.Append(r.target, out, []byte("\uFEFF")) // readers know UTF-16 only by its mark
	}
	out, read, err := transform.Append(r.target, out, text)
	if err != nil {
		if !r.started {
			r.inner = r.newInner() // the header went with the row, and must come again
		}
		return dst, fmt.Errorf("%s has no %.1q; choose another `encoding`", r.name, text[read:])
	}
	r.started = true
	return out, nil
}
