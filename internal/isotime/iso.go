// Package isotime reads ISO 8601, and turns a zone's wall clock into an instant. It stands below package record, whose
// order of values needs it. Package timetext adds layouts and epoch numbers.
package isotime

import (
	"errors"
	"strings"
	"time"
)

// Errors of [Parse].
var (
	ErrSyntax   = errors.New("it is not ISO 8601")
	ErrCalendar = errors.New("there is no such date or time of day")
)

// Parse reads a month, a date, or a date and a time, of any year from 0 to 9999. It also takes slashes for the dashes, a
// space for the T, and white space around it all. A time with no offset is in zone.
func Parse(text string, zone *time.Location) (time.Time, error) {
	s := Scanner{Text: strings.TrimSpace(text)}
	year := s.Number(4, 4)
	if s.Failed {
		return time.Time{}, ErrSyntax
	}
	month, day := s.monthAndDay()
	var hour, minute, second, nanos int
	if s.Skip('T') || s.Skip(' ') || s.Skip('t') {
		hour, minute, second, nanos = s.clock()
	}
	var offset time.Duration
	if s.Rest() != "" {
		offset = s.zone()
		zone = time.UTC
	}
	if s.Failed || s.Rest() != "" {
		return time.Time{}, ErrSyntax
	}
	// ISO 8601 allows 24:00:00 for the end of a day, and second 60 for a leap second.
	endOfDay := hour == 24 && minute+second+nanos == 0
	if !IsDate(year, month, day) || hour > 23 && !endOfDay || minute > 59 || second > 60 {
		return time.Time{}, ErrCalendar
	}
	wall := time.Date(year, time.Month(month), day, hour, minute, second, nanos, time.UTC)
	return InZone(wall, zone).Add(-offset), nil
}

// IsDate reports whether the calendar has a day.
func IsDate(year, month, day int) bool {
	return 1 <= month && month <= 12 && day >= 1 &&
		(day <= 28 || time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() == day)
}

func (s *Scanner) monthAndDay() (month, day int) {
	if rest := s.Rest(); len(rest) == len("-01") && rest[0] == '-' {
		s.At++
		return s.Number(2, 2), 1
	}
	if s.Skip('-') || s.Skip('/') {
		separator := s.Text[s.At-1]
		month = s.Number(1, 2)
		s.Expect(s.Skip(separator))
		return month, s.Number(1, 2)
	}
	return s.Number(2, 2), s.Number(2, 2)
}

func (s *Scanner) clock() (hour, minute, second, nanos int) {
	hour = s.Number(1, 2)
	if !s.Skip(':') && !s.AtDigit() {
		return hour, 0, 0, 0
	}
	minute = s.Number(2, 2)
	if s.Skip(':') || s.AtDigit() {
		second = s.Number(2, 2)
		if s.Skip('.') || s.Skip(',') {
			nanos = s.Billionths()
		}
	}
	return hour, minute, second, nanos
}

func (s *Scanner) zone() time.Duration {
	s.Skip(' ')
	if rest := s.Rest(); rest == "UTC" || rest == "GMT" {
		s.At = len(s.Text)
		return 0
	}
	return s.Offset()
}
