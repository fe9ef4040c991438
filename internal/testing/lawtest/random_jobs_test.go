package lawtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// content says what a field holds, and so which steps can take it.
type content int

const (
	keys         content = iota // numbers and text in mixed spellings, and nulls
	words                       // text that spells no number, and is never null
	counts                      // small whole numbers
	amounts                     // exact numbers of any size
	dirtyAmounts                // amounts, and text that is no number
	lists                       // of keys
	moments                     // epoch milliseconds
	stamps                      // times in any spelling
	opaque
)

type column struct {
	name    string
	content content
}

// draft is a chain of steps with what is known of its output.
type draft struct {
	steps   chain
	columns []column
	// timed rows have an event time. Of a reducer's rows, windowed ones have a window and totals have no time at all.
	timed, windowed, totals bool
	// arrival says that the time of timed rows is not an event time, but that of their batch.
	arrival bool
	// revised rows come from a reducer, and ordered ones from one receiver.
	revised, ordered bool
	// open says that the input decides which fields there are.
	open bool
	// openJoin says that a join has left it to the input which names end in _right. With namesLone, a later step
	// would change the names of a lone right record by using one.
	openJoin, namesLone bool
	// unique names fields that order the rows fully. With keyed, the text of their key does so within their window.
	unique []string
	keyed  bool
}

func (d *draft) names(of ...content) (names []string) {
	for _, c := range d.columns {
		if len(of) == 0 || slices.Contains(of, c.content) {
			names = append(names, c.name)
		}
	}
	return names
}

func (d *draft) contentOf(name string) content {
	return d.columns[slices.Index(d.names(), name)].content
}

func (d *draft) drop(names ...string) {
	d.columns = slices.DeleteFunc(slices.Clone(d.columns), func(c column) bool { return slices.Contains(names, c.name) })
	if slices.ContainsFunc(d.unique, func(name string) bool { return slices.Contains(names, name) }) {
		d.unique = nil
	}
}

func (d *draft) put(name string, c content) {
	d.drop(name)
	d.columns = append(d.columns, column{name, c})
}

func (d *draft) add(s step) { d.steps = append(slices.Clip(d.steps), s) }

// addVaried adds a step that an edit may make again, with other options that keep its state.
func (d *draft) addVaried(vary func() step) {
	s := vary()
	s.vary = vary
	d.add(s)
}

// style says what a job may be like.
type style struct {
	// punctual says that no record is late, and that windows are dropped as soon as they close.
	punctual bool
	// stepped says that the test moves the clock and cuts the batches, so that the answer may depend on both. Such a
	// job is small, and its steps that remember anything have ids.
	stepped bool
	// small keeps the input short.
	small bool
}

// randomJob is a job with its input.
type randomJob struct {
	dice
	style
	zone     *time.Location
	calendar calendar
	steps    chain
	input    map[string][]string
	named    int
	// frozen says that the model does not know when the job drops some rows, and so cannot follow an edit.
	frozen bool
	// shuffled says that an edit has put in a union or a top, so that no step may count on an order any more.
	shuffled bool
}

func (d dice) zone() *time.Location {
	zone, _ := time.LoadLocation(pick(d, "UTC", "Asia/Shanghai", "Asia/Kolkata", "Europe/Paris", "America/New_York"))
	return zone
}

func newRandomJob(d dice, s style) *randomJob {
	for {
		j := &randomJob{dice: d, style: s, zone: d.zone(), calendar: pick(d, calendars...)}
		j.input = map[string][]string{"labels": labels}
		main := j.source(pick(d, 12, 40, 40, 150, 150, 400, 2500))
		j.grow(&main, 1+d.IntN(5))
		j.finish(&main)
		j.steps = main.steps
		if !j.tooBig() && (j.stepped || !j.answer(j.input).missesField) {
			return j
		}
	}
}

func (j *randomJob) tooBig() bool {
	mostRows := 6000
	if j.small {
		mostRows = 250
	}
	return slices.ContainsFunc(j.answer(j.input).tallies, func(t tally) bool { return len(t.out) > mostRows })
}

// hasResults reports whether some sink gets a reducer's rows.
func (j *randomJob) hasResults() bool {
	tables := slices.Collect(maps.Values(j.answer(j.input).tables))
	return slices.ContainsFunc(tables, func(s stream) bool { return s.revised && len(s.rows) > 0 })
}

func (j *randomJob) text() string {
	return fmt.Sprintf("timezone: %s\n%s\n", j.zone, nest("steps", j.steps.text()))
}

func (j *randomJob) answer(input map[string][]string) *model {
	m := wholeRun(j.zone, input)
	j.steps.run(m, stream{})
	return m
}

// filterOnRows returns the place of a filter that gets a reducer's rows, or -1.
func (j *randomJob) filterOnRows() int {
	m, s := wholeRun(j.zone, nil), stream{}
	for i, one := range j.steps {
		if s = one.run(m, s); s.revised && strings.HasPrefix(one.text, "filter") {
			return i
		}
	}
	return -1
}

func (j *randomJob) name(prefix string) string {
	j.named++
	return fmt.Sprint(prefix, j.named)
}

// column picks a field with one of these contents, if there is any.
func (j *randomJob) column(d *draft, of ...content) (string, bool) {
	names := d.names(of...)
	if len(names) == 0 {
		return "", false
	}
	return pick(j.dice, names...), true
}

// newFeed makes up an input, and returns its name.
func (j *randomJob) newFeed(records int) string {
	if j.small {
		records = min(records, 10+records/4, 50)
	}
	name := j.name("in")
	j.input[name] = j.records(records, j.calendar, j.punctual)
	return name
}

func (j *randomJob) source(records int) draft {
	name := j.newFeed(records)
	d := draft{
		steps: chain{feedStep(name, "json")}, columns: inputColumns, ordered: true, open: true, unique: []string{"id"},
		timed: j.stepped, arrival: j.stepped,
	}
	if j.oneIn(5) {
		d.steps = chain{feedStep(name, "lines"), parseStep()}
	}
	j.identify(d.steps)
	if j.punctual || !j.oneIn(4) {
		j.move(&d, j.addTime)
	}
	return d
}

// identify gives new ids to the steps that remember anything, if the job is of that style.
func (j *randomJob) identify(steps chain) {
	stateless := []string{"parse", "filter", "set", "split", "explode", "select", "lookup", "union", "fork", "table"}
	for i, s := range steps {
		if j.stepped && !slices.Contains(stateless, s.name()) {
			steps[i].id = j.name("the_" + s.name())
		}
	}
}

// move adds steps that belong together, and notes the stream before them for later edits.
func (j *randomJob) move(d *draft, add func(*draft)) {
	before := *d
	add(d)
	if added := d.steps[len(before.steps):]; len(added) > 0 {
		before.steps = nil
		added[0].before = &before
		j.identify(added)
	}
}

// grow adds steps. A move that does not suit the stream adds none.
func (j *randomJob) grow(d *draft, steps int) {
	moves := []func(*draft){
		j.addFilter, j.addFilter, j.addSet, j.addSet, j.addSplit, j.addExplode, j.addSelect, j.addTime, j.addLookup, j.addUnion,
		j.addAggregate, j.addAggregate, j.addAggregate, j.addAggregate, j.addAggregate, j.addAggregate,
		j.addFold, j.addDedupe, j.addTop, j.addTop, j.addJoin, j.addJoin, j.addTable, j.addDayAndHour, j.addDayAndHour,
	}
	for want := len(d.steps) + steps; len(d.steps) < want; {
		j.move(d, pick(j.dice, moves...))
	}
}

func (j *randomJob) finish(d *draft) {
	if !j.oneIn(6) {
		j.move(d, j.addTable)
		return
	}
	j.move(d, func(d *draft) { d.add(forkStep(j.branch(*d), j.branch(*d))) })
}

func (j *randomJob) branch(d draft) chain {
	d.steps = nil
	j.grow(&d, j.IntN(3))
	j.move(&d, j.addTable)
	return d.steps
}

func (j *randomJob) addTable(d *draft) { d.add(tableStep(j.name("out"))) }

func (j *randomJob) condition(d *draft) (expression, bool) {
	name, ok := j.column(d, keys, words, counts, amounts, dirtyAmounts)
	if !ok {
		return expression{}, false
	}
	switch x := field(name); d.contentOf(name) {
	case keys:
		return binary(x, pick(j.dice, "!=", "!=", "=="), constant(pick(j.dice, "7", `"2"`, "null"))), true
	case words:
		return binary(x, "startsWith", constant(`"a"`)), true
	case counts:
		if j.oneIn(2) {
			return binary(binary(x, "%", constant("2")), "==", constant("1")), true
		}
	}
	return binary(field(name), pick(j.dice, "<", ">"), constant(pick(j.dice, "2", "4", "1.5"))), true
}

func (j *randomJob) addFilter(d *draft) {
	if condition, ok := j.condition(d); ok {
		filter := filterStep(condition)
		filter.optional = true
		d.add(filter)
	}
}

// addDayAndHour adds a field that depends on the job's zone.
func (j *randomJob) addDayAndHour(d *draft) {
	if from, ok := j.column(d, moments, stamps); ok && from != "at" && !strings.HasPrefix(from, "at_") {
		name := j.name("hour")
		d.add(dayAndHourStep(name, from))
		d.put(name, keys)
	}
}

func (j *randomJob) addSet(d *draft) {
	from, ok := j.column(d, counts, amounts, dirtyAmounts)
	if !ok {
		return
	}
	x, result := field(from), amounts
	e := pick(j.dice, binary(x, "*", constant("3")), binary(x, "+", constant("0.1")), binary(constant("1"), "-", x))
	if d.contentOf(from) == counts {
		remainder := binary(x, "%", constant("3"))
		e, result = pick(j.dice, remainder, binary(constant("7"), "%", remainder)), counts
		if d.open && j.oneIn(2) {
			e = binary(binary(field("extra"), "??", constant("0")), "+", x)
		}
	}
	name := pick(j.dice, from, j.name("set"))
	d.add(setStep(name, e))
	d.put(name, result)
}

func (j *randomJob) addSplit(d *draft) {
	if from, ok := j.column(d, words); ok {
		j.addPieces(d, splitStep, from, words)
	}
}

func (j *randomJob) addExplode(d *draft) {
	if from, ok := j.column(d, lists); ok {
		j.addPieces(d, explodeStep, from, keys)
	}
}

func (j *randomJob) addPieces(d *draft, cut func(field, as string) step, from string, pieces content) {
	as := j.name("piece")
	d.add(cut(from, as))
	d.drop(from)
	d.put(as, pieces)
	d.unique, d.keyed = nil, false
}

func (j *randomJob) addSelect(d *draft) {
	for _, name := range d.names() {
		if len(d.columns) > 1 && j.oneIn(4) {
			d.drop(name)
		}
	}
	d.add(selectStep(d.names()))
	d.open = false
}

func (j *randomJob) addTime(d *draft) {
	from, ok := j.column(d, moments, stamps)
	switch {
	case !ok || j.punctual && !d.ordered:
		return
	case j.punctual:
		d.add(timeStep(from, timing{disorder: mostDisorder * j.calendar.tick, idle: ages}))
	default:
		t := timing{idle: pick(j.dice, time.Minute, 10*time.Millisecond), keep: time.Hour}
		if j.stepped {
			t.idle, t.keep = ages, ages
		}
		// When a reducer's rows last came is not for the model to say.
		if j.stepped && !d.revised && j.oneIn(3) {
			t.idle = lapse
		}
		d.addVaried(func() step {
			t.disorder = pick(j.dice, 0, 4*j.calendar.tick, 40*j.calendar.tick)
			return timeStep(from, t)
		})
	}
	d.arrival = false
	d.keyed = d.keyed && !d.windowed
	d.timed, d.windowed, d.totals = true, false, false
}

func (j *randomJob) addLookup(d *draft) {
	if by, ok := j.column(d, keys, counts); ok && !slices.Contains(d.names(), "label") {
		d.add(lookupStep(by, pick(j.dice, "left", "left", "inner")))
		d.put("label", keys)
		d.open = true
	}
}

// addUnion merges in the same steps over other input, so that both streams have the same fields.
func (j *randomJob) addUnion(d *draft) {
	other, ok := j.twin(d.steps)
	if ok {
		d.add(unionStep(other))
		d.ordered, d.unique, d.keyed = false, nil, false
	}
}

// twin returns a chain's steps behind a new feed, if they are simple enough to be written twice.
func (j *randomJob) twin(steps chain) (chain, bool) {
	branches := func(s step) bool { return strings.Contains(s.text, "$RIG") }
	if len(steps) == 0 || !strings.HasSuffix(steps[0].text, "format: json}") || slices.ContainsFunc(steps[1:], branches) {
		return nil, false
	}
	twin := append(chain{feedStep(j.newFeed(pick(j.dice, 10, 100)), "json")}, steps[1:]...)
	j.identify(twin)
	return twin, true
}
