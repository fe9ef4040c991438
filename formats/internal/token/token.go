// Package token cuts and classifies the words of a line of text.
package token

import (
	"net/netip"
	"strings"

	"github.com/weir/weir/record"
)

// CutWord returns the text before the first space, and the text after that run of spaces.
func CutWord(text string) (word, rest string) {
	word, rest, _ = strings.Cut(text, " ")
	return word, strings.TrimLeft(rest, " ")
}

// ClosingQuote returns the place of the first quote that no backslash escapes, or -1.
func ClosingQuote(text string) int {
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			return i
		case '\\':
			i++
		}
	}
	return -1
}

// IsAddress reports whether a word is an IP address, with or without a port.
func IsAddress(word string) bool {
	if len(word) < len("::") || !strings.ContainsAny(word, ".:") {
		return false
	}
	if _, err := netip.ParseAddr(word); err == nil {
		return true
	}
	_, err := netip.ParseAddrPort(word)
	return err == nil
}

// AllDigits reports whether text is one or more decimal digits.
func AllDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// IsLetter reports whether b is an ASCII letter.
func IsLetter(b byte) bool { return (b|0x20)-'a' < 26 }

// StartsAsNumber is true for numbers, and also for dates, times and addresses.
func StartsAsNumber(text string) bool {
	text = strings.TrimPrefix(text, "-")
	return text != "" && text[0]-'0' <= 9
}

// Value returns text as a value, or null if it is empty.
func Value(text string) record.Value {
	if text == "" {
		return record.Null()
	}
	return record.Text(text)
}
