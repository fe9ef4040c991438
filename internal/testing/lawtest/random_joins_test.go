package lawtest

import (
	"slices"
	"strings"
)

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
	if len(j.input) >= mostFeeds || d.namesLone {
		return
	}
	right := j.source(pick(j.dice, 8, 30, 60))
	j.grow(&right, j.IntN(3))
	if right.namesLone {
		return
	}
	spec := join{leftKey: j.joinKey(d), rightKey: j.joinKey(&right), kind: pick(j.dice, "inner", "left", "right", "full")}
	if slices.Contains(right.names(d.contentOf(spec.leftKey)), spec.leftKey) {
		spec.rightKey = spec.leftKey
	}
	// With such names on either side, the plan could not tell from a later step which names of a lone record clash.
	clashed := slices.ContainsFunc(slices.Concat(d.names(), right.names()), func(name string) bool {
		return strings.HasSuffix(name, "_right")
	})
	if j.shuffled {
		d.close() // an edit may have added the field rank
	}
	spec.left, spec.right = j.endSide(d, clashed), j.endSide(&right, clashed)
	spec.with = right.steps
	j.joinWindow(&spec, d, &right)
	if d.ordered && right.ordered && spec.within == 0 && spec.window.every == 0 && j.stepped && j.oneIn(3) {
		spec.maxRows = pick(j.dice, 1, 2, 5)
	}

	left, leftOpen := d.names(), d.open
	d.joined(spec, &right)
	if !leftOpen || spec.kind == "inner" || spec.kind == "left" {
		d.add(joinStep(spec))
		return
	}
	// The plan does not know which names of a lone right record clash, but for those that a later step uses.
	renamed := slices.DeleteFunc(d.names(), func(name string) bool {
		return slices.Contains(left, name) || slices.Contains(right.names(), name)
	})
	if j.oneIn(2) {
		d.add(joinStep(spec))
		d.drop(renamed...)
		d.namesLone = true
		return
	}
	renamed = slices.DeleteFunc(renamed, func(name string) bool { return !strings.HasSuffix(name, "_right") })
	for _, name := range renamed {
		if !strings.HasPrefix(name, "window_") && j.oneIn(2) {
			d.drop(name)
		} else {
			spec.left = append(spec.left, strings.TrimSuffix(name, "_right"))
		}
	}
	d.add(joinStep(spec))
	d.close()
}

// endSide may end a side with select, and does if it must. It returns the side's fields, if the plan knows them.
func (j *randomJob) endSide(side *draft, must bool) []string {
	if side.open && (must || side.openJoin || j.oneIn(2)) {
		side.close()
	}
	if side.open {
		return nil
	}
	return side.names()
}

// close makes the stream's fields known to the plan.
func (d *draft) close() {
	d.add(selectStep(d.names()))
	d.open, d.openJoin = false, false
}

func (j *randomJob) joinWindow(spec *join, left, right *draft) {
	// When the rows of `within` are dropped is more than the model knows.
	drops := j.stepped && (j.punctual || left.arrival)
	switch {
	case !left.timed || !right.timed || left.arrival != right.arrival || j.oneIn(6):
		spec.window.all = true
	case j.oneIn(2) && (!drops || j.steps == nil):
		spec.within = pick(j.dice, j.calendarOf(left).gaps...)
		j.frozen = j.frozen || drops
	default:
		spec.window = j.fixedWindow(left)
	}
}

func (d *draft) joined(spec join, right *draft) {
	left := d.names()
	for _, c := range right.columns {
		if name := spec.rightName(c.name, left, right.names()); name != "" {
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
	d.open = d.open || right.open
	d.openJoin = d.open
	d.reduce(spec.window)
	if spec.window.over > 0 {
		d.putWindow()
	}
	if spec.within > 0 {
		d.timed, d.windowed, d.totals = true, false, false
	}
}
