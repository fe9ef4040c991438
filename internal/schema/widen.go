package schema

import "slices"

// combine returns a with the parts of b worked in, where both are nested alike. Struct fields that only b has are
// added. Wherever else the two meet, choose decides.
func combine(a, b Type, choose func(a, b Type) Type) Type {
	if a.Kind != b.Kind || len(a.Parts) == 0 {
		return choose(a, b).named(a.Name)
	}
	a.Parts, a.Spelling = slices.Clone(a.Parts), ""
	for at, part := range b.Parts {
		if a.Kind == Struct && (at >= len(a.Parts) || a.Parts[at].Name != part.Name) {
			at = indexOf(a.Parts, part.Name)
		}
		if at < 0 {
			a.Parts = append(a.Parts, part)
		} else {
			a.Parts[at] = combine(a.Parts[at], part, choose)
		}
	}
	return a
}

// numberKinds has the kinds of number, each of which holds about all that those before it hold.
var numberKinds = []Kind{Int, Long, Decimal, Float, Double}

func (t *Type) isNumber() bool { return slices.Contains(numberKinds, t.Kind) }

// widerOfFiles chooses between the types that an older and a newer file give one column.
func widerOfFiles(older, newer Type) Type {
	var keep bool
	switch {
	case older.Kind == newer.Kind:
		keep = older.Scale > newer.Scale || older.Precision > newer.Precision && older.Scale == newer.Scale ||
			older.Size > newer.Size || older.Unit < newer.Unit || newer.Untyped
	case older.isNumber() && newer.isNumber():
		keep = slices.Index(numberKinds, older.Kind) > slices.Index(numberKinds, newer.Kind)
	default:
		keep = newer.Kind == Text || newer.Kind == Unknown // as a rule, a file in which the column is all null
	}
	if keep {
		return older
	}
	return newer
}
