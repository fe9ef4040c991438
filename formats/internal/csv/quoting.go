package csv

import (
	"errors"
	"slices"
	"strings"

	"github.com/weir/weir/formats/internal/token"
	"github.com/weir/weir/plugin/spi"
)

// quoting is how a cell holds separators, line breaks and nulls, from the options quote, escape and null.
type quoting struct {
	quote  byte // 0 for none
	escape byte // 0 for none
	// stated is true if the user gave `quote`. Quotes are then trusted even where they look like stray ones.
	stated bool
	// nulls are the unquoted cells that stand for null. If there are none, every empty cell does.
	nulls []string
}

// databaseNull is how MySQL and PostgreSQL write null. With backslash escapes, it can mean nothing else.
const databaseNull = `\N`

func parseQuoting(separator byte, quote spi.Mark, escape string, nulls []string) (*quoting, error) {
	q := &quoting{quote: '"', stated: quote != ""}
	var quoteErr, escapeErr error
	if q.stated {
		q.quote, quoteErr = parseMark("quote", string(quote), separator)
	}
	if escape != "" {
		q.escape, escapeErr = parseMark("escape", escape, separator)
	}
	if q.escape == q.quote {
		q.escape = 0 // a doubled quote is always read as one
	}
	for _, null := range nulls {
		if null == `""` {
			null = "" // a job's list cannot have an empty item
		}
		q.nulls = append(q.nulls, null)
	}
	return q, errors.Join(quoteErr, escapeErr)
}

func parseMark(option, value string, separator byte) (byte, error) {
	switch mark := value[0]; {
	case value == "none":
		return 0, nil
	case value == `\\`: // as SQL spells one backslash
		return '\\', nil
	case len(value) > 1 || mark <= ' ' || isAlphanumeric(mark):
		return 0, spi.BadOption(option, "%q cannot be used; give one ASCII punctuation mark, or none", value)
	case mark == separator || separator == 0 && strings.Contains(commonSeparators, value):
		return 0, spi.BadOption(option, "%q may stand between cells; choose another, or another `separator`", value)
	default:
		return mark, nil
	}
}

func isAlphanumeric(b byte) bool { return b-'0' <= 9 || token.IsLetter(b) }

func (q *quoting) isQuote(b byte) bool  { return b == q.quote && b != 0 }
func (q *quoting) isEscape(b byte) bool { return b == q.escape && b != 0 }

// escapesEverywhere reports whether escapes count outside quotes too, as in the dumps of MySQL and PostgreSQL. Spark
// escapes only within quotes, and leaves C:\new as it is.
func (q *quoting) escapesEverywhere(separator byte) bool {
	return q.escape != 0 && (q.quote == 0 || !q.stated && separator == '\t')
}

// isPlain reports whether a row with no double quote in it holds nothing but text and separators.
func (q *quoting) isPlain() bool {
	return (q.quote == '"' || q.quote == 0) && q.escape == 0 && q.nulls == nil
}

// isNull reports whether a cell, spelled as in the input and not quoted, is one of those that stand for null.
func (q *quoting) isNull(cell string) bool {
	return slices.Contains(q.nulls, cell) || q.escape == '\\' && cell == databaseNull
}

// unmarked returns the length of the text before the first quote or escape.
func (q *quoting) unmarked(text string) int {
	end := -1
	switch {
	case q.quote != 0 && q.escape != 0:
		end = strings.IndexAny(text, string([]byte{q.quote, q.escape}))
	case q.quote != 0 || q.escape != 0:
		end = strings.IndexByte(text, max(q.quote, q.escape))
	}
	if end < 0 {
		return len(text)
	}
	return end
}

// A backslash and one of escapeLetters stands for the byte at the same place in escapedBytes.
const escapeLetters, escapedBytes = "0bfnrtvZ", "\x00\b\f\n\r\t\v\x1a"

// appendUnescaped appends what an escape and the byte after it stand for.
func (q *quoting) appendUnescaped(dst []byte, next, separator byte) []byte {
	if q.escapesEverywhere(separator) {
		if letter := strings.IndexByte(escapeLetters, next); letter >= 0 && q.escape == '\\' {
			next = escapedBytes[letter]
		}
	} else if next != q.quote && next != q.escape && next != separator && next != '\n' {
		dst = append(dst, q.escape)
	}
	return append(dst, next)
}
