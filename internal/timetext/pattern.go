package timetext

import (
	"fmt"
	"strings"
	"time"

	"github.com/weir/weir/internal/isotime"
)

// pattern reads times by a strftime pattern, as C's strptime does: a number may be padded with spaces or not at all,
// white space matches any amount of it, and names match in any letter case, in full or by three letters.
type pattern struct {
	written, layout string
	// lacksYear is set for dates as syslog writes them.
	lacksYear bool
	// hasOffset says that %z decides, so that a zone's name is only passed over.
	hasOffset bool
}

func newPattern(written string) (*pattern, error) {
	p := &pattern{written: written, layout: simplify(written)}
	var used string
	for _, match := range directive.FindAllStringSubmatch(p.layout, -1) {
		used += match[1]
	}
	has := func(letters string) bool { return strings.ContainsAny(used, letters) }
	p.lacksYear = has("mbBhj") && !has("YyGgs")
	p.hasOffset = has("z")
	byWeek := !has("dejs")
	if has("Gg") && (!byWeek || has("UW")) || has("V") && byWeek && !has("Gg") {
		return nil, fmt.Errorf("times cannot be read by the layout %q: %%G is the year of the week %%V, and %%Y that of a date", written)
	}
	return p, nil
}

func (p *pattern) parse(text string, zone *time.Location) (int64, error) {
	s := partScanner{Scanner: isotime.Scanner{Text: text}, parts: defaultParts}
	for i := 0; i < len(p.layout) && !s.Failed; i++ {
		switch b := p.layout[i]; {
		case b == '%':
			i++
			s.directive(p.layout[i], p.hasOffset)
		case isSpace(b):
			s.skipSpace()
		default:
			s.Expect(s.Skip(b))
		}
	}
	if s.Failed || s.Rest() != "" {
		return 0, fmt.Errorf("it does not fit the layout %q", p.written)
	}
	instant := s.instant
	if p.lacksYear {
		instant = s.instantInRecentYear
	}
	t, err := instant(zone)
	if err != nil {
		return 0, err
	}
	return Nanos(t)
}

var (
	monthNames = []string{
		"January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December",
	}
	dayNames  = []string{"Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"}
	halfNames = []string{"AM", "PM"}
)

// partScanner fills in the parts of a time, a directive at a time.
type partScanner struct {
	isotime.Scanner
	parts
}

func (s *partScanner) directive(letter byte, offsetDecides bool) {
	switch letter {
	case 'Y', 'G':
		s.year = s.between(0, 9999, 4)
	case 'y', 'g':
		// As in POSIX, 69 is the earliest year of two digits.
		s.year = 1969 + (s.between(0, 99, 2)+31)%100
	case 'C':
		s.century = s.between(0, 99, 2)
	case 'm':
		s.month = s.between(1, 12, 2)
	case 'B', 'b', 'h':
		s.month = 1 + s.name(monthNames)
	case 'd', 'e':
		s.day = s.between(1, 31, 2)
	case 'j':
		s.yearDay = s.between(1, 366, 3)
	case 'A', 'a':
		s.weekday = s.name(dayNames)
	case 'w':
		s.weekday = s.between(0, 6, 1)
	case 'u':
		s.weekday = s.between(1, 7, 1) % 7
	case 'V', 'U', 'W':
		s.week, s.weekRule = s.between(0, 53, 2), letter
	case 'H', 'k':
		s.hour = s.between(0, 23, 2)
	case 'I', 'l':
		s.hour = s.between(1, 12, 2) % 12
	case 'P', 'p':
		s.half = s.name(halfNames)
	case 'M':
		s.minute = s.between(0, 59, 2)
	case 'S':
		s.second = s.between(0, 60, 2)
	case 'f':
		s.nanos = s.Billionths()
	case 's':
		s.epochSeconds()
	case 'z':
		s.offset, s.hasOffset = s.Offset(), true
	case 'Z':
		s.nameOfZone(offsetDecides)
	case 't', 'n':
		s.skipSpace()
	default:
		s.Expect(s.Skip(letter))
	}
	if letter == 'G' || letter == 'g' {
		s.weekRule = 'V'
	}
}

func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }

func (s *partScanner) skipSpace() {
	for s.At < len(s.Text) && isSpace(s.Text[s.At]) {
		s.At++
	}
}

func (s *partScanner) between(least, most, digits int) int {
	s.skipSpace()
	n := s.Number(1, digits)
	s.Expect(least <= n && n <= most)
	return n
}

// name reads one of names, or its first three letters, and returns its place.
func (s *partScanner) name(names []string) int {
	for i, name := range names {
		if short := name[:min(3, len(name))]; s.skipWord(short) {
			s.skipWord(name[len(short):])
			return i
		}
	}
	s.Failed = true
	return 0
}

func (s *partScanner) skipWord(word string) bool {
	rest := s.Rest()
	found := len(rest) >= len(word) && strings.EqualFold(rest[:len(word)], word)
	if found {
		s.At += len(word)
	}
	return found
}

func (s *partScanner) epochSeconds() {
	const mostDigits = 12 // far past the latest time
	s.skipSpace()
	s.beforeEpoch = s.Skip('-')
	s.epoch = int64(s.Number(1, mostDigits))
}

// nameOfZone reads letters, an offset, or both, as in CET, +03 and GMT+05:30.
func (s *partScanner) nameOfZone(offsetDecides bool) {
	start := s.At
	for s.At < len(s.Text) && (s.Text[s.At]|0x20)-'a' < 26 {
		s.At++
	}
	s.zoneName = s.Text[start:s.At]
	signed := strings.HasPrefix(s.Rest(), "+") || strings.HasPrefix(s.Rest(), "-")
	switch {
	case s.zoneName == "" && offsetDecides:
		s.Offset()
	case s.zoneName == "" || signed && !offsetDecides && isUTC(s.zoneName):
		s.offset, s.hasOffset = s.Offset(), true
	}
}
