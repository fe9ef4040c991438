package lawtest

import (
	"regexp"
	"slices"
	"strings"
)

// editing is what an edit needs to know of a step.
type editing struct {
	// before describes the stream that comes in. It is nil where nothing may be put between this step and the last.
	before *draft
	// optional says that later steps can do without this one.
	optional bool
	// vary makes the step again, with other options that keep its state.
	vary     func() step
	branches []chain
}

// edit is a change to a chain.
type edit struct {
	what string
	// kept says that the manual promises to keep the state through it, as long as it deletes no step that has any.
	kept bool
	// apply returns nil if it does not suit the chain. It leaves the chain as it is.
	apply func(c chain) chain
}

const varied = "options are changed"

// randomEdit picks a change to the job's steps.
func (j *randomJob) randomEdit() edit {
	inBranch := func(what string, kept bool, apply func(c chain) chain) edit {
		return edit{what, kept, func(c chain) chain { return j.inSomeBranch(c, apply) }}
	}
	reducerAdded := inBranch("a reducer is put before a sink", true, j.reduceBeforeSink)
	return pick(j.dice,
		inBranch("a stateless step is added", true, j.insertStateless),
		inBranch("a stateless step is added", true, j.insertStateless),
		inBranch("a step is removed", true, j.removeOptional),
		inBranch("a stateless step is changed", true, j.replaceOptional),
		inBranch(varied, true, j.varyOptions),
		reducerAdded, reducerAdded,
		inBranch("the last reducer is taken out", true, j.removeLastReducer),
		inBranch("a top is put among the steps", false, j.insertTop),
		inBranch("the last steps are written anew", true, j.regrow),
		inBranch("a sink is added", true, j.insertSink),
		inBranch("a sink gets another destination", true, j.moveSink),
		edit{"a branch is added or removed", true, j.refork},
		edit{"a union is added", false, j.insertUnion},
	)
}

func (j *randomJob) inSomeBranch(c chain, apply func(c chain) chain) chain {
	fork := c[len(c)-1]
	if fork.branches == nil || j.oneIn(3) {
		return apply(c)
	}
	branches, i := slices.Clone(fork.branches), j.IntN(len(fork.branches))
	branches[i] = apply(branches[i])
	if branches[i] == nil {
		return nil
	}
	return withFork(c, len(c)-1, branches...)
}

// withFork puts a fork in the place of the steps from one on.
func withFork(c chain, at int, branches ...chain) chain {
	fork := forkStep(branches...)
	fork.before = c[at].before
	return splice(c, at, len(c), fork)
}

func splice(c chain, from, to int, steps ...step) chain {
	return slices.Concat(c[:from], steps, c[to:])
}

// place picks a step that passes a test, if any does.
func (j *randomJob) place(c chain, test func(s step) bool) (int, bool) {
	var places []int
	for i, s := range c {
		if s.before != nil && test(s) {
			places = append(places, i)
		}
	}
	if len(places) == 0 {
		return 0, false
	}
	return pick(j.dice, places...), true
}

// anyPlace prefers the places where a reducer's rows pass.
func (j *randomJob) anyPlace(c chain) int {
	at, found := j.place(c, func(s step) bool { return s.before.revised })
	if !found || j.oneIn(3) {
		at, _ = j.place(c, func(step) bool { return true })
	}
	return at
}

// streamBefore returns a draft with no steps, to grow from a place.
func (j *randomJob) streamBefore(s step) *draft {
	d := *s.before
	if j.shuffled {
		d.ordered, d.unique, d.keyed = false, nil, false
	}
	return &d
}

// insert puts in steps that leave the stream fit for the later ones.
func (j *randomJob) insert(c chain, at int, add func(*draft)) chain {
	d := j.streamBefore(c[at])
	j.move(d, add)
	if len(d.steps) == 0 {
		return nil
	}
	d.steps[0].optional = true
	return splice(c, at, at, d.steps...)
}

// addIncrement changes the values of a field, but not what kind they are.
func (j *randomJob) addIncrement(d *draft) {
	if name, ok := j.column(d, counts, amounts); ok && !slices.Contains(d.unique, name) && name != "id" {
		d.add(setStep(name, binary(field(name), "+", constant(pick(j.dice, "1", "2")))))
	}
}

func (j *randomJob) statelessMove() func(*draft) {
	return pick(j.dice, j.addFilter, j.addFilter, j.addIncrement, j.addDayAndHour)
}

func (j *randomJob) insertStateless(c chain) chain {
	return j.insert(c, j.anyPlace(c), j.statelessMove())
}

func (j *randomJob) insertSink(c chain) chain { return j.insert(c, j.anyPlace(c), j.addTable) }

func (j *randomJob) removeOptional(c chain) chain {
	at, ok := j.place(c, func(s step) bool { return s.optional })
	if !ok {
		return nil
	}
	return splice(c, at, at+1)
}

func (j *randomJob) replaceOptional(c chain) chain {
	at, ok := j.place(c, func(s step) bool { return s.optional && s.id == "" })
	if !ok {
		return nil
	}
	longer := j.insert(c, at, j.statelessMove())
	if longer == nil {
		return nil
	}
	return splice(longer, at+1, at+2)
}

func (j *randomJob) varyOptions(c chain) chain {
	at, ok := j.place(c, func(s step) bool { return s.vary != nil })
	if !ok {
		return nil
	}
	s := c[at].vary()
	s.id, s.editing = c[at].id, c[at].editing
	return splice(c, at, at+1, s)
}

// needsOrder finds steps whose answer is only fixed by an order of the rows.
var needsOrder = regexp.MustCompile(`first|last|collect|fold|dedupe|ties: false|max_rows`)

// insertTop puts in a top that follows the windows of a reducer's rows.
func (j *randomJob) insertTop(c chain) chain {
	at, ok := j.place(c, func(s step) bool { return s.before.windowed || s.before.totals })
	// A later join would have to know of the field rank.
	if !ok || needsOrder.MatchString(c[at:].text()) || strings.Contains(c[at:].text(), "join:") {
		return nil
	}
	j.shuffled = true
	return j.insert(c, at, func(d *draft) {
		if order, ok := j.column(d, counts, amounts); ok {
			d.add(topStep(pick(j.dice, 1, 2), []string{order + " desc"}, nil, true, window{}))
		}
	})
}

// insertUnion merges in the first steps over other input, with the steps that have the state on either side.
func (j *randomJob) insertUnion(c chain) chain {
	at := j.anyPlace(c)
	// The new input starts with times whose windows a punctual job has dropped.
	if j.punctual || needsOrder.MatchString(c[at:].text()) {
		return nil
	}
	first := c[:at]
	second, ok := j.twin(first)
	if !ok {
		return nil
	}
	if j.oneIn(2) {
		first, second = second, first
	}
	j.shuffled = true
	return slices.Concat(first, chain{unionStep(second)}, c[at:])
}

// replaceTail writes the steps from a place on anew, up to the sink that ends the chain.
func (j *randomJob) replaceTail(c chain, at int, add func(*draft)) chain {
	sink := c[len(c)-1]
	if sink.branches != nil {
		return nil
	}
	d := j.streamBefore(c[at])
	add(d)
	j.move(d, func(d *draft) { d.add(sink) })
	return splice(c, at, len(c), d.steps...)
}

func (j *randomJob) reduceBeforeSink(c chain) chain {
	return j.replaceTail(c, len(c)-1, func(d *draft) { j.move(d, pick(j.dice, j.addTop, j.addAggregate)) })
}

func (j *randomJob) removeLastReducer(c chain) chain {
	for at, s := range slices.Backward(c) {
		if s.before != nil && s.id != "" && s.name() != "time" {
			return j.replaceTail(c, at, func(*draft) {})
		}
	}
	return nil
}

func (j *randomJob) regrow(c chain) chain {
	return j.replaceTail(c, j.anyPlace(c), func(d *draft) { j.grow(d, 1+j.IntN(2)) })
}

func (j *randomJob) moveSink(c chain) chain {
	at, ok := j.place(c, func(s step) bool { return s.name() == "table" })
	if !ok {
		return nil
	}
	moved := tableStep(j.name("out"))
	moved.editing = c[at].editing
	return splice(c, at, at+1, moved)
}

// refork moves the last steps into a fork with a new branch, or leaves just one branch of a fork.
func (j *randomJob) refork(c chain) chain {
	last := len(c) - 1
	if branches := c[last].branches; branches != nil {
		return splice(c, last, len(c), pick(j.dice, branches...)...)
	}
	at := j.anyPlace(c)
	branches := []chain{c[at:], j.branch(*j.streamBefore(c[at]))}
	if j.oneIn(2) {
		slices.Reverse(branches)
	}
	return withFork(c, at, branches...)
}
