package lawtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

type row struct {
	fields object
	// time is the event time or, without a time step, arrived: the start of the batch that read the record.
	time, arrived time.Time
	window        span
	// key is the identity of a reducer's row within its window.
	key string
	// live says that a reducer still holds the row, and may replace or remove it. Any other row passes only once.
	live bool
	// due is where the watermark must stand for the row to be emitted.
	due time.Time
	// producer is the id of the receiver or reducer that gave the row.
	producer string
	// hours has the fields that would be others in another zone.
	hours []hourField
}

func (r row) with(name string, v any, without ...string) row {
	r.fields = maps.Clone(r.fields)
	for _, name := range without {
		delete(r.fields, name)
	}
	r.fields[name] = v
	return r
}

// stream is what passes a point of the job in one batch: the new records, and all the live rows.
type stream struct {
	rows []row
	// revised says that a running job sees earlier versions of these rows too.
	revised bool
	// producers has the ids of the steps that give the rows, and reducers those of them that can take a row back.
	producers, reducers []string
	clocks              []clockUse
	// lag is how far joins hold the watermark back.
	lag time.Duration
	// unsettled says that the manual leaves open which rows have been emitted so far, as it does once a drain has
	// emitted windows that are still open. The next drain settles that.
	unsettled bool
	// repeats says that a reducer with `emit: all` gives the rows.
	repeats bool
}

func (s stream) with(rows []row) stream {
	s.rows = rows
	return s
}

func (s stream) plus(other stream) stream {
	return stream{
		rows: slices.Concat(s.rows, other.rows), revised: s.revised || other.revised,
		producers: slices.Concat(s.producers, other.producers), reducers: slices.Concat(s.reducers, other.reducers),
		clocks: slices.Concat(s.clocks, other.clocks), lag: max(s.lag, other.lag),
		unsettled: s.unsettled || other.unsettled, repeats: s.repeats || other.repeats,
	}
}

// step is one step, both as a job file has it and as the model runs it.
type step struct {
	text string
	run  func(m *model, in stream) stream
	// id names the step's memory. A step with none remembers nothing from batch to batch.
	id string
	editing
}

func (s step) name() string {
	name, _, _ := strings.Cut(s.text, ":")
	return name
}

func (s step) textWithID() string {
	switch {
	case s.id == "":
		return s.text
	case strings.Contains(s.text, "\n"):
		return s.text + "\n  id: " + s.id
	}
	return strings.Replace(s.text, "{", "{id: "+s.id+", ", 1)
}

type chain []step

func (c chain) text() string {
	var lines []string
	for _, s := range c {
		lines = append(lines, "- "+strings.ReplaceAll(s.textWithID(), "\n", "\n  "))
	}
	return strings.Join(lines, "\n")
}

func (c chain) run(m *model, s stream) stream {
	outer := m.step
	for _, one := range c {
		m.step = one.id
		if one.before != nil && one.before.openJoin {
			m.expect(s, one.before.names())
		}
		s = one.run(m, s)
	}
	m.step = outer
	return s
}

// nest writes lines below a heading.
func nest(heading string, lines ...string) string {
	return heading + ":\n  " + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")
}

func list(names []string) string { return "[" + strings.Join(names, ", ") + "]" }

// model is one batch of a job. With no history and a drain, that is a run over all the input.
type model struct {
	zone  *time.Location
	input map[string][]string
	// The batch reads the rest of the input at began, and ends at now.
	began, now time.Time
	// born is when the job first started.
	born  time.Time
	drain bool
	// cut says that the batch does not end here: reducers take their input, and emit nothing.
	cut bool
	// forgetful says that windows in event time are dropped as soon as they close.
	forgetful bool
	history   history
	// step is the id of the step that is running.
	step string

	// tallies has one for each step that the job's status lists, in that order.
	tallies []tally
	tables  map[string]stream
	// missesField says that a step may name a field which none of its records has. A batch job takes that for a typo.
	missesField bool
	// undecided says that a live row's time was once too far ahead for a time step, and no longer is. Whether the step
	// has taken it depends on when its reducer last sent it, which the model does not know.
	undecided bool
}

func (m *model) expect(in stream, names []string) {
	for _, name := range names {
		has := func(r row) bool {
			_, found := r.fields[name]
			return found
		}
		m.missesField = m.missesField || len(in.rows) > 0 && !slices.ContainsFunc(in.rows, has)
	}
}

// wholeRun is the one batch of `--once`.
func wholeRun(zone *time.Location, input map[string][]string) *model {
	now := time.Now()
	return &model{
		zone: zone, input: input, began: now, now: now, drain: true,
		history: history{}, tables: map[string]stream{},
	}
}

type tally struct {
	in             stream
	filtered, dead int
	out            []row
	// keepsRows marks a step whose rows can be read from its state.
	keepsRows bool
}

// eachRow makes a step that turns a row into any number of rows, or into a dead letter.
func eachRow(text string, apply func(m *model, r row) ([]row, error)) step {
	return step{text: text, run: func(m *model, in stream) stream {
		t := tally{in: in}
		for _, r := range in.rows {
			switch out, err := apply(m, r); {
			case err != nil:
				t.dead++
			case len(out) == 0:
				t.filtered++
			default:
				t.out = append(t.out, out...)
			}
		}
		m.tallies = append(m.tallies, t)
		return in.with(t.out)
	}}
}

func keepIf(kept bool, r row) []row {
	if kept {
		return []row{r}
	}
	return nil
}

func parseLine(r row, field string) ([]row, error) {
	text, _ := r.fields[field].(string)
	fields, ok := parseObject(text)
	if !ok {
		return nil, errBadValue
	}
	r.fields = maps.Clone(r.fields)
	delete(r.fields, field)
	maps.Copy(r.fields, fields)
	return []row{r}, nil
}

func feedStep(name, format string) step {
	read := eachRow(fmt.Sprintf("feed: {name: $RIG/%s, format: %s}", name, format), func(_ *model, r row) ([]row, error) {
		if format == "lines" {
			return []row{r}, nil
		}
		return parseLine(r, "line")
	})
	return step{text: read.text, run: func(m *model, _ stream) stream {
		lines, own, at := stream{producers: []string{m.step}, clocks: arrivalClock}, m.memory(), m.began.In(m.zone)
		for _, line := range m.input[name][own.linesRead:] {
			lines.rows = append(lines.rows, row{fields: object{"line": line}, time: at, arrived: at, producer: m.step})
		}
		own.linesRead, own.receives = len(m.input[name]), true
		return read.run(m, lines)
	}}
}

func tableStep(name string) step { return sinkStep("table: $RIG/"+name, name) }

// sinkStep keeps for good the rows that are not live, just as they were written.
func sinkStep(text, name string) step {
	return step{text: text, run: func(m *model, in stream) stream {
		own := m.history.of(name)
		own.sinks = true
		m.tables[name] = in.with(own.take(0, in.rows))
		m.tallies = append(m.tallies, tally{in: in})
		return in
	}}
}

func parseStep() step {
	return eachRow("parse: json", func(_ *model, r row) ([]row, error) { return parseLine(r, "line") })
}

func splitStep(field, as string) step {
	return eachRow(fmt.Sprintf("split: {field: %s, as: %s}", field, as), func(_ *model, r row) (out []row, _ error) {
		if r.fields[field] != nil {
			for _, piece := range strings.Fields(keyText(r.fields[field])) {
				out = append(out, r.with(as, piece, field))
			}
		}
		return out, nil
	})
}

func explodeStep(field, as string) step {
	return eachRow(fmt.Sprintf("explode: {field: %s, as: %s}", field, as), func(_ *model, r row) (out []row, _ error) {
		items, isList := r.fields[field].([]any)
		if !isList && r.fields[field] != nil {
			return nil, errBadValue
		}
		for _, item := range items {
			out = append(out, r.with(as, item, field))
		}
		return out, nil
	})
}

func filterStep(e expression) step {
	return eachRow("filter: '"+e.text+"'", func(_ *model, r row) ([]row, error) {
		v, err := e.eval(r.fields)
		return keepIf(v == true, r), err
	})
}

func setStep(name string, e expression) step {
	return eachRow(fmt.Sprintf("set: {%s: '%s'}", name, e.text), func(_ *model, r row) ([]row, error) {
		v, err := e.eval(r.fields)
		return []row{r.with(name, v)}, err
	})
}

func selectStep(names []string) step {
	selection := eachRow("select: "+list(names), func(_ *model, r row) ([]row, error) {
		kept := object{}
		for _, name := range names {
			kept[name] = r.fields[name]
		}
		r.fields = kept
		return []row{r}, nil
	})
	return step{text: selection.text, run: func(m *model, in stream) stream {
		m.expect(in, names)
		return selection.run(m, in)
	}}
}

// lookupStep adds the field "label" of the feed "labels", whose key is "code".
func lookupStep(field, kind string) step {
	text := nest("lookup", "from: {feed: {name: $RIG/labels, format: json}}", "by: {"+field+": code}", "kind: "+kind)
	return eachRow(text, func(m *model, r row) ([]row, error) {
		for _, line := range m.input["labels"] {
			if entry, _ := parseObject(line); keyText(entry["code"]) == keyText(r.fields[field]) {
				return []row{r.with("label", entry["label"])}, nil
			}
		}
		return keepIf(kind == "left", r.with("label", nil)), nil
	})
}

func unionStep(other chain) step {
	return step{text: nest("union", other.text()), run: func(m *model, in stream) stream {
		return in.plus(other.run(m, stream{}))
	}}
}

func forkStep(branches ...chain) step {
	var lines []string
	for i, branch := range branches {
		lines = append(lines, nest(fmt.Sprint("branch", i), branch.text()))
	}
	return step{editing: editing{branches: branches}, text: nest("fork", lines...), run: func(m *model, in stream) stream {
		m.tallies = append(m.tallies, tally{in: in})
		for _, branch := range branches {
			branch.run(m, in)
		}
		return stream{}
	}}
}
