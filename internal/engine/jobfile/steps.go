package jobfile

import (
	"reflect"
	"slices"
	"strings"

	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

// steps reads a list of steps, or a single one. A bad step does not make the chain bad: it keeps its place.
func (l *loader) steps(label string, n *node, receives bool) (spi.Steps, bool) {
	items := n.items
	switch {
	case n.kind == broken:
		return nil, false
	case n.kind == scalar || n.kind == mapping:
		items = []*node{n}
	case len(items) == 0:
		return nil, l.fail(n.line, "%s: no steps are listed", label)
	}
	steps := make(spi.Steps, len(items))
	for i, item := range items {
		steps[i] = l.step(item, receives && i == 0)
	}
	return steps, true
}

func (l *loader) step(n *node, receiver bool) spi.Step {
	step := spi.Step{Line: n.line}
	var value *node
	switch {
	case n.kind == scalar:
		step.Name = n.text
	case n.kind == mapping && len(n.pairs) > 0:
		step.Name, step.Line, value = n.pairs[0].key, n.pairs[0].line, n.pairs[0].value
	default:
		if n.kind != broken {
			l.fail(n.line, "a step is written `name`, `name: value` or `name: {options}`")
		}
		return step
	}
	entry, known := l.registry.Step(step.Name, receiver)
	if !known {
		l.unknownStep(step, receiver)
		return step
	}
	options := entry.New()
	declared := spi.OptionsOf(options)
	if len(n.pairs) > 1 {
		l.besideStep(step.Name, n.pairs[1])
		return step
	}
	step.Options = options
	if given, ok := l.given(step, declared, value); !ok || !l.setOptions(&step, declared, given) {
		step.Options = nil
	}
	return step
}

const onlyFirst = "%s is a receiver, so it can only come first; to read a second input, put it under `union`"

var sparkOperators = map[string]string{
	"map": "`set`", "flatMap": "`split` or `explode`", "reduce": "`sum` or `aggregate`", "reduceByKey": "`sum` or `aggregate` with `by`",
	"countByValue": "`count` with `by`", "groupByKey": "`collect` with `by`", "updateStateByKey": "`over: all` or `fold`",
	"mapWithState": "`fold`", "window": "`over` and `every` on a reducer", "reduceByKeyAndWindow": "`sum` with `over` and `every`",
}

// otherSteps has what to write for the steps of SQL, pandas and log shippers.
var otherSteps = map[string]string{
	"where": "`filter`", "project": "`select`", "with_column": "`set`", "with_column_renamed": "`rename`",
	"group_by": "`aggregate` with `by`", "order_by": "`top`", "sort": "`top`", "drop_duplicates": "`dedupe`", "unnest": "`explode`",
	"mean": "`avg`", "min_by": "min_by(x, order) in the `into` of `aggregate`", "max_by": "max_by(x, order) in the `into` of `aggregate`",
	"remove": "`drop`", "delete": "`drop`", "unique": "`dedupe`", "median": "quantile(x, 0.5) in the `into` of `aggregate`",
	"quantile": "quantile(x, q) in the `into` of `aggregate`",
}

func (l *loader) unknownStep(step spi.Step, receiver bool) {
	var names []string
	for _, entry := range l.registry.Steps(receiver) {
		names = append(names, entry.Name)
	}
	other, misplaced := l.registry.Step(step.Name, !receiver)
	word := step.Name
	if end := strings.IndexAny(word, " :"); end > 0 {
		word = word[:end]
	}
	switch {
	case misplaced && receiver:
		kind := "a " + string(other.Kind)
		if other.Kind == spi.KindStructure {
			kind = "no receiver"
		}
		l.fail(step.Line, "%s is %s, and the first step must receive; put a receiver before it: %s", step.Name, kind, strings.Join(names, ", "))
	case misplaced:
		l.fail(step.Line, onlyFirst, step.Name)
	case sparkOperators[word] != "" && !receiver:
		l.fail(step.Line, "there is no step %q; what Spark does with it is written %s", word, sparkOperators[word])
	case slices.Contains(names, word):
		l.fail(step.Line, "a colon and a space go between a step and its value; write %s",
			l.form(word, strings.TrimLeft(step.Name[len(word):], " :")))
	case receiver:
		l.fail(step.Line, "there is no receiver %q%s", word, suggest.Suggest(word, names))
	default:
		l.fail(step.Line, "there is no step %q%s", word, suggest.SuggestSame(word, names, otherSteps))
	}
}

// besideStep reports a key that stands level with a step's name.
func (l *loader) besideStep(name string, p pair) {
	if _, isStep := l.registry.Step(p.key, false); isStep {
		l.fail(p.line, "%q stands beside %q; start a new step with a dash, or indent an option further", p.key, name)
		return
	}
	l.fail(p.line, "%q stands beside the step %q; indent a step's options further than its name", p.key, name)
}

// inlineMapping returns the option that a step's whole mapping sets, if there is one.
func inlineMapping(declared []spi.Option) (spi.Option, bool) {
	for _, option := range declared {
		switch reflect.New(baseType(option.Field.Type())).Interface().(type) {
		case *spi.Assignments, *spi.Pairs, *spi.Steps, *spi.Branches:
			if option.Inline {
				return option, true
			}
		}
	}
	return spi.Option{}, false
}

// given returns the options that a step's value sets. The value is nil for a step that is only a name.
func (l *loader) given(step spi.Step, declared []spi.Option, value *node) ([]pair, bool) {
	inline, isInline := inlineMapping(declared)
	main := slices.IndexFunc(declared, func(o spi.Option) bool { return o.Main || o.Inline })
	switch {
	case value == nil:
		return nil, true
	case value.kind == broken:
		return nil, false
	case value.kind == absent:
		if slices.ContainsFunc(declared, func(o spi.Option) bool { return o.Required }) {
			return nil, l.fail(step.Line, "%s: nothing follows the colon; `weir steps %[1]s` lists its options", step.Name)
		}
		return nil, l.fail(step.Line, "%s: nothing follows the colon; give it options, or leave the colon out", step.Name)
	case isInline:
		return []pair{{inline.Name, step.Line, value}}, true
	case value.kind == mapping:
		return value.pairs, true
	case main < 0:
		return nil, l.fail(step.Line, "%s has no main option, so write %[1]s: {option: value}; its options are %s",
			step.Name, strings.Join(optionNames(declared, step), ", "))
	}
	return []pair{{declared[main].Name, step.Line, value}}, true
}

// optionNames lists what a step's mapping may hold.
func optionNames(declared []spi.Option, step spi.Step) []string {
	var names []string
	for _, option := range withCommon(declared, &step) {
		names = append(names, option.Name)
	}
	return names
}

// withCommon adds the options that the engine reads, `id` and `node`, to those of a step that can take them and has none
// of its own by their names.
func withCommon(declared []spi.Option, step *spi.Step) []spi.Option {
	if _, inline := inlineMapping(declared); inline {
		return declared
	}
	common := []spi.Option{{
		Name: "id", Doc: "A name for the step's saved state, which then survives edits to the step.", Field: reflect.ValueOf(&step.ID).Elem(),
	}}
	switch step.Options.(type) {
	case spi.Receiver, spi.Sink:
		common = append(common, spi.Option{
			Name: "node", Doc: "In a cluster, the node that runs the step, or any if all see the same paths.", Field: reflect.ValueOf(&step.Node).Elem(),
		})
	}
	return slices.Concat(declared, slices.DeleteFunc(common, func(added spi.Option) bool {
		return slices.ContainsFunc(declared, func(o spi.Option) bool { return o.Name == added.Name })
	}))
}

func (l *loader) setOptions(step *spi.Step, declared []spi.Option, given []pair) bool {
	options := withCommon(declared, step)
	step.OptionLines = map[string]int{}
	ok, misspelt := true, false
	for _, p := range given {
		i := slices.IndexFunc(options, func(o spi.Option) bool { return o.Name == p.key })
		if i < 0 {
			if !l.isCutConditional(p, step.Name) {
				l.fail(p.line, "%s has no option %q%s", step.Name, p.key, suggest.Suggest(p.key, optionNames(declared, *step)))
			}
			ok, misspelt = false, true
			continue
		}
		if l.spare(step, options[i], p) {
			continue
		}
		step.OptionLines[p.key] = p.line
		s := slot{Option: options[i], label: step.Name + ": " + p.key, key: p.key}
		if (s.Main || s.Inline) && len(given) == 1 && !strings.Contains(l.line(p.line), p.key+":") {
			s.label, s.key = step.Name, step.Name
		}
		if baseType(s.Field.Type()) == reflect.TypeFor[spi.Assignments]() {
			for _, assignment := range p.value.pairs {
				step.OptionLines[p.key+"."+assignment.key] = assignment.line
			}
		}
		ok = l.set(s, p.value) && ok
	}
	return l.fillDefaults(step, declared, misspelt) && ok
}

// fillDefaults sets the options that were not given, and reports those that must be.
func (l *loader) fillDefaults(step *spi.Step, declared []spi.Option, misspelt bool) bool {
	ok := true
	for _, option := range declared {
		if _, isGiven := step.OptionLines[option.Name]; isGiven || !option.Field.IsZero() {
			continue
		}
		switch {
		case option.Default != "":
			s := slot{Option: option, label: step.Name + ": the default of " + option.Name}
			s.Raw = true
			ok = l.set(s, &node{kind: scalar, line: step.Line, text: option.Default}) && ok
		case option.Required && !misspelt: // the misspelt option is most likely this one
			ok = l.fail(step.Line, "%s", strings.TrimSpace(step.Name+" needs the option `"+option.Name+"`. "+option.Doc))
		}
	}
	return ok
}

// isCutConditional reports `a ? b : c` on a line of its own, which YAML reads as a key and a value.
func (l *loader) isCutConditional(p pair, key string) bool {
	if !strings.Contains(p.key, "?") || p.value.kind != scalar {
		return false
	}
	l.fail(p.line, "YAML takes the colon in this value for the end of a key; write %s", l.form(key, quote(p.key+" : "+p.value.text)))
	return true
}
