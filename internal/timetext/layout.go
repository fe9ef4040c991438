package timetext

import (
	"fmt"
	"regexp"
	"strings"
)

// directive matches one %-directive: flags and a width, which only say how to pad it, and then its letter.
var directive = regexp.MustCompile(`(?s)%[-_0^#]*\d*(:{1,3}z|.|$)`)

// letters has every directive that stands for one part of a time.
const letters = "YyCGgmBbhdejAawuVUWHkIlPpMSsfZztn%"

// shorthands are the directives that stand for several others.
var shorthands = map[string]string{
	"F": "%Y-%m-%d", "D": "%m/%d/%y", "x": "%m/%d/%y", "v": "%e-%b-%Y",
	"T": "%H:%M:%S", "X": "%H:%M:%S", "R": "%H:%M", "r": "%I:%M:%S %p",
	"c": "%a %b %e %H:%M:%S %Y", "+": "%a %b %e %H:%M:%S %Z %Y",
}

// foreignDirectives has what to write for the directives of MySQL, Ruby and GNU date that people try here.
var foreignDirectives = map[string]string{
	"i": "; minutes are %M", "L": "; a fraction of a second is %f", "N": "; a fraction of a second is %f",
}

func checkLayout(layout string) error {
	if _, epoch := epochUnits[layout]; epoch || layout == "" {
		return nil
	}
	if !strings.Contains(layout, "%") {
		return fmt.Errorf("%q is not a layout; write a strftime pattern such as %q, or unix, unix_ms, unix_us or unix_ns",
			layout, "%Y-%m-%d %H:%M:%S")
	}
	for _, match := range directive.FindAllStringSubmatch(layout, -1) {
		letter := strings.TrimLeft(match[1], ":")
		if letter == "" || !strings.Contains(letters, letter) && shorthands[letter] == "" {
			return fmt.Errorf("the layout %q has %s, which is no directive%s", layout, match[0], foreignDirectives[letter])
		}
	}
	return nil
}

// simplify rewrites a checked layout so that each directive is a percent sign and one of letters.
func simplify(layout string) string {
	return directive.ReplaceAllStringFunc(strings.TrimSpace(layout), func(written string) string {
		letter := written[len(written)-1:]
		if long, ok := shorthands[letter]; ok {
			return long
		}
		return "%" + letter
	})
}
