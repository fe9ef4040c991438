// Package pattern finds the matches that [regexp] finds, several times faster and without allocating.
//
// regexp steps through an automaton for each character. Patterns for logs and words are mostly literals and runs of one
// class of characters, which a backtracking search passes in tight loops. Such a search can take exponential time, so it
// has a budget in proportion to the text, and hands the text to regexp when that is spent.
//
// The gain shows in whole jobs: one that parses an access log and counts its lines takes 1.8 times the CPU time with
// regexp alone if the pattern has one group, and 3.4 times if it has six.
package pattern

import (
	"regexp"
	"regexp/syntax"
	"strings"
	"unicode/utf8"
)

// All asks [Pattern.Find] for every match.
const All = -1

const (
	stepsPerByte, spareSteps = 16, 256
	mostDepth                = 2000
)

// Pattern is a regular expression in RE2 syntax. It may be used by several goroutines at once.
type Pattern struct {
	*regexp.Regexp
	// start is nil for a pattern that is left to regexp.
	start *node
	// head is the first node that tests anything.
	head *node
}

// Compile parses a pattern, with the errors of [regexp.Compile].
func Compile(text string) (*Pattern, error) {
	standard, err := regexp.Compile(text)
	if err != nil {
		return nil, err
	}
	tree, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return nil, err
	}
	p := &Pattern{Regexp: standard, start: build(tree)}
	for p.head = p.start; p.head != nil && p.head.op == mark; {
		p.head = p.head.next
	}
	return p, nil
}

// Width is how many numbers a match takes: a start and an end for the whole of it, and for each group.
func (p *Pattern) Width() int { return 2 * (p.NumSubexp() + 1) }

// Find returns the first matches in text, up to most, one after the other. Each is laid out as by
// [regexp.Regexp.FindStringSubmatchIndex]. The result overwrites room.
func (p *Pattern) Find(room []int, text string, most int) []int {
	if p.start != nil {
		s := search{text: text, budget: stepsPerByte*len(text) + spareSteps}
		if room = s.all(p, room[:0], most); s.budget >= 0 {
			return room
		}
	}
	if most == 1 {
		return append(room[:0], p.FindStringSubmatchIndex(text)...)
	}
	room = room[:0]
	for _, match := range p.FindAllStringSubmatchIndex(text, most) {
		room = append(room, match...)
	}
	return room
}

// A search has given up once its budget is negative.
type search struct {
	text   string
	marks  []int // of the match that is being tried
	budget int
}

func (s *search) all(p *Pattern, found []int, most int) []int {
	width := p.Width()
	for at, previousEnd := 0, -1; most != 0 && at <= len(s.text); {
		held := len(found)
		for range width {
			found = append(found, -1)
		}
		if s.marks = found[held:]; !s.first(p, at) {
			return found[:held]
		}
		// An empty match straight after another does not count.
		end := s.marks[1]
		if end == previousEnd {
			found = found[:held]
		} else {
			most--
		}
		if previousEnd = end; end > at {
			at = end
		} else {
			at = s.after(at)
		}
	}
	return found
}

// after is the place of the next character, or past the end.
func (s *search) after(at int) int {
	if at == len(s.text) || s.text[at] < utf8.RuneSelf {
		return at + 1
	}
	_, size := utf8.DecodeRuneInString(s.text[at:])
	return at + size
}

// first marks the leftmost match from a place on.
func (s *search) first(p *Pattern, at int) bool {
	for ; at <= len(s.text) && s.budget >= 0; at = s.after(at) {
		switch head := p.head; {
		case head.op == literal:
			skipped := strings.Index(s.text[at:], head.text)
			if skipped < 0 {
				return false
			}
			at += skipped
		case head.op == assertion && head.holds == syntax.EmptyBeginText && at > 0:
			return false
		default:
			for at < len(s.text) && s.text[at] < utf8.RuneSelf && !head.opens[s.text[at]] {
				at++
			}
		}
		if s.marks[0] = at; s.mayOpen(p.start, at) && s.match(p.start, at, 0) {
			return true
		}
	}
	return false
}

func (s *search) mayOpen(n *node, at int) bool {
	if at == len(s.text) {
		return n.opens[endOfText]
	}
	return n.opens[s.text[at]]
}

// match reports whether the rest of the pattern matches at a place. If not, it leaves the marks as they were.
func (s *search) match(n *node, at, depth int) bool {
	if depth > mostDepth {
		s.budget = -1
	}
	for ; s.budget >= 0; n = n.next {
		switch s.budget--; n.op {
		case accept:
			s.marks[1] = at
			return true
		case literal:
			if s.budget -= len(n.text) / 16; !strings.HasPrefix(s.text[at:], n.text) {
				return false
			}
			at += len(n.text)
		case assertion:
			if !s.holds(n.holds, at) {
				return false
			}
		case mark:
			earlier := s.marks[n.slot]
			if s.marks[n.slot] = at; s.match(n.next, at, depth+1) {
				return true
			}
			s.marks[n.slot] = earlier
			return false
		case choice:
			if s.mayOpen(n.preferred, at) && s.match(n.preferred, at, depth+1) {
				return true
			}
		case run:
			shortest := at
			for range n.least {
				if shortest = n.class.pass(s.text, shortest); shortest < 0 {
					s.budget -= n.least
					return false
				}
			}
			if n.lazy {
				s.budget -= n.least
				return s.matchLazily(n, shortest, depth)
			}
			longest := n.class.passUpTo(s.text, shortest, n.more)
			s.budget -= longest - at
			for at = longest; !n.settled && at > shortest && s.budget >= 0; {
				if s.mayOpen(n.next, at) && s.match(n.next, at, depth+1) {
					return true
				}
				if s.text[at-1] < utf8.RuneSelf {
					at--
				} else {
					_, size := utf8.DecodeLastRuneInString(s.text[shortest:at])
					at -= size
				}
			}
		}
	}
	return false
}

func (s *search) matchLazily(n *node, at, depth int) bool {
	for more := n.more; at >= 0 && s.budget >= 0; at, more = n.class.pass(s.text, at), more-1 {
		if s.budget--; s.mayOpen(n.next, at) && s.match(n.next, at, depth+1) {
			return true
		}
		if more == 0 {
			break
		}
	}
	return false
}

// holds tests a condition between two characters. Those only tell ASCII characters apart, so bytes will do.
func (s *search) holds(condition syntax.EmptyOp, at int) bool {
	before, after := rune(-1), rune(-1)
	if at > 0 {
		before = rune(s.text[at-1])
	}
	if at < len(s.text) {
		after = rune(s.text[at])
	}
	return syntax.EmptyOpContext(before, after)&condition != 0
}
