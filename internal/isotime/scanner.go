package isotime

import "time"

// Scanner reads the parts of a time from the left. It remembers a failure, so that callers check once, at the end.
type Scanner struct {
	Text   string
	At     int
	Failed bool
}

// Rest returns the unread text.
func (s *Scanner) Rest() string { return s.Text[s.At:] }

// Expect fails the scanner unless a condition holds.
func (s *Scanner) Expect(condition bool) { s.Failed = s.Failed || !condition }

// AtDigit reports whether a digit comes next.
func (s *Scanner) AtDigit() bool { return s.At < len(s.Text) && s.Text[s.At]-'0' <= 9 }

// Skip reads b if it comes next.
func (s *Scanner) Skip(b byte) bool {
	found := s.At < len(s.Text) && s.Text[s.At] == b
	if found {
		s.At++
	}
	return found
}

// Number reads as many digits as it may.
func (s *Scanner) Number(fewestDigits, mostDigits int) int {
	n, start := 0, s.At
	for ; s.At-start < mostDigits && s.AtDigit(); s.At++ {
		n = n*10 + int(s.Text[s.At]-'0')
	}
	s.Expect(s.At-start >= fewestDigits)
	return n
}

// Billionths reads the digits of a fraction, of which it keeps nine.
func (s *Scanner) Billionths() int {
	start := s.At
	n := s.Number(1, 9)
	for range 9 - (s.At - start) {
		n *= 10
	}
	for s.AtDigit() {
		s.At++
	}
	return n
}

// Offset reads a distance from UTC: Z, or a sign and hours, with optional minutes and seconds.
func (s *Scanner) Offset() time.Duration {
	if s.Skip('Z') || s.Skip('z') {
		return 0
	}
	west := s.Skip('-')
	s.Expect(west || s.Skip('+'))
	hours := s.Number(2, 2)
	s.Expect(hours <= 23)
	offset := time.Duration(hours) * time.Hour
	for _, unit := range [...]time.Duration{time.Minute, time.Second} {
		if !s.skipPartOfOffset() {
			break
		}
		count := s.Number(2, 2)
		s.Expect(count <= 59)
		offset += time.Duration(count) * unit
	}
	if west {
		return -offset
	}
	return offset
}

// skipPartOfOffset reports whether minutes or seconds follow. A colon with no digit after it is not the offset's.
func (s *Scanner) skipPartOfOffset() bool {
	if rest := s.Rest(); len(rest) > 1 && rest[0] == ':' && rest[1]-'0' <= 9 {
		s.At++
	}
	return s.AtDigit()
}
