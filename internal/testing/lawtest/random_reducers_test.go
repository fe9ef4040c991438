package lawtest

import (
	"slices"
	"time"
)

// window picks one. Unless the job is stepped, it makes the answer independent of arrival time.
func (j *randomJob) window(d *draft, sessions bool) window {
	var w window
	switch {
	case (d.windowed || d.totals) && j.oneIn(2):
	case !d.timed || j.oneIn(6) || j.stepped && j.oneIn(5):
		w.all = true
	case j.stepped && !d.revised && j.oneIn(10):
		w.over, w.perBatch = steppedBatch, true
	case sessions && j.oneIn(3):
		w.gap = pick(j.dice, j.calendarOf(d).gaps...)
	default:
		w = j.fixedWindow(d)
	}
	w.emit = j.emit()
	return w
}

func (j *randomJob) calendarOf(d *draft) calendar {
	if d.arrival {
		return arrivals
	}
	return j.calendar
}

func (j *randomJob) fixedWindow(d *draft) window {
	w := pick(j.dice, j.calendarOf(d).windows...)
	// Which closed sliding windows in event time are still held depends on the core that has each key.
	if w.every > 0 && j.stepped && j.punctual && !d.arrival {
		return j.fixedWindow(d)
	}
	return w
}

func (j *randomJob) emit() string { return pick(j.dice, "", "", "", "changed", "changed", "all") }

// ttl picks one for a step that keeps its keys for good without it.
func (j *randomJob) ttl(d *draft) time.Duration {
	if !j.stepped || d.revised {
		return 0
	}
	return pick(j.dice, 0, lapse)
}

// reduce notes that the stream is now a reducer's rows.
func (d *draft) reduce(w window) {
	d.totals = w.all || w.over == 0 && w.gap == 0 && d.totals
	d.timed, d.windowed = !d.totals, !d.totals
	d.arrival = d.arrival || w.perBatch
	d.revised, d.ordered, d.unique, d.keyed = true, false, nil, false
}

func (d *draft) putWindow() {
	d.put("window_start", stamps)
	d.put("window_end", stamps)
}

// keepKey leaves only the fields of a reducer's key.
func (d *draft) keepKey(by []string) {
	d.drop(slices.DeleteFunc(d.names(), func(name string) bool { return slices.Contains(by, name) })...)
	d.open, d.keyed = false, len(by) == len(d.names(words))
}

func (j *randomJob) key(d *draft, fields int) (by []string) {
	for range fields {
		if name, ok := j.column(d, keys, words, counts); ok && !slices.Contains(by, name) {
			by = append(by, name)
		}
	}
	return by
}

func (j *randomJob) measure(d *draft) (measure, content) {
	functions := []string{"count", "sum", "sum", "min", "max", "avg", "distinct", "collect", "quantile", "approx_distinct"}
	if d.ordered {
		functions = append(functions, "first", "last")
	}
	function, takes := pick(j.dice, functions...), []content{counts, amounts, dirtyAmounts}
	switch {
	case function == "min" || function == "max":
		takes = append(takes, moments)
	case function == "collect" && !d.ordered && !d.revised:
		function = "sum"
	case function == "collect" && d.revised:
		takes = []content{counts, words}
	case slices.Contains([]string{"count", "distinct", "approx_distinct", "collect", "first", "last"}, function):
		takes = append(takes, keys, words)
	}
	from, ok := j.column(d, takes...)
	if !ok || j.oneIn(5) {
		return measure{name: j.name("count"), function: "count"}, counts
	}
	m, result := measure{j.name(function), function, field(from)}, d.contentOf(from)
	switch function {
	case "count", "distinct":
		result = counts
	case "avg", "quantile", "approx_distinct":
		m.name, result = j.name(estimatePrefix), opaque
	case "collect":
		result = opaque
		if d.contentOf(from) != amounts && d.contentOf(from) != dirtyAmounts {
			result = lists
		}
	}
	return m, result
}

func (j *randomJob) addAggregate(d *draft) {
	by, w := j.key(d, pick(j.dice, 0, 1, 1, 1, 2)), j.window(d, true)
	var measures []measure
	var results []column
	for range pick(j.dice, 1, 1, 2, 4) {
		m, result := j.measure(d)
		if condition, ok := j.condition(d); ok && m.function == "count" && j.oneIn(3) {
			m.argument = condition
		}
		measures, results = append(measures, m), append(results, column{m.name, result})
	}
	isCount := func(m measure) bool { return m.function == "count" }
	if (d.arrival || w.perBatch) && !w.all && len(by) == 0 && slices.ContainsFunc(measures, isCount) {
		return // it would give a row for a window with no record
	}
	input := *d
	d.addVaried(func() step {
		w.emit = j.emit()
		if w.all {
			w.ttl = j.ttl(&input)
		}
		m := measures[0]
		hasNoStep := m.function == "quantile" || m.function == "approx_distinct" || isCount(m) && m.argument.text != ""
		if len(measures) > 1 || hasNoStep {
			return aggregateStep(by, w, measures...)
		}
		return measureStep(by, w, m)
	})
	d.reduce(w)
	d.keepKey(by)
	if d.columns = append(d.columns, results...); d.windowed {
		d.putWindow()
	}
}

func (j *randomJob) addFold(d *draft) {
	from, ok := j.column(d, counts, amounts, dirtyAmounts)
	if !ok || !d.ordered {
		return
	}
	state, x := field("state"), field(from)
	update := binary(state, "+", x)
	if d.contentOf(from) == counts {
		mixed := binary(binary(binary(state, "*", constant("3")), "+", x), "%", constant("101"))
		update = pick(j.dice, update, mixed, conditional(binary(x, "==", constant("0")), constant("null"), mixed))
	}
	by, as := j.key(d, j.IntN(3)), j.name("fold")
	var ttl time.Duration
	if d.contentOf(from) != dirtyAmounts {
		ttl = j.ttl(d) // the manual does not say whether a dead letter keeps its key alive
	}
	d.add(foldStep(by, as, constant("1"), update, ttl))
	d.reduce(window{all: true})
	d.keepKey(by)
	d.put(as, amounts)
}

func (j *randomJob) addDedupe(d *draft) {
	if by := j.key(d, 1+j.IntN(3)); d.ordered && len(by) > 0 {
		input := *d
		d.addVaried(func() step { return dedupeStep(by, j.ttl(&input)) })
	}
}

func (j *randomJob) addTop(d *draft) {
	first, ok := j.column(d, counts, amounts, moments, words)
	if !ok {
		return
	}
	w := j.window(d, false)
	// No order is promised between the rows that one key has in different windows.
	keyed := d.keyed && (!d.windowed || !w.all && w.over == 0)
	order, ties := []string{first + pick(j.dice, "", " desc")}, j.oneIn(3) || !keyed && d.unique == nil
	if !ties {
		order = append(order, d.unique...)
	}
	d.add(topStep(pick(j.dice, 1, 2, 5), order, j.key(d, j.IntN(2)), ties, w))
	d.reduce(w)
	if d.put("rank", counts); w.over > 0 {
		d.putWindow()
	}
}
