package schema

import (
	"cmp"
	"strings"
	"time"

	"github.com/weir/weir/record"
)

const (
	// mostParts bounds a schema, and with it the work for each row.
	mostParts = 10_000
	// An object with more names than mostMembers has data for its names. It is kept as JSON, as is all below mostDepth.
	mostMembers = 256
	mostDepth   = 32
	// enoughWhole is how many whole numbers show that a column has no fractions.
	enoughWhole = 100
)

// Guess finds the narrowest types that hold every value of the rows that it is shown.
type Guess struct {
	speller Speller
	root    shape
	columns []*shape
	parts   int
	// full says that a name was left out, and lost that the row in hand has a value under such a name.
	full, lost bool
}

// shape is what has been seen in one place. Where kinds are mixed, it is text.
type shape struct {
	name  string
	seen  record.Kind
	parts []*shape
	named map[string]*shape
	// leftOut is set where the schema had no room for the name.
	leftOut bool

	// count is how many numbers there were, and whole and scale are their most digits before and after the point.
	count, whole, scale int
	// notLong and notDouble say that a number did not fit that kind, and inexact that one was a float.
	notLong, notDouble, inexact bool
	// wholeNotDouble says that a number with no fraction did not fit a double.
	wholeNotDouble bool
	// nanos says that a time had digits beyond its microseconds.
	nanos bool
}

// NewGuess returns a guess whose first columns are these.
func NewGuess(zone *time.Location, columns []string) *Guess {
	g := &Guess{speller: Speller{Zone: zone}, root: shape{seen: record.KindObject}}
	g.Begin(columns)
	return g
}

// Begin names the fields of the rows that follow.
func (g *Guess) Begin(fields []string) {
	g.columns = g.columns[:0]
	for i, name := range fields {
		g.columns = append(g.columns, g.member(&g.root, i, name))
	}
}

// Add widens the types to hold a row. It reports false if the row has a value under a name for which there is no room.
func (g *Guess) Add(block *record.Block, row int) bool {
	g.lost = false
	for i, column := range g.columns {
		g.add(column, block.Columns[i][row], 0)
	}
	return !g.lost
}

// Full reports whether there were too many names.
func (g *Guess) Full() bool { return g.full }

// Columns returns the narrowest types, in the order in which their names were first seen.
func (g *Guess) Columns() []Type { return g.root.typed((*shape).narrow).Parts }

// roomy returns a column's type with room for the values that later rows are likely to have.
func (g *Guess) roomy(name string) Type {
	return cmp.Or(g.root.named[name], &shape{name: name}).typed((*shape).roomy)
}

// roundsToDouble reports whether a column has floats, and a double takes its other numbers if it may round fractions.
func (g *Guess) roundsToDouble(name string) bool {
	s := g.root.named[name]
	return s != nil && s.seen == record.KindNumber && s.inexact && !s.wholeNotDouble
}

func (g *Guess) member(s *shape, place int, name string) *shape {
	if place < len(s.parts) && s.parts[place].name == name {
		return s.parts[place]
	}
	part := s.named[name]
	if part != nil {
		return part
	}
	if g.parts == mostParts {
		g.full = true
		return &shape{leftOut: true}
	}
	if s.named == nil {
		s.named = map[string]*shape{}
	}
	part = &shape{name: strings.Clone(name)}
	s.parts = append(s.parts, part)
	s.named[part.name] = part
	g.parts++
	return part
}

func (g *Guess) add(s *shape, v record.Value, depth int) {
	kind := v.Kind()
	if kind == record.KindNull || s.seen == record.KindText {
		return
	}
	if s.leftOut {
		g.lost = true
		return
	}
	if s.seen != record.KindNull && s.seen != kind || depth == mostDepth {
		kind = record.KindText
	}
	s.seen = kind
	switch kind {
	case record.KindNumber:
		g.addNumber(s, v)
	case record.KindTime:
		nanos, _ := v.AsTime()
		s.nanos = s.nanos || nanos%1000 != 0
	case record.KindList:
		item := g.member(s, 0, "")
		for _, value := range v.Items() {
			g.add(item, value, depth+1)
		}
	case record.KindObject:
		for i, field := range v.Fields() {
			g.add(g.member(s, i, field.Name), field.Value, depth+1)
			if len(s.parts) > mostMembers {
				s.seen = record.KindText
				break
			}
		}
	}
}

func (g *Guess) addNumber(s *shape, v record.Value) {
	s.count++
	if !s.wholeNotDouble && !g.speller.suitsDouble(v) {
		s.notDouble = true
		s.wholeNotDouble = !g.speller.hasFraction(v)
	}
	if n, ok := v.AsInt(); ok {
		digits := 0
		for ; n != 0; n /= 10 {
			digits++
		}
		s.whole = max(s.whole, digits)
		return
	}
	s.notLong = true
	s.inexact = s.inexact || !v.IsExact() || g.speller.LooksLikeFloat(v)
	if _, whole, fraction, ok := g.speller.Digits(v); ok {
		s.whole, s.scale = max(s.whole, len(whole)), max(s.scale, len(strings.TrimRight(fraction, "0")))
	} else {
		s.whole = MaxPrecision + 1
	}
}

// narrow returns the narrowest type for numbers.
func (s *shape) narrow() Type {
	fitsDecimal := s.whole+s.scale <= MaxPrecision
	switch {
	case !s.notLong:
		return Type{Kind: Long}
	case !s.notDouble && (s.inexact || !fitsDecimal):
		return Type{Kind: Double}
	case fitsDecimal:
		return Type{Kind: Decimal, Precision: MaxPrecision, Scale: s.scale, Whole: s.whole}
	}
	return Type{Kind: Text}
}

// roomy returns the type for numbers that a folder can keep: a 10 may be followed by a 10.5.
func (s *shape) roomy() Type {
	t := s.narrow()
	switch {
	case t.Kind == Long && s.count < enoughWhole:
		return wideDecimal
	case t.Kind != Decimal:
		return t
	}
	t.Scale = max(min(WideScale, MaxPrecision-s.whole), s.scale)
	return t
}

func (s *shape) typed(numbers func(*shape) Type) Type {
	var t Type
	switch {
	case s.seen == record.KindNull:
		t.Untyped = true
	case s.seen == record.KindBool:
		t.Kind = Bool
	case s.seen == record.KindNumber:
		t = numbers(s)
	case s.seen == record.KindTime && s.nanos:
		t = Type{Kind: Timestamp, Unit: time.Nanosecond}
	case s.seen == record.KindTime:
		t = Type{Kind: Timestamp, Unit: time.Microsecond}
	case s.seen == record.KindList && len(s.parts) > 0:
		t.Kind = List
	case s.seen == record.KindObject && len(s.parts) > 0:
		t.Kind = Struct
	}
	if t.Kind == List || t.Kind == Struct {
		for _, part := range s.parts {
			t.Parts = append(t.Parts, part.typed(numbers))
		}
	}
	return t.named(s.name)
}
