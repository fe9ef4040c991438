// Package swar tests eight bytes at a time, as one word whose lowest byte comes first ("SIMD within a register").
// A test sets the top bit of each byte that passes. Only the first such byte can be relied on.
package swar

import (
	"encoding/binary"
	"math/bits"
)

// LowBits has the lowest bit of each byte set, and HighBits the highest.
const (
	LowBits  = 0x0101010101010101
	HighBits = 0x8080808080808080
)

// WordAt returns the eight bytes from data[i], with zeros for those past the end.
func WordAt(data []byte, i int) uint64 {
	if i+8 <= len(data) {
		return binary.LittleEndian.Uint64(data[i : i+8])
	}
	var word uint64
	for j := len(data) - 1; j >= i; j-- {
		word = word<<8 | uint64(data[j])
	}
	return word
}

// BytesBelow tests for bytes that are less than limit.
func BytesBelow(word uint64, limit byte) uint64 {
	return (word - LowBits*uint64(limit)) &^ word & HighBits
}

// BytesEqual tests for bytes that are b.
func BytesEqual(word uint64, b byte) uint64 { return BytesBelow(word^LowBits*uint64(b), 1) }

// FirstByte returns the index of the first byte that passed, or 8.
func FirstByte(passed uint64) int { return bits.TrailingZeros64(passed) >> 3 }

// LeadingDigits returns how many decimal digits a word starts with.
func LeadingDigits(word uint64) int {
	word ^= LowBits * '0'
	return FirstByte((word + LowBits*(0x80-10) | word) & HighBits)
}

// DigitsValue returns the number that the first n bytes of a word spell.
func DigitsValue(word uint64, n int) int64 {
	word = word << (64 - 8*uint(n)) & (LowBits * 0x0f)
	word = word * (10<<8 + 1) >> 8 & 0x00ff00ff00ff00ff
	word = word * (100<<16 + 1) >> 16 & 0x0000ffff0000ffff
	return int64(word * (10000<<32 + 1) >> 32)
}

// A word of a [Window] may start at any of its first WindowReach bytes.
const (
	WindowReach = 128
	WindowSize  = WindowReach + 8
)

// Window is a piece of input of a fixed size, in which words are read with no further checks of bounds.
type Window [WindowSize]byte

// Word returns the eight bytes from i, which is below WindowReach.
func (w *Window) Word(i uint) uint64 { return binary.LittleEndian.Uint64(w[i%WindowReach:]) }
