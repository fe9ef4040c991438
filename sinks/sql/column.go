package sql

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
)

// kind is what a column holds.
type kind uint8

const (
	// otherKind is given a value's text, for the server to judge.
	otherKind kind = iota
	textKind
	// hexKind is bytes that are sent as \x and their hex.
	hexKind
	integerKind
	decimalKind
	float32Kind
	float64Kind
	boolKind
	// clockKind is a date and time in no zone, and instantKind is one with an offset.
	clockKind
	instantKind
	dateKind
	timeOfDayKind
	jsonKind
)

// unlimited is the places of a column that keeps every digit.
const unlimited = 1 << 30

// column is what the server says of one. Servers round, cut and pad some values without an error, even in strict mode,
// so each value is checked against this first. That also spares a search for the row that a statement failed on.
type column struct {
	name, quoted string
	// declared is the type as the user knows it, and holder is one that statements can use for its values.
	declared, holder string
	kind             kind
	nullable         bool
	// filled says that the server gives it a value if we do not; counter that this uses up a number; and computed that
	// it takes no value from us.
	filled, counter, computed bool
	// comment tells which sink has made it, if any.
	comment string

	// characters and bytes limit text, unless they are 0. With fixed, shorter bytes are padded.
	characters, bytes int
	fixed             bool
	// trims says that spaces at the end are lost, and pads that they are ignored in comparisons.
	trims, pads bool
	// noNUL says that it cannot hold the character U+0000.
	noNUL bool
	// choices, if set, has all the text that it can hold.
	choices []string
	// loose is the collation, if that takes different text to be equal. mend is then the clause of an ALTER TABLE.
	loose, mend string
	// places is how many digits it keeps after the point.
	places      int
	least, most int64
	// zone is that in which a clockKind is spelled, if not the job's.
	zone *time.Location
	// estimates says that its field is inexact by nature, as an average is, so that a double may round it.
	estimates bool
	// floatJSON says that numbers within JSON are kept as int64 or float64.
	floatJSON bool
}

// speller turns values into the text of cells.
type speller struct {
	zone    *time.Location
	times   *timetext.Parser
	scratch []byte
}

func newSpeller(zone *time.Location) *speller {
	times, _ := timetext.NewParser("", zone) // only a layout can be wrong
	return &speller{zone: zone, times: times}
}

// role is what a value is to its row.
type role uint8

const (
	plainValue role = iota
	// keyCopy is of a key whose rows another column tells apart.
	keyCopy
	// matchedKey finds the row, so no two keys may become the same in it.
	matchedKey
	// uniqueKey does so by the column's own comparison.
	uniqueKey
)

// append appends the cell for a value that is not null, or says why the column cannot hold exactly that.
func (s *speller) append(dst []byte, c *column, v record.Value, r role) ([]byte, error) {
	start := len(dst)
	var err error
	switch c.kind {
	case integerKind, decimalKind, float32Kind, float64Kind:
		dst, err = s.appendNumber(dst, c, v, r)
	case clockKind, instantKind, dateKind:
		dst, err = s.appendTime(dst, c, v, r)
	case jsonKind:
		dst, err = s.appendJSON(dst, c, v)
	case hexKind:
		s.scratch = s.appendText(s.scratch[:0], v, r)
		dst = hex.AppendEncode(append(dst, `\x`...), s.scratch)
	default:
		dst = s.appendText(dst, v, r)
		err = c.checkText(dst[start:], r)
	}
	if err != nil {
		return dst[:start], fmt.Errorf("column %s (%s) cannot hold %s: %w", c.name, c.declared, v, err)
	}
	return dst, nil
}

func (s *speller) appendText(dst []byte, v record.Value, r role) []byte {
	if r == plainValue {
		return v.AppendText(dst, s.zone)
	}
	return v.AppendKeyText(dst, s.zone)
}

var (
	errTooLong    = errors.New("it is too long")
	errOutOfRange = errors.New("it is out of range")
	errNotNumber  = errors.New("it is not a number")
	errRounded    = errors.New("it would be rounded; round it in the job, or give the column more digits")
	errFineTime   = errors.New("it would lose a part of its time; cut that off with format_time, or give the column more digits")
)

func (c *column) checkText(text []byte, r role) error {
	switch {
	case c.bytes > 0 && len(text) > c.bytes, c.characters > 0 && len(text) > c.characters && utf8.RuneCount(text) > c.characters:
		return errTooLong
	case c.fixed && len(text) < c.bytes:
		return errors.New("it would be padded")
	case c.noNUL && bytes.IndexByte(text, 0) >= 0:
		return errors.New("it has the character U+0000")
	case c.choices != nil && !slices.Contains(c.choices, record.View(text)):
		return errors.New("it is not one of the column's values")
	case c.trims && bytes.HasSuffix(text, []byte(" ")):
		return errors.New("it would lose the space at its end")
	case c.pads && r == uniqueKey && bytes.HasSuffix(text, []byte(" ")):
		return errors.New("the table's key would take it for the same text without the space at its end")
	case c.kind == timeOfDayKind && placesOf(text) > c.places:
		return errFineTime
	}
	return nil
}

// placesOf counts the digits after the point, but for zeros at their end.
func placesOf(text []byte) int {
	_, fraction, _ := bytes.Cut(text, []byte("."))
	digits := len(fraction) - len(bytes.TrimLeft(fraction, "0123456789"))
	return len(bytes.TrimRight(fraction[:digits], "0"))
}

func (s *speller) appendNumber(dst []byte, c *column, v record.Value, r role) ([]byte, error) {
	number, ok := v.Number()
	if truth, isBool := v.AsBool(); isBool {
		if number, ok = record.Int(0), true; truth {
			number = record.Int(1)
		}
	}
	if !ok {
		return dst, errNotNumber
	}
	if r >= matchedKey && v.Kind() == record.KindText && !record.SameKey(v, number, s.zone) {
		return dst, errors.New("as a number it would be another key")
	}
	start := len(dst)
	n, whole := number.AsInt()
	switch {
	case whole && c.kind == integerKind && (n < c.least || n > c.most):
		return dst, errOutOfRange
	case whole:
		dst = strconv.AppendInt(dst, n, 10)
	default:
		// With an exponent, MySQL would take it for a float.
		if dst = number.AppendText(dst, nil); c.kind == integerKind || bytes.ContainsAny(dst[start:], "eE") {
			exact, ok := number.Decimal()
			if !ok || exact.Exponent > record.MaxDigits || exact.Exponent < -record.MaxDigits {
				return dst, errOutOfRange
			}
			dst = exact.Append(dst[:start], 'f')
		}
	}
	text := dst[start:]
	switch {
	case c.places < 0 && n != 0 && len(text)-len(bytes.TrimRight(text, "0")) < -c.places, !whole && placesOf(text) > c.places,
		c.kind == float32Kind && !s.survives(number, 32), c.kind == float64Kind && !c.estimates && !number.MayRound() && !s.survives(number, 64):
		return dst, errRounded
	}
	return dst, nil
}

// survives reports whether a number reads back the same from a float of this size.
func (s *speller) survives(number record.Value, bits int) bool {
	s.scratch = strconv.AppendFloat(s.scratch[:0], number.Float64(), 'f', -1, bits)
	back, ok := record.ParseNumber(record.View(s.scratch))
	return ok && record.Equal(number, back, s.zone)
}

func (s *speller) appendTime(dst []byte, c *column, v record.Value, r role) ([]byte, error) {
	nanos, err := s.times.Parse(v)
	if text, isText := v.AsText(); isText && errors.Is(err, timetext.ErrRange) && placesOf([]byte(text)) <= c.places &&
		(c.kind != dateKind || len(text) == len(time.DateOnly)) {
		return append(dst, text...), nil // such as 9999-12-31, which servers hold and our times do not
	}
	if err != nil {
		return dst, errors.New("it is not a time")
	}
	zone := s.zone
	if c.zone != nil {
		zone = c.zone
	}
	at, step := time.Unix(0, nanos).In(zone), int(time.Second)
	for range min(c.places, 9) {
		step /= 10
	}
	switch {
	case at.Nanosecond()%step != 0, c.kind == dateKind && at.Add(-1).Day() == at.Day():
		return dst, errFineTime
	case c.kind == dateKind:
		return at.AppendFormat(dst, time.DateOnly), nil
	case c.kind == instantKind:
		return at.UTC().AppendFormat(dst, time.RFC3339Nano), nil
	case r >= matchedKey && isRepeatedClock(at):
		return dst, errors.New("the clocks were put back, so an earlier time has the same key; use a column type with a zone")
	}
	return at.AppendFormat(dst, "2006-01-02 15:04:05.999999"), nil
}

// isRepeatedClock reports whether the clock has shown this time before.
func isRepeatedClock(at time.Time) bool {
	changed, _ := at.ZoneBounds()
	_, now := at.Zone()
	_, before := changed.Add(-1).Zone()
	return !changed.IsZero() && at.Sub(changed) < time.Duration(before-now)*time.Second
}

// appendJSON takes text that spells an object or a list to be that.
func (s *speller) appendJSON(dst []byte, c *column, v record.Value) ([]byte, error) {
	if text, isText := v.AsText(); isText {
		if parsed, err := record.ParseJSON(text); err == nil && parsed.Kind() >= record.KindList {
			v = parsed
		}
	}
	if c.floatJSON && s.hasLongNumber(v) {
		return dst, errors.New("a number in it would be rounded")
	}
	return v.AppendJSON(dst, s.zone), nil
}

func (s *speller) hasLongNumber(v record.Value) bool {
	if _, whole := v.AsInt(); v.Kind() == record.KindNumber {
		return !whole && !s.survives(v, 64)
	}
	return slices.ContainsFunc(v.Items(), s.hasLongNumber) ||
		slices.ContainsFunc(v.Fields(), func(f record.Field) bool { return s.hasLongNumber(f.Value) })
}
