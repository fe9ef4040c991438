package lawtest

import (
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"
)

type row struct {
	fields object
	time   time.Time // zero without a time step
	window span
	// key is the identity of a reducer's row within its window.
	key string
}

func (r row) with(name string, v any, without ...string) row {
	r.fields = maps.Clone(r.fields)
	for _, name := range without {
		delete(r.fields, name)
	}
	r.fields[name] = v
	return r
}

type stream struct {
	rows []row
	// revised says that a running job sees earlier versions of these rows too.
	revised bool
}

// step is one step, both as a job file has it and as the model runs it.
type step struct {
	text string
	run  func(m *model, in stream) stream
}

type chain []step

func (c chain) text() string {
	var lines []string
	for _, s := range c {
		lines = append(lines, "- "+strings.ReplaceAll(s.text, "\n", "\n  "))
	}
	return strings.Join(lines, "\n")
}

func (c chain) run(m *model, s stream) stream {
	for _, one := range c {
		s = one.run(m, s)
	}
	return s
}

// nest writes lines below a heading.
func nest(heading string, lines ...string) string {
	return heading + ":\n  " + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  ")
}

func list(names []string) string { return "[" + strings.Join(names, ", ") + "]" }

// model is one run of a job over all its input.
type model struct {
	zone  *time.Location
	input map[string][]string
	// tallies has one for each step that the job's status lists, in that order.
	tallies []tally
	tables  map[string][]row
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
	return step{text, func(m *model, in stream) stream {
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
		return stream{t.out, in.revised}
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
	return step{read.text, func(m *model, _ stream) stream {
		var lines stream
		for _, line := range m.input[name] {
			lines.rows = append(lines.rows, row{fields: object{"line": line}})
		}
		return read.run(m, lines)
	}}
}

func tableStep(name string) step {
	return step{"table: $RIG/" + name, func(m *model, in stream) stream {
		m.tables[name], m.tallies = in.rows, append(m.tallies, tally{in: in})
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
	return eachRow("select: "+list(names), func(_ *model, r row) ([]row, error) {
		kept := object{}
		for _, name := range names {
			kept[name] = r.fields[name]
		}
		r.fields = kept
		return []row{r}, nil
	})
}

// timeStep reads times, ISO 8601 and epoch milliseconds. Its other options must make no difference to the answer.
func timeStep(field string, options ...string) step {
	return eachRow(flow("time", []string{"field: " + field}, options), func(m *model, r row) ([]row, error) {
		var err error
		switch v := r.fields[field].(type) {
		case time.Time:
			r.time = v
		case *big.Rat:
			r.time = time.UnixMilli(v.Num().Int64())
		case string:
			r.time, err = time.Parse(time.RFC3339Nano, v)
		default:
			err = errBadValue
		}
		if r.time, r.window = r.time.In(m.zone), (span{}); r.time.After(time.Now().Add(day)) {
			err = errBadValue
		}
		return []row{r}, err
	})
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
	return step{nest("union", other.text()), func(m *model, in stream) stream {
		second := other.run(m, stream{})
		return stream{slices.Concat(in.rows, second.rows), in.revised || second.revised}
	}}
}

func forkStep(branches ...chain) step {
	var lines []string
	for i, branch := range branches {
		lines = append(lines, nest(fmt.Sprint("branch", i), branch.text()))
	}
	return step{nest("fork", lines...), func(m *model, in stream) stream {
		m.tallies = append(m.tallies, tally{in: in})
		for _, branch := range branches {
			branch.run(m, in)
		}
		return stream{}
	}}
}
