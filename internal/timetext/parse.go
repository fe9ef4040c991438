package timetext

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/isotime"
	"github.com/weir/weir/record"
)

var (
	// ErrRange means that a time does not fit in 64 bits of nanoseconds.
	ErrRange = errors.New("it is outside the years 1678 to 2261")

	errNoTime    = errors.New("there is no time: the value is null or missing")
	errUnknown   = errors.New("it is neither ISO 8601 nor an epoch number; describe it with `layout`")
	errDayFirst  = errors.New("day and month could stand either way round; give a `layout` such as %d/%m/%Y or %m/%d/%Y")
	errDigitDate = errors.New("it could be a date or an epoch number; give a `layout` such as %Y%m%d, %Y%m, %y%m%d or unix")
	errEndOfTime = errors.New("as an epoch number it could be 9999-12-31, which is outside the years 1678 to 2261; " +
		"if it is not that, give a `layout` such as unix_ms")
	errNotEpoch = errors.New("the layout asks for an epoch number")

	earliest, latest = time.Unix(0, math.MinInt64), time.Unix(0, math.MaxInt64)
)

// Parser reads times. It is used by one goroutine at a time.
type Parser struct {
	pattern *pattern      // nil unless the layout is a strftime pattern
	unit    time.Duration // 0 unless the layout names an epoch unit
	zone    *time.Location
	spelled []byte
}

// NewParser returns a parser that takes times with no offset to be in zone. With an empty layout it reads ISO 8601,
// also with a space or slashes, and epoch numbers, whose unit it tells by their size.
func NewParser(layout string, zone *time.Location) (*Parser, error) {
	if err := checkLayout(layout); err != nil {
		return nil, err
	}
	p := &Parser{unit: epochUnits[layout], zone: orUTC(zone)}
	if layout != "" && p.unit == 0 {
		var err error
		if p.pattern, err = newPattern(layout); err != nil {
			return nil, err
		}
	}
	return p, nil
}

// SetZone changes the zone of times with no offset.
func (p *Parser) SetZone(zone *time.Location) { p.zone = zone }

// Parse returns the time that v stands for, in nanoseconds since the Unix epoch. The error shows v.
func (p *Parser) Parse(v record.Value) (unixNanos int64, err error) {
	if t, ok := v.AsTime(); ok {
		return t, nil
	}
	if v.IsNull() {
		return 0, errNoTime
	}
	if unixNanos, err = p.parse(v); err != nil {
		return 0, fmt.Errorf("cannot read %s as a time: %w", v, err)
	}
	return unixNanos, nil
}

func (p *Parser) parse(v record.Value) (int64, error) {
	text, isText := v.AsText()
	if isText {
		text = strings.TrimSpace(text)
	}
	if p.pattern != nil {
		if !isText {
			p.spelled = v.AppendText(p.spelled[:0], p.zone)
			text = record.View(p.spelled)
		}
		return p.pattern.parse(text, p.zone)
	}
	if number, ok := v.Number(); ok {
		switch {
		case !isText || p.unit != 0:
		case len(text) >= 5 && looksSerial(number):
			return 0, errSerialDate
		case isPaddedDate(text):
			return 0, errDigitDate
		}
		return p.epoch(number)
	}
	if p.unit != 0 {
		return 0, errNotEpoch
	}
	t, err := isotime.Parse(text, p.zone)
	switch {
	case err == nil:
		return Nanos(t)
	case !errors.Is(err, isotime.ErrSyntax):
		return 0, err
	case startsWithDayOrMonth(text):
		return 0, errDayFirst
	}
	return 0, errUnknown
}

func startsWithDayOrMonth(text string) bool {
	s := isotime.Scanner{Text: text}
	s.Number(1, 2)
	s.Expect(s.Skip('/') || s.Skip('-') || s.Skip('.'))
	return !s.Failed && s.AtDigit()
}

// isPaddedDate reports whether text has the digits of a date such as 081109 or 01022024. No epoch number starts with 0.
func isPaddedDate(text string) bool {
	return (len(text) == 6 || len(text) == 8) && text[0] == '0' && strings.Trim(text, "0123456789") == ""
}

var errSerialDate = errors.New("it looks like a spreadsheet's count of days; save the column as a date, or write `layout: unix` if it is seconds")

// looksSerial reports whether a cell could be a spreadsheet's date between 2009 and 2050.
func looksSerial(number record.Value) bool {
	return number.Float64() >= 40_000 && number.Float64() < 55_000
}

func (p *Parser) epoch(number record.Value) (int64, error) {
	whole, isInt := number.AsInt()
	var billionths int64
	if !isInt {
		var err error
		if whole, billionths, err = p.splitAtPoint(number); err != nil {
			return 0, err
		}
	}
	unit := int64(p.unit)
	if unit == 0 {
		if billionths == 0 && spellsDate(whole) {
			return 0, errDigitDate
		}
		if isEndOfTime(whole) {
			return 0, errEndOfTime
		}
		unit = int64(unitBySize(whole))
	}
	nanos := whole*unit + billionths*unit/1e9
	high, low := bits.Mul64(uint64(max(whole, -whole)), uint64(unit))
	if high != 0 || low > math.MaxInt64 || whole != 0 && (nanos < 0) != (whole < 0) {
		return 0, ErrRange
	}
	return nanos, nil
}

// splitAtPoint works on the number's digits, because a float of epoch seconds has no room for nanoseconds.
func (p *Parser) splitAtPoint(number record.Value) (whole, billionths int64, err error) {
	p.spelled = number.AppendText(p.spelled[:0], p.zone)
	if strings.ContainsAny(record.View(p.spelled), "eE") {
		p.spelled = strconv.AppendFloat(p.spelled[:0], number.Float64(), 'f', -1, 64)
	}
	before, after, _ := strings.Cut(record.View(p.spelled), ".")
	if whole, err = strconv.ParseInt(before, 10, 64); err != nil {
		return 0, 0, ErrRange
	}
	fraction := isotime.Scanner{Text: after}
	if billionths = int64(fraction.Billionths()); before[0] == '-' {
		billionths = -billionths
	}
	return whole, billionths, nil
}

func unitBySize(n int64) time.Duration {
	switch {
	case -1e11 < n && n < 1e11:
		return time.Second
	case -1e14 < n && n < 1e14:
		return time.Millisecond
	case -1e17 < n && n < 1e17:
		return time.Microsecond
	default:
		return time.Nanosecond
	}
}

// isEndOfTime reports whether n seconds, milliseconds or microseconds fall on 9999-12-31 in any zone. That is how tables
// say "never", and by its size it would be taken for a day of 1978 in the next smaller unit.
func isEndOfTime(n int64) bool {
	const lastDay, hour = 253402214400, 3600
	const from, to = lastDay - 14*hour, lastDay + 36*hour
	return from <= n && n <= to || from*1e3 <= n && n <= to*1e3 || from*1e6 <= n && n <= to*1e6
}

// spellsDate reports whether n reads as YYYYMM, or as YYYYMMDD, alone or followed by minutes, seconds or milliseconds of
// the day.
func spellsDate(n int64) bool {
	// Every record's time comes here, so the cases are written out for the compiler to fold.
	const from, to = 1900_00_00, 2100_00_00
	var date int64
	switch {
	case from/100 <= n && n < to/100:
		date = n*100 + 1
	case from <= n && n < to:
		date = n
	case from*1e4 <= n && n < to*1e4:
		date = n / 1e4
	case from*1e6 <= n && n < to*1e6:
		date = n / 1e6
	case from*1e9 <= n && n < to*1e9:
		date = n / 1e9
	default:
		return false
	}
	month, day := date/100%100, date%100
	return 1 <= month && month <= 12 && 1 <= day && day <= 31
}

// Nanos returns t in nanoseconds since the Unix epoch, or [ErrRange].
func Nanos(t time.Time) (int64, error) {
	if t.Before(earliest) || t.After(latest) {
		return 0, ErrRange
	}
	return t.UnixNano(), nil
}
