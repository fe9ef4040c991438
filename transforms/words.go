package transforms

import (
	"math/bits"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/record"
)

const (
	// windowBytes is how much text one bit mask describes.
	windowBytes = 64

	eachByte = 0x0101010101010101
	topBits  = 0x80 * eachByte
)

// addWords adds the runs of text between white space. A test on each byte would mispredict a branch at every word, so
// it marks a window's spaces in a bit mask, and then walks the places where that changes.
func (p *pieces) addWords(text string, row int) {
	var spill uint64 // the bytes of this window that end a space begun in the last
	afterSpace, wordStart := uint64(1), 0
	for base := 0; base <= len(text); base += windowBytes {
		rest := text[base:]
		spaces, suspect := asciiSpaces(rest)
		spaces, spill = spaces|spill, 0
		if suspect {
			spaces, spill = markWideSpaces(rest, spaces)
		}
		shifted := spaces<<1 | afterSpace
		starts, ends := shifted&^spaces, spaces&^shifted
		count := p.count
		if afterSpace == 0 && ends != 0 {
			p.values[count], p.from[count] = record.Text(text[wordStart:base+bits.TrailingZeros64(ends)]), int32(row)
			ends &= ends - 1
			count++
		}
		for ; ends != 0; starts, ends = starts&(starts-1), ends&(ends-1) {
			p.values[count], p.from[count] = record.Text(rest[bits.TrailingZeros64(starts):bits.TrailingZeros64(ends)]), int32(row)
			count++
		}
		if starts != 0 {
			wordStart = base + bits.TrailingZeros64(starts)
		}
		afterSpace = spaces >> (windowBytes - 1)
		if p.count = count; count >= record.BlockRows {
			p.flush()
		}
	}
}

// asciiSpaces sets a bit for each byte of the first window of text that is ASCII white space or past the end. suspect
// says that the window has a byte from 0xC2 to 0xE3, with which all other white space starts.
func asciiSpaces(text string) (spaces uint64, suspect bool) {
	size := min(len(text), windowBytes)
	if size < 8 {
		var word uint64
		for i := range size {
			word |= uint64(text[i]) << (8 * i)
		}
		return spaceBits(word) | ^uint64(0)<<size, suspectBytes(word) != 0
	}
	var suspects uint64
	for next := 0; next < size; next += 8 {
		at := min(next, size-8) // the last load overlaps the one before
		word := load64(text[at : at+8])
		spaces |= spaceBits(word) << (at & 63)
		suspects |= suspectBytes(word)
	}
	return spaces | ^uint64(0)<<size, suspects != 0
}

// load64 compiles to one load.
func load64(s string) uint64 {
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// bytesWithin sets the top bit of each byte of word whose low seven bits are from least to most.
func bytesWithin(word, least, most uint64) uint64 {
	low := word &^ topBits
	return (low + (0x80-least)*eachByte) &^ (low + (0x7f-most)*eachByte) & topBits
}

// spaceBits returns a bit for each byte of word, set if it is ASCII white space.
func spaceBits(word uint64) uint64 {
	const gatherTopBits = 0x0002040810204081
	return (bytesWithin(word, '\t', '\r') | bytesWithin(word, ' ', ' ')) &^ word * gatherTopBits >> 56
}

func suspectBytes(word uint64) uint64 { return bytesWithin(word, 0xC2&0x7f, 0xE3&0x7f) & word }

// markWideSpaces adds the white space of two or three bytes that starts in the first window of text.
func markWideSpaces(text string, ascii uint64) (spaces, spill uint64) {
	spaces = ascii
	for at := range min(len(text), windowBytes) {
		if b := text[at]; b != 0xC2 && (b < 0xE1 || b > 0xE3) {
			continue
		}
		if r, size := utf8.DecodeRuneInString(text[at:]); unicode.IsSpace(r) {
			run := uint64(1)<<size - 1
			spaces, spill = spaces|run<<at, run>>(windowBytes-at)
		}
	}
	return spaces, spill
}
