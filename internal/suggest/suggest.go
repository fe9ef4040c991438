package suggest

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"

	"github.com/agnivade/levenshtein"
)

// Suggest returns the end of a message about an unknown name: the valid name of which it is a misspelling or, failing
// that, the first few. It is empty if there are no valid names.
func Suggest(name string, valid []string) string {
	const mostListed = 12
	if meant := misspelled(name, valid); meant != "" {
		return fmt.Sprintf("; did you mean %q?", meant)
	}
	if len(valid) == 0 {
		return ""
	}
	var listed []string
	for _, candidate := range valid[:min(len(valid), mostListed)] {
		listed = append(listed, strconv.Quote(candidate))
	}
	if len(valid) > mostListed {
		listed = append(listed, "…")
	}
	return "; there are: " + strings.Join(listed, ", ")
}

// SuggestSame is [Suggest] for a name that other systems may have. others says what to write for each of theirs, in
// lower case. An empty entry keeps a name that has no equal here from being taken for a misspelling.
func SuggestSame(name string, valid []string, others map[string]string) string {
	for other, same := range others {
		switch {
		case bare(other) != bare(name):
		case same == "":
			return ""
		default:
			return "; write " + same
		}
	}
	return Suggest(name, valid)
}

// bare drops what differs between one system's spelling of a name and another's.
func bare(name string) string {
	return strings.ToLower(strings.NewReplacer("_", "", "-", "", " ", "").Replace(name))
}

// misspelled returns the valid name that a slip of the fingers would turn into name, if there is one. A name that is
// merely near, as count is to amount, means something else.
func misspelled(name string, valid []string) (meant string) {
	const tooMany = 3
	least := tooMany
	for _, candidate := range valid {
		if strings.HasPrefix(name, candidate+"_") {
			continue // a further word, as in last_n, is meant
		}
		if slips, plausible := slipsBetween(bare(name), bare(candidate)); plausible && slips < least {
			meant, least = candidate, slips
		}
	}
	return meant
}

func slipsBetween(typed, name string) (slips int, plausible bool) {
	const shortWord, longWord = 3, 8
	switch {
	case typed == name:
		return 0, true
	case typed+"s" == name:
		return 1, true
	case len(typed) < shortWord || name == "" || digitsOf(typed) != digitsOf(name):
		return 0, false
	case swapsLetters(typed, name):
		return 1, true
	case typed[0] != name[0] || len(typed) == shortWord && len(name) <= shortWord:
		return 0, false
	}
	slips = levenshtein.ComputeDistance(typed, name)
	return slips, slips == 1 || slips == 2 && len(typed) >= longWord
}

func digitsOf(name string) string {
	return strings.Join(strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsDigit(r) }), "")
}

// swapsLetters reports whether a is b with two neighbouring letters the other way round.
func swapsLetters(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) - 1 {
		if a[i] != b[i] {
			return a[i] == b[i+1] && a[i+1] == b[i] && a[i+2:] == b[i+2:]
		}
	}
	return false
}
