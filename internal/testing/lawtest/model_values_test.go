package lawtest

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A value of the model is nil, a bool, a string, a *big.Rat, a time.Time, a []any, an object or an estimate.
type object = map[string]any

// estimate is a number that is only promised to lie in a range.
type estimate struct{ low, high float64 }

var errBadValue = errors.New("the record is a dead letter")

func integer(n int) *big.Rat { return big.NewRat(int64(n), 1) }

func parseObject(line string) (object, bool) {
	decoder := json.NewDecoder(strings.NewReader(line))
	decoder.UseNumber()
	var fields object
	if decoder.Decode(&fields) != nil || fields == nil {
		return nil, false
	}
	withExactNumbers(fields)
	return fields, true
}

func withExactNumbers(v any) any {
	switch v := v.(type) {
	case json.Number:
		n, _ := new(big.Rat).SetString(string(v))
		return n
	case []any:
		for i := range v {
			v[i] = withExactNumbers(v[i])
		}
	case object:
		for name := range v {
			v[name] = withExactNumbers(v[name])
		}
	}
	return v
}

var spellsNumber = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

// asNumber gives nil for null.
func asNumber(v any) (*big.Rat, error) {
	switch v := v.(type) {
	case nil:
		return nil, nil
	case *big.Rat:
		return v, nil
	case string:
		if spellsNumber.MatchString(v) {
			n, _ := new(big.Rat).SetString(v)
			return n, nil
		}
	}
	return nil, errBadValue
}

// asTime reads times, ISO 8601 and epoch milliseconds.
func asTime(v any) (time.Time, error) {
	switch v := v.(type) {
	case time.Time:
		return v, nil
	case *big.Rat:
		return time.UnixMilli(v.Num().Int64()), nil
	case string:
		return time.Parse(time.RFC3339Nano, v)
	}
	return time.Time{}, errBadValue
}

func asFloat(n *big.Rat) float64 {
	f, _ := n.Float64()
	return f
}

// keyText is the text by which keys are compared.
func keyText(v any) string {
	switch v := v.(type) {
	case nil:
		return "\x00null"
	case *big.Rat:
		if v.IsInt() {
			return v.Num().String()
		}
		return strings.TrimRight(v.FloatString(30), "0")
	case time.Time:
		return v.Format(time.RFC3339Nano)
	}
	return fmt.Sprint(v)
}

func keyOf(fields object, by []string) string {
	var key string
	for _, name := range by {
		key += keyText(fields[name]) + "\x00"
	}
	return key
}

// compareValues orders numbers, times or words, none of which is null.
func compareValues(a, b any) int {
	if x, isTime := a.(time.Time); isTime {
		return x.Compare(b.(time.Time))
	}
	x, xErr := asNumber(a)
	y, yErr := asNumber(b)
	if xErr == nil && yErr == nil {
		return x.Cmp(y)
	}
	return strings.Compare(a.(string), b.(string))
}

// spell writes a value so that equal ones read alike. A null field reads as a missing one.
func spell(v any) string {
	var parts []string
	switch v := v.(type) {
	case nil:
		return "null"
	case string, time.Time:
		return strconv.Quote(keyText(v))
	case []any:
		for _, item := range v {
			parts = append(parts, spell(item))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case object:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			if v[name] != nil {
				parts = append(parts, name+":"+spell(v[name]))
			}
		}
		return "{" + strings.Join(parts, " ") + "}"
	}
	return keyText(v)
}

// estimatePrefix starts the name of every field that holds estimates.
const estimatePrefix = "about"

func exactPart(fields object) string {
	exact := maps.Clone(fields)
	maps.DeleteFunc(exact, func(name string, _ any) bool { return strings.HasPrefix(name, estimatePrefix) })
	return spell(exact)
}

func withinEstimates(got, want object) bool {
	for name, v := range want {
		if !strings.HasPrefix(name, estimatePrefix) {
			continue
		}
		bounds, expected := v.(estimate)
		n, found := got[name].(*big.Rat)
		if found != expected || found && (asFloat(n) < bounds.low || asFloat(n) > bounds.high) {
			return false
		}
	}
	return true
}

// candidates are the model's rows that differ only in their estimates, each with the engine's row that it matches.
type (
	candidates []*candidate
	candidate  struct{ want, got object }
)

// seat finds a match for a row. Ranges overlap, so it may have to move other rows to make room.
func (cs candidates) seat(got object, tried map[*candidate]bool) bool {
	for _, moving := range []bool{false, true} {
		for _, c := range cs {
			if (c.got != nil) != moving || tried[c] || !withinEstimates(got, c.want) {
				continue
			}
			if tried[c] = true; !moving || cs.seat(c.got, tried) {
				c.got = got
				return true
			}
		}
	}
	return false
}

// difference describes how the engine's rows differ from the model's, in any order. It is empty if they agree.
func difference(lines []string, want []row) string {
	alike := map[string]candidates{}
	for _, r := range want {
		exact := exactPart(r.fields)
		alike[exact] = append(alike[exact], &candidate{want: r.fields})
	}
	var extra, missing []string
	for _, line := range lines {
		if got, _ := parseObject(line); !alike[exactPart(got)].seat(got, map[*candidate]bool{}) {
			extra = append(extra, spell(got))
		}
	}
	for _, rows := range alike {
		for _, c := range rows {
			if c.got == nil {
				missing = append(missing, spell(c.want))
			}
		}
	}
	return firstFew("wrong", extra, len(lines)) + firstFew("missing", missing, len(want))
}

func firstFew(what string, rows []string, of int) string {
	if len(rows) == 0 {
		return ""
	}
	slices.Sort(rows)
	return fmt.Sprintf("\n%d of %d rows are %s:\n  %s", len(rows), of, what, strings.Join(rows[:min(len(rows), 4)], "\n  "))
}
