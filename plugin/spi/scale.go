package spi

import "slices"

// Scale is what the plan proves of a field's values. The zero value proves nothing.
type Scale struct {
	// Exact says that each value is null, or an exact number with at most Places digits after the point.
	Exact  bool
	Places int
	// Int64 says that each such number is also a whole number of 64 bits.
	Int64 bool
}

// Or returns the scale of a value that has either scale.
func (s Scale) Or(other Scale) Scale {
	if !s.Exact || !other.Exact {
		return Scale{}
	}
	return Scale{Exact: true, Places: max(s.Places, other.Places), Int64: s.Int64 && other.Int64}
}

// Plus returns the scale of a sum or a difference, which may outgrow 64 bits.
func (s Scale) Plus(other Scale) Scale {
	sum := s.Or(other)
	sum.Int64 = false
	return sum
}

// Scale returns what is proved of a field. Like [Stream.TypeOf], it may know more once the input has been opened.
func (s Stream) Scale(field string) Scale {
	switch {
	case slices.Contains(s.Integers, field):
		return Scale{Exact: true, Int64: true}
	case s.ScaleOf == nil:
		return Scale{}
	}
	return s.ScaleOf(field)
}
