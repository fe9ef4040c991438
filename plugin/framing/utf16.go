package framing

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"
)

// notText is not UTF-8, so its record is a dead letter. It is as long as U+FFFD, which saved positions have counted.
const notText = "\xff\xff\xff"

var utf16Orders = map[string]binary.ByteOrder{"utf-16le": binary.LittleEndian, "utf-16be": binary.BigEndian}

// utf16Decoder gives [notText] for half a character. The decoder of x/text gives U+FFFD, which valid input
// may hold too.
type utf16Decoder struct {
	transform.NopResetter
	order binary.ByteOrder
}

func (d utf16Decoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for read < len(src) {
		char, size := d.next(src[read:])
		switch {
		case size == 0 && !atEOF:
			return written, read, transform.ErrShortSrc
		case len(dst)-written < utf8.UTFMax:
			return written, read, transform.ErrShortDst
		case size == 0:
			written += copy(dst[written:], notText)
			size = len(src) - read
		case utf16.IsSurrogate(char):
			written += copy(dst[written:], notText)
		default:
			written += utf8.EncodeRune(dst[written:], char)
		}
		read += size
	}
	return written, read, nil
}

// next returns the first character, or a surrogate that has no partner. Its size is 0 if more input is needed.
func (d utf16Decoder) next(src []byte) (char rune, size int) {
	if len(src) < 2 {
		return 0, 0
	}
	char = rune(d.order.Uint16(src))
	if !utf16.IsSurrogate(char) {
		return char, 2
	}
	if len(src) < 4 {
		return 0, 0
	}
	if pair := utf16.DecodeRune(char, rune(d.order.Uint16(src[2:]))); pair != utf8.RuneError {
		return pair, 4
	}
	return char, 2
}
