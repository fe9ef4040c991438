package lawtest

import (
	"slices"
)

// window picks one that makes the answer independent of arrival time.
func (j *randomJob) window(d *draft, sessions bool) window {
	var w window
	switch {
	case (d.windowed || d.totals) && j.oneIn(2):
	case !d.timed || j.oneIn(6):
		w.all = true
	case sessions && j.oneIn(3):
		w.gap = pick(j.dice, j.calendar.gaps...)
	default:
		w = pick(j.dice, j.calendar.windows...)
	}
	w.emit = pick(j.dice, "", "", "", "changed", "changed", "all")
	return w
}

// reduce notes that the stream is now a reducer's rows.
func (d *draft) reduce(w window) {
	d.totals = w.all || w.over == 0 && w.gap == 0 && d.totals
	d.timed, d.windowed = !d.totals, !d.totals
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
	m := measures[0]
	if len(measures) > 1 || m.function == "quantile" || m.function == "approx_distinct" || m.function == "count" && m.argument.text != "" {
		d.add(aggregateStep(by, w, measures...))
	} else {
		d.add(measureStep(by, w, m))
	}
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
	d.add(foldStep(by, as, constant("1"), update))
	d.reduce(window{all: true})
	d.keepKey(by)
	d.put(as, amounts)
}

func (j *randomJob) addDedupe(d *draft) {
	if by := j.key(d, 1+j.IntN(3)); d.ordered && len(by) > 0 {
		d.add(dedupeStep(by))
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

func (j *randomJob) joinKey(d *draft) string {
	name, ok := j.column(d, keys, words, counts)
	if !ok {
		name = j.name("one")
		d.add(setStep(name, constant("1")))
		d.put(name, counts)
	}
	return name
}

func (j *randomJob) addJoin(d *draft) {
	const mostFeeds = 4
	if len(j.input) >= mostFeeds {
		return
	}
	right := j.source(pick(j.dice, 8, 30, 60))
	j.grow(&right, j.IntN(3))
	leftKey, rightKey := j.joinKey(d), j.joinKey(&right)
	if slices.Contains(right.names(d.contentOf(leftKey)), leftKey) {
		rightKey = leftKey
	}
	for _, side := range []*draft{d, &right} {
		// An unmatched row can only tell which names clash if the plan knows the other side's fields.
		if side.open {
			side.add(selectStep(side.names()))
		}
	}
	spec := join{
		with: right.steps, left: d.names(), right: right.names(), leftKey: leftKey, rightKey: rightKey,
		kind: pick(j.dice, "inner", "left", "right", "full"),
	}
	switch {
	case !d.timed || !right.timed || j.oneIn(6):
		spec.window.all = true
	case j.oneIn(2):
		spec.within = pick(j.dice, j.calendar.gaps...)
	default:
		spec.window = pick(j.dice, j.calendar.windows...)
	}
	d.add(joinStep(spec))
	d.joined(spec, &right)
}

func (d *draft) joined(spec join, right *draft) {
	for _, c := range right.columns {
		if name := spec.rightName(c.name); name != "" {
			d.put(name, c.content)
		}
	}
	if d.contentOf(spec.leftKey) != right.contentOf(spec.rightKey) {
		d.put(spec.leftKey, keys)
	}
	if spec.kind != "inner" {
		for _, name := range d.names(words) {
			d.put(name, keys)
		}
	}
	d.open = false
	if d.reduce(spec.window); spec.window.over > 0 {
		d.putWindow()
	}
	if spec.within > 0 {
		d.timed, d.windowed, d.totals = true, false, false
	}
}
