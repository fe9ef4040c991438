package syslog

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"strings"

	"github.com/weir/weir/record"
)

// streamDialect says that a chunk was framed. A text with no dialect is one message, whatever line breaks it holds.
var streamDialect = []byte{'s'}

// octetCount reads the "57 " by which RFC 6587 says how long the message after it is. It returns the size of that
// count and the size with the message, or zeros if the text starts with no count and a priority.
func octetCount(text string) (count, frame int) {
	const mostDigits = 9
	for count < min(len(text), mostDigits) && text[count]-'0' <= 9 {
		frame = 10*frame + int(text[count]-'0')
		count++
	}
	if frame == 0 || !strings.HasPrefix(text[count:], " <") {
		return 0, 0
	}
	return count + 1, count + 1 + frame
}

// framer ends a message where its count says, and one with no count at a CR or an LF. The LF of a CRLF is
// then a blank line, which the decoder skips.
type framer struct {
	searched int // how far the first message is known to have no line end
	// left is what remains of a counted message that is too long, or restOfLine.
	left int
}

// restOfLine is what is left of a refused message that has no count. The number is stored.
const restOfLine = -1

func newFramer(saved []byte) *framer {
	left, _ := binary.Varint(saved)
	return &framer{left: int(left)}
}

func (f *framer) Dialect() []byte { return streamDialect }
func (f *framer) Save() []byte    { return binary.AppendVarint(nil, int64(f.left)) }

func (f *framer) Frame(data []byte, final bool) (skip, records int, err error) {
	from := f.searched
	f.searched = 0
	if final {
		return 0, len(data), nil
	}
	for text := record.View(data); ; from = 0 {
		_, size := octetCount(text[records:])
		if size == 0 {
			if end := strings.IndexAny(text[records+from:], "\r\n"); end >= 0 {
				size = from + end + 1
			}
		}
		if size == 0 || records+size > len(text) {
			break
		}
		records += size
	}
	if records == 0 {
		f.searched = len(data)
	}
	return 0, records, nil
}

func (f *framer) Discard(data []byte) (n int, done bool) {
	if f.left == 0 {
		_, frame := octetCount(record.View(data))
		f.left = cmp.Or(frame, restOfLine)
	}
	if f.left != restOfLine {
		n = min(f.left, len(data))
		f.left -= n
		return n, f.left == 0
	}
	end := bytes.IndexAny(data, "\r\n")
	if end < 0 {
		return len(data), false
	}
	f.left = 0
	return end + 1, true
}
