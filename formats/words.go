package formats

import (
	"encoding/binary"
	"math/bits"
)

// The scanners look at eight bytes at a time, as one word whose lowest byte comes first. A test on a word sets the
// top bit of each byte that passes. Only the first such byte can be relied on.
const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// wordAt returns the eight bytes from data[i], with zeros for those past the end.
func wordAt(data []byte, i int) uint64 {
	if i+8 <= len(data) {
		return binary.LittleEndian.Uint64(data[i : i+8])
	}
	var word uint64
	for j := len(data) - 1; j >= i; j-- {
		word = word<<8 | uint64(data[j])
	}
	return word
}

func bytesBelow(word uint64, limit byte) uint64 {
	return (word - lowBits*uint64(limit)) &^ word & highBits
}

func bytesEqual(word uint64, b byte) uint64 { return bytesBelow(word^lowBits*uint64(b), 1) }

// firstByte returns the index of the first byte that passed, or 8.
func firstByte(passed uint64) int { return bits.TrailingZeros64(passed) >> 3 }

// leadingDigits returns how many decimal digits a word starts with.
func leadingDigits(word uint64) int {
	word ^= lowBits * '0'
	return firstByte((word + lowBits*(0x80-10) | word) & highBits)
}

// digitsValue returns the number that the first n bytes of a word spell.
func digitsValue(word uint64, n int) int64 {
	word = word << (64 - 8*uint(n)) & (lowBits * 0x0f)
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return int64(word * (10000<<32 + 1) >> 32)
}

const (
	windowReach = 128
	windowSize  = windowReach + 8
)

// window is a piece of input of a fixed size, in which words are read with no further checks of bounds.
type window [windowSize]byte

// word returns the eight bytes from i, which is below windowReach.
func (w *window) word(i uint) uint64 { return binary.LittleEndian.Uint64(w[i%windowReach:]) }
