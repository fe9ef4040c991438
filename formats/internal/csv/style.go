package csv

import (
	"errors"
	"strings"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// cellSpeller appends a value as a cell, for a [encoder] that does not write plain CSV. scratch is its own to use.
type cellSpeller func(dst []byte, value record.Value, scratch *[]byte) ([]byte, error)

// style spells cells by the options quote, escape, null and decimal, so that reading with the same gives them back.
type style struct {
	*quoting
	zone         *time.Location
	separator    byte
	null         string
	decimalComma bool
}

// planStyle returns nil for plain CSV.
func planStyle(o spi.WriteOptions, separator byte, zone *time.Location) (*style, error) {
	if o.Quote == "" && o.Escape == "" && o.Null == "" && o.Decimal != "comma" {
		return nil, nil
	}
	var nulls []string
	if o.Null != "" {
		nulls = []string{o.Null}
	}
	quoting, err := parseQuoting(separator, o.Quote, o.Escape, nulls)
	s := &style{quoting: quoting, zone: zone, separator: separator, decimalComma: o.Decimal == "comma"}
	if nulls != nil {
		s.null = quoting.nulls[0]
	}
	if s.holdsSeparator(s.null) || s.null != "" && s.isQuote(s.null[0]) {
		err = errors.Join(err, spi.BadOption("null", "%q would need quotes; choose another", s.null))
	}
	return s, err
}

// emptyRow returns an empty cell in quotes, unless there are no quotes, or `null` is set and makes that needless.
func (s *style) emptyRow() string {
	if s.quote == 0 || s.nulls != nil {
		return ""
	}
	return string([]byte{s.quote, s.quote})
}

var (
	errUnquotable = errors.New("a value holds the separator or a line break, and `quote` is none; set `escape: \\`")
	errLikeNull   = errors.New("a value is spelled like `null`, and `quote` is none; choose another `null`")
)

func (s *style) appendCell(dst []byte, value record.Value, scratch *[]byte) ([]byte, error) {
	if value.IsNull() {
		return append(dst, s.null...), nil
	}
	*scratch = value.AppendText((*scratch)[:0], s.zone)
	if s.decimalComma && value.Kind() == record.KindNumber {
		useDecimalComma(*scratch)
	}
	text, start := record.View(*scratch), len(dst)
	if s.escapesEverywhere(s.separator) {
		dst = s.appendEscaped(dst, text)
	} else if s.quote == 0 && s.holdsSeparator(text) {
		return dst, errUnquotable
	} else if s.quote != 0 && s.needsQuotes(text) {
		return s.appendQuoted(dst, text), nil
	} else {
		dst = append(dst, text...)
	}
	switch {
	case !s.isNull(record.View(dst[start:])):
		return dst, nil
	case s.quote != 0:
		return s.appendQuoted(dst[:start], text), nil
	default:
		return dst, errLikeNull
	}
}

func useDecimalComma(number []byte) {
	if point := strings.IndexByte(record.View(number), '.'); point >= 0 {
		number[point] = ','
	}
}

// holdsSeparator reports whether a text has the separator of cells or that of rows.
func (s *style) holdsSeparator(text string) bool {
	return strings.IndexByte(text, s.separator) >= 0 || strings.ContainsAny(text, "\r\n")
}

func (s *style) needsQuotes(text string) bool {
	return s.holdsSeparator(text) || strings.IndexByte(text, s.quote) >= 0 || strings.Trim(text, " ") != text
}

func (s *style) appendQuoted(dst []byte, text string) []byte {
	dst = append(dst, s.quote)
	for _, b := range []byte(text) {
		switch {
		case s.escape != 0 && (b == s.quote || b == s.escape):
			dst = append(dst, s.escape)
		case b == s.quote:
			dst = append(dst, s.quote)
		}
		dst = append(dst, b)
	}
	return append(dst, s.quote)
}

// appendEscaped uses only the escapes that both MySQL and PostgreSQL read.
func (s *style) appendEscaped(dst []byte, text string) []byte {
	for i, b := range []byte(text) {
		switch {
		case s.escape == '\\' && (b == '\t' || b == '\n' || b == '\r'):
			dst = append(dst, s.escape, escapeLetters[strings.IndexByte(escapedBytes, b)])
		case b == s.escape || b == s.separator || b == '\n' || b == '\r' || i == 0 && s.isQuote(b):
			dst = append(dst, s.escape, b)
		default:
			dst = append(dst, b)
		}
	}
	return dst
}
