package timetext

import (
	"strings"
	"time"
)

// scanner reads text from the left, and remembers whether anything was not as expected.
type scanner struct {
	text   string
	at     int
	failed bool
}

func (s *scanner) atDigit() bool { return s.at < len(s.text) && s.text[s.at]-'0' <= 9 }

func (s *scanner) skip(b byte) bool {
	found := s.at < len(s.text) && s.text[s.at] == b
	if found {
		s.at++
	}
	return found
}

func (s *scanner) number(fewestDigits, mostDigits int) int {
	n, start := 0, s.at
	for ; s.at-start < mostDigits && s.atDigit(); s.at++ {
		n = n*10 + int(s.text[s.at]-'0')
	}
	s.failed = s.failed || s.at-start < fewestDigits
	return n
}

// billionths reads the digits of a fraction, of which it keeps nine.
func (s *scanner) billionths() int {
	start := s.at
	n := s.number(1, 9)
	for range 9 - (s.at - start) {
		n *= 10
	}
	for s.atDigit() {
		s.at++
	}
	return n
}

func (s *scanner) date() (year, month, day int) {
	year = s.number(4, 4)
	if s.skip('-') || s.skip('/') {
		separator := s.text[s.at-1]
		month = s.number(1, 2)
		s.failed = s.failed || !s.skip(separator)
		return year, month, s.number(1, 2)
	}
	return year, s.number(2, 2), s.number(2, 2)
}

func (s *scanner) clock() (hour, minute, second, nanos int) {
	hour = s.number(1, 2)
	if !s.skip(':') && !s.atDigit() {
		return hour, 0, 0, 0
	}
	minute = s.number(2, 2)
	if s.skip(':') || s.atDigit() {
		second = s.number(2, 2)
		if s.skip('.') || s.skip(',') {
			nanos = s.billionths()
		}
	}
	return hour, minute, second, nanos
}

// offset reads the rest of the text as a distance from UTC.
func (s *scanner) offset() time.Duration {
	s.skip(' ')
	if rest := s.text[s.at:]; rest == "Z" || rest == "z" || rest == "UTC" || rest == "GMT" {
		return 0
	}
	west := s.skip('-')
	s.failed = s.failed || !west && !s.skip('+')
	hours, minutes := s.number(2, 2), 0
	if s.skip(':') || s.atDigit() {
		minutes = s.number(2, 2)
	}
	s.failed = s.failed || hours > 23 || minutes > 59 || s.at < len(s.text)
	offset := time.Duration(hours)*time.Hour + time.Duration(minutes)*time.Minute
	if west {
		return -offset
	}
	return offset
}

func parseISO(text string, zone *time.Location) (int64, error) {
	s := scanner{text: text}
	year, month, day := s.date()
	if s.failed && startsWithDayOrMonth(text) {
		return 0, errDayFirst
	}
	var hour, minute, second, nanos int
	var offset time.Duration
	if s.skip('T') || s.skip(' ') || s.skip('t') {
		hour, minute, second, nanos = s.clock()
	}
	if s.at < len(text) {
		offset, zone = s.offset(), time.UTC
	}
	if s.failed {
		return 0, errUnknown
	}
	// ISO 8601 allows 24:00:00 for the end of a day, and second 60 for a leap second.
	endOfDay := hour == 24 && minute+second+nanos == 0
	if !isDate(year, month, day) || hour > 23 && !endOfDay || minute > 59 || second > 60 {
		return 0, errCalendar
	}
	return Nanos(time.Date(year, time.Month(month), day, hour, minute, second, nanos, zone).Add(-offset))
}

func isDate(year, month, day int) bool {
	return 1 <= month && month <= 12 && day >= 1 &&
		(day <= 28 || time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC).Day() == day)
}

func startsWithDayOrMonth(text string) bool {
	s := scanner{text: text}
	s.number(1, 2)
	return !s.failed && s.at+1 < len(text) && strings.IndexByte("/-.", text[s.at]) >= 0 && text[s.at+1]-'0' <= 9
}
