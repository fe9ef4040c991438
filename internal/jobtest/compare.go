package jobtest

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// mostShown bounds each kind of line in a failure.
const mostShown = 20

// likeness says when a value is what was expected: if both are of one class, and it fits.
type likeness struct {
	class func(v record.Value) string
	fits  func(want, got record.Value) bool
}

// rowLikeness wants all of a row's fields, but those of its window only where they are written.
func rowLikeness(zone *time.Location) likeness {
	optional := []string{windows.StartField, windows.EndField}
	return likeness{
		class: func(row record.Value) string {
			fields := slices.DeleteFunc(slices.Clone(row.Fields()), func(f record.Field) bool { return slices.Contains(optional, f.Name) })
			return string(appendCanonical(nil, record.Object(fields), zone))
		},
		fits: func(want, got record.Value) bool { return agreeOn(optional, want, got, zone) },
	}
}

// letterLikeness wants only what is written, and of the reason a part.
func letterLikeness(zone *time.Location) likeness {
	return likeness{
		class: func(record.Value) string { return "" },
		fits: func(want, got record.Value) bool {
			part := want.Get("reason")
			return agreeOn([]string{"step", "record"}, want, got, zone) &&
				(part.IsNull() || strings.Contains(string(got.Get("reason").AppendText(nil, zone)), string(part.AppendText(nil, zone))))
		},
	}
}

func agreeOn(fields []string, want, got record.Value, zone *time.Location) bool {
	return !slices.ContainsFunc(fields, func(name string) bool {
		return !want.Get(name).IsMissing() && !slices.Equal(appendCanonical(nil, want.Get(name), zone), appendCanonical(nil, got.Get(name), zone))
	})
}

// appendCanonical spells alike the values that `==` takes for equal. Fields have no order, and a missing one is null.
func appendCanonical(dst []byte, v record.Value, zone *time.Location) []byte {
	switch v.Kind() {
	case record.KindObject:
		dst = append(dst, '{')
		for _, field := range slices.SortedFunc(slices.Values(v.Fields()), func(a, b record.Field) int { return strings.Compare(a.Name, b.Name) }) {
			if !field.Value.IsNull() {
				dst = appendCanonical(record.AppendQuoted(dst, field.Name), field.Value, zone)
			}
		}
		return append(dst, '}')
	case record.KindList:
		dst = append(dst, '[')
		for _, item := range v.Items() {
			dst = appendCanonical(dst, item, zone)
		}
		return append(dst, ']')
	case record.KindNull:
		return append(dst, '~')
	}
	return record.AppendBytes(append(dst, '='), record.AppendKey(nil, zone, v))
}

// compare pairs what was expected with what came, in any order, and describes those that are left over.
func compare(want []jobfile.Item, got []record.Value, like likeness, zone *time.Location) string {
	classes := map[string][]int{}
	for g, value := range got {
		class := like.class(value)
		classes[class] = append(classes[class], g)
	}
	partner := map[int]int{} // of each that came
	// A vague expectation gives up its partner to a precise one, if it can find another.
	var pair func(w int, asked map[int]bool) bool
	pair = func(w int, asked map[int]bool) bool {
		candidates := classes[like.class(want[w].Value)]
		for _, mayDisplace := range []bool{false, true} {
			for _, g := range candidates {
				if other, taken := partner[g]; taken == mayDisplace && !asked[g] && like.fits(want[w].Value, got[g]) {
					if asked[g] = true; !taken || pair(other, asked) {
						partner[g] = w
						return true
					}
				}
			}
		}
		return false
	}
	var missing, unexpected []string
	for w, item := range want {
		if !pair(w, map[int]bool{}) {
			missing = append(missing, fmt.Sprintf("%s  (line %d)", item.AppendJSON(nil, zone), item.Line))
		}
	}
	for g, value := range got {
		if _, paired := partner[g]; !paired {
			unexpected = append(unexpected, string(value.AppendJSON(nil, zone)))
		}
	}
	lines := slices.Concat(labelled("missing", missing), labelled("unexpected", unexpected))
	if len(lines) > 0 && len(partner) > 0 {
		lines = append(lines, fmt.Sprintf("  as expected: %d more", len(partner)))
	}
	return strings.Join(lines, "\n")
}

func labelled(label string, texts []string) (lines []string) {
	if len(texts) > mostShown {
		texts = append(texts[:mostShown:mostShown], fmt.Sprintf("and %d more", len(texts)-mostShown))
	}
	for _, text := range texts {
		lines = append(lines, fmt.Sprintf("  %-12s %s", label+":", text))
	}
	return lines
}
