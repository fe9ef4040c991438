package lawtest

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"math/big"
	"slices"
	"strings"
	"time"
)

// measure is one result of an aggregation. The argument of count() has no text.
type measure struct {
	name, function string
	argument       expression
}

const quantileAsked = 0.9

func (m measure) call() string {
	if m.function == "quantile" {
		return fmt.Sprintf("quantile(%s, %v)", m.argument.text, quantileAsked)
	}
	return m.function + "(" + m.argument.text + ")"
}

// take returns what a record gives the measure, which is nil if it is skipped.
func (m measure) take(fields object) (any, error) {
	if m.argument.text == "" {
		return true, nil
	}
	v, err := m.argument.eval(fields)
	switch {
	case err != nil || v == nil || m.function == "count" && v == false:
		return nil, err
	case slices.Contains([]string{"sum", "avg", "min", "max", "quantile"}, m.function):
		return asNumber(v)
	}
	return v, nil
}

func (m measure) over(rows []row, revised bool) any {
	if m.function == "first" || m.function == "last" {
		rows = inTimeOrder(rows)
	}
	values, different := []any{}, map[string]bool{}
	for _, r := range rows {
		if v, _ := m.take(r.fields); v != nil {
			values, different[keyText(v)] = append(values, v), true
		}
	}
	switch m.function {
	case "count":
		return integer(len(values))
	case "distinct":
		return integer(len(different))
	case "approx_distinct":
		return around(float64(len(different)), float64(len(different)), 0.05)
	case "collect":
		if revised {
			slices.SortFunc(values, compareValues)
		}
		return values
	}
	if len(values) == 0 {
		return nil
	}
	return m.ofSome(values)
}

func (m measure) ofSome(values []any) any {
	switch m.function {
	case "first":
		return values[0]
	case "last":
		return values[len(values)-1]
	case "min":
		return slices.MinFunc(values, compareValues)
	case "max":
		return slices.MaxFunc(values, compareValues)
	case "quantile":
		// Any value between the two nearest ranks is the quantile by some definition.
		slices.SortFunc(values, compareValues)
		rank := quantileAsked * float64(len(values)-1)
		return around(asFloat(values[int(rank)].(*big.Rat)), asFloat(values[int(math.Ceil(rank))].(*big.Rat)), 0.01+1e-9)
	}
	total := new(big.Rat)
	for _, v := range values {
		total.Add(total, v.(*big.Rat))
	}
	if m.function == "sum" {
		return total
	}
	mean := asFloat(total.Quo(total, integer(len(values))))
	return around(mean, mean, 1e-12)
}

func around(low, high, share float64) estimate {
	return estimate{low - math.Abs(low)*share, high + math.Abs(high)*share}
}

// keyFields writes a key as a number only if it always came as one.
func keyFields(rows []row, by []string) object {
	fields := object{}
	for _, name := range by {
		for _, r := range rows {
			if _, isText := fields[name].(string); !isText {
				fields[name] = r.fields[name]
			}
		}
	}
	return fields
}

func byOption(by []string) []string {
	if len(by) == 0 {
		return nil
	}
	return []string{"by: " + list(by)}
}

func flow(name string, options ...[]string) string {
	return name + ": {" + strings.Join(slices.Concat(options...), ", ") + "}"
}

func (m *model) reduced(t tally) stream {
	t.keepsRows = true
	m.tallies = append(m.tallies, t)
	return stream{t.out, true}
}

// measureStep is the step that has the name of its one measure, whose argument is a field.
func measureStep(by []string, w window, m measure) step {
	own := []string{"as: " + m.name}
	if m.argument.text != "" {
		own = append(own, "of: "+m.argument.text)
	}
	return step{flow(m.function, own, byOption(by), w.options()), aggregateStep(by, w, m).run}
}

func aggregateStep(by []string, w window, measures ...measure) step {
	var into []string
	for _, m := range measures {
		into = append(into, fmt.Sprintf("%s: '%s'", m.name, m.call()))
	}
	text := nest("aggregate", slices.Concat(byOption(by), w.options(), []string{nest("into", into...)})...)
	return step{text, func(m *model, in stream) stream {
		good := slices.DeleteFunc(slices.Clone(in.rows), func(r row) bool {
			return slices.ContainsFunc(measures, func(m measure) bool {
				_, err := m.take(r.fields)
				return err != nil
			})
		})
		t := tally{in: in, dead: len(in.rows) - len(good)}
		for _, g := range w.groups(good, by) {
			fields := keyFields(g.rows, by)
			for _, m := range measures {
				fields[m.name] = m.over(g.rows, in.revised)
			}
			result := g.window.result(fields)
			result.key = g.key
			t.out = append(t.out, result)
		}
		return m.reduced(t)
	}}
}

func foldStep(by []string, as string, start, update expression) step {
	text := flow("fold", byOption(by), []string{"as: " + as, "start: '" + start.text + "'", "update: '" + update.text + "'"})
	return step{text, func(m *model, in stream) stream {
		t := tally{in: in}
		for _, g := range (window{all: true}).groups(in.rows, by) {
			var state any
			var folded []row
			for _, r := range g.rows {
				before := state
				if before == nil {
					before, _ = start.eval(nil)
					folded = nil
				}
				if next, err := update.eval(r.with("state", before).fields); err != nil {
					t.dead++
				} else {
					state, folded = next, append(folded, r)
				}
			}
			if state != nil {
				t.out = append(t.out, row{fields: keyFields(folded, by), key: g.key}.with(as, state))
			}
		}
		return m.reduced(t)
	}}
}

func dedupeStep(by []string) step {
	text := flow("dedupe", byOption(by))
	return step{text, func(m *model, in stream) stream {
		seen := map[string]bool{}
		return eachRow(text, func(_ *model, r row) ([]row, error) {
			key := keyOf(r.fields, by)
			first := !seen[key] || key == keyOf(nil, by)
			seen[key] = true
			return keepIf(first, r), nil
		}).run(m, in)
	}}
}

func topStep(n int, order, by []string, ties bool, w window) step {
	byOrder := func(a, b row) int {
		for _, term := range order {
			name, descending := strings.CutSuffix(term, " desc")
			x, y := a.fields[name], b.fields[name]
			switch {
			case x == nil && y == nil:
			case x == nil:
				return 1
			case y == nil:
				return -1
			case compareValues(x, y) == 0:
			case descending:
				return compareValues(y, x)
			default:
				return compareValues(x, y)
			}
		}
		return 0
	}
	text := flow("top", []string{fmt.Sprintf("n: %d, order: %s, ties: %t", n, list(order), ties)}, byOption(by), w.options())
	return step{text, func(m *model, in stream) stream {
		t := tally{in: in}
		for _, g := range w.groups(in.rows, by) {
			slices.SortFunc(g.rows, func(a, b row) int {
				return cmp.Or(byOrder(a, b), strings.Compare(a.key, b.key))
			})
			rank := 0
			for i, r := range g.rows {
				if !ties || i == 0 || byOrder(g.rows[i-1], r) != 0 {
					rank = i + 1
				}
				if rank > n {
					break
				}
				ranked := g.window.result(r.with("rank", integer(rank)).fields)
				if w.over == 0 {
					ranked.fields = r.with("rank", integer(rank)).fields
				}
				t.out = append(t.out, ranked)
			}
		}
		return m.reduced(t)
	}}
}

// join pairs two streams whose fields are known.
type join struct {
	with              chain
	left, right       []string
	leftKey, rightKey string
	kind              string
	window            window
	within            time.Duration
}

// rightName is what a field of the right side is called in a pair. It is empty for one that is left out.
func (j join) rightName(name string) string {
	if name == j.rightKey || j.window.over > 0 && strings.HasPrefix(name, "window_") {
		return ""
	}
	if slices.Contains(j.left, name) {
		for slices.Contains(j.left, name) || slices.Contains(j.right, name) {
			name += "_right"
		}
	}
	return name
}

// pair takes the zero row for a side that has no match.
func (j join) pair(left, right row, s span) row {
	fields := object{j.leftKey: right.fields[j.rightKey]}
	maps.Copy(fields, left.fields)
	for name, v := range right.fields {
		if name = j.rightName(name); name != "" {
			fields[name] = v
		}
	}
	joined := s.result(fields)
	if j.within > 0 {
		// A pair has the time at which it is complete, and a lone row the last at which it could have had a match.
		if joined.time = inTimeOrder([]row{left, right})[1].time; left.fields == nil || right.fields == nil {
			joined.time = joined.time.Add(j.within)
		}
	}
	return joined
}

func joinStep(j join) step {
	options := append(j.window.options(), fmt.Sprintf("by: {%s: %s}", j.leftKey, j.rightKey), "kind: "+j.kind)
	if j.within > 0 {
		options, j.window = append(options, fmt.Sprint("within: ", j.within)), window{all: true}
	}
	return step{nest("join", append(options, nest("with", j.with.text()))...), func(m *model, in stream) stream {
		second := j.with.run(m, stream{})
		t := tally{in: stream{slices.Concat(in.rows, second.rows), in.revised || second.revised}}
		lefts, rights := j.window.groups(in.rows, []string{j.leftKey}), j.window.groups(second.rows, []string{j.rightKey})
		for _, r := range in.rows {
			if r.fields[j.leftKey] == nil && j.kind != "left" && j.kind != "full" {
				t.filtered++
			}
		}
		for _, r := range second.rows {
			if r.fields[j.rightKey] == nil && j.kind != "right" && j.kind != "full" {
				t.filtered++
			}
		}
		partners := func(r row, g group, others []group) []row {
			at := slices.IndexFunc(others, func(other group) bool { return other.key == g.key && other.window == g.window })
			if at < 0 || g.key == keyOf(nil, []string{j.leftKey}) {
				return nil
			}
			return slices.DeleteFunc(slices.Clone(others[at].rows), func(other row) bool {
				return j.within > 0 && r.time.Sub(other.time).Abs() > j.within
			})
		}
		for _, g := range lefts {
			for _, left := range g.rows {
				found := partners(left, g, rights)
				for _, right := range found {
					t.out = append(t.out, j.pair(left, right, g.window))
				}
				if len(found) == 0 && (j.kind == "left" || j.kind == "full") {
					t.out = append(t.out, j.pair(left, row{}, g.window))
				}
			}
		}
		for _, g := range rights {
			for _, right := range g.rows {
				if len(partners(right, g, lefts)) == 0 && (j.kind == "right" || j.kind == "full") {
					t.out = append(t.out, j.pair(row{}, right, g.window))
				}
			}
		}
		return m.reduced(t)
	}}
}
