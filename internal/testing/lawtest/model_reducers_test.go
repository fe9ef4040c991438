package lawtest

import (
	"cmp"
	"fmt"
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

func (m measure) goesByTime() bool { return m.function == "first" || m.function == "last" }

func (m measure) hasOrder() bool { return m.goesByTime() || m.function == "collect" }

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
	if m.goesByTime() {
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

func ttlOption(ttl time.Duration) []string {
	if ttl == 0 {
		return nil
	}
	return []string{fmt.Sprint("ttl: ", ttl)}
}

func flow(name string, options ...[]string) string {
	return name + ": {" + strings.Join(slices.Concat(options...), ", ") + "}"
}

// measureStep is the step that has the name of its one measure, whose argument is a field.
func measureStep(by []string, w window, m measure) step {
	own := []string{"as: " + m.name}
	if m.argument.text != "" {
		own = append(own, "of: "+m.argument.text)
	}
	return step{text: flow(m.function, own, byOption(by), w.options()), run: aggregateStep(by, w, m).run}
}

func aggregateStep(by []string, w window, measures ...measure) step {
	var into []string
	for _, m := range measures {
		into = append(into, fmt.Sprintf("%s: '%s'", m.name, m.call()))
	}
	text := nest("aggregate", slices.Concat(byOption(by), w.options(), []string{nest("into", into...)})...)
	return step{text: text, run: func(m *model, in stream) stream {
		good := slices.DeleteFunc(slices.Clone(in.rows), func(r row) bool {
			return slices.ContainsFunc(measures, func(m measure) bool {
				_, err := m.take(r.fields)
				return err != nil
			})
		})
		t := tally{in: in, dead: len(in.rows) - len(good)}
		if w.all && !in.revised && slices.ContainsFunc(measures, measure.hasOrder) {
			m.watermark(in.clocks) // which notes that they are followed
		}
		for _, g := range w.groups(m.holdKeys(good, by, w.ttl), by) {
			fields := keyFields(g.rows, by)
			for _, m := range measures {
				fields[m.name] = m.over(g.rows, in.revised)
			}
			result := g.window.result(fields)
			result.key = g.key
			t.out = append(t.out, result)
		}
		return m.emit(t, w)
	}}
}

func foldStep(by []string, as string, start, update expression, ttl time.Duration) step {
	own := []string{"as: " + as, "start: '" + start.text + "'", "update: '" + update.text + "'"}
	text := flow("fold", byOption(by), ttlOption(ttl), own)
	return step{text: text, run: func(m *model, in stream) stream {
		t := tally{in: in}
		for _, g := range (window{all: true}).groups(m.holdKeys(in.rows, by, ttl), by) {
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
		return m.emit(t, window{all: true})
	}}
}

func dedupeStep(by []string, ttl time.Duration) step {
	text := flow("dedupe", byOption(by), ttlOption(ttl))
	return step{text: text, run: func(m *model, in stream) stream {
		seen := map[string]bool{}
		for _, r := range m.hold(0, nil) {
			seen[keyOf(r.fields, by)] = true
		}
		m.holdKeys(in.rows, by, ttl)
		in.producers = []string{m.step}
		return eachRow(text, func(m *model, r row) ([]row, error) {
			key := keyOf(r.fields, by)
			first := !seen[key] || key == keyOf(nil, by)
			seen[key], r.producer = true, m.step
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
	return step{text: text, run: func(m *model, in stream) stream {
		t := tally{in: in}
		for _, g := range w.groups(m.hold(0, in.rows), by) {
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
		return m.emit(t, w)
	}}
}
