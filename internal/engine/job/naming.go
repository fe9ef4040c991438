package job

import (
	"fmt"
	"slices"
)

// A sink finds the row to replace or remove by its name. This file refuses the edits after which the rows that are there
// could not be named.

// naming spells out what a table knows its rows by. A key field goes by the name that its reducer gave it, since the
// destination holds its values, and they stay the same when a step renames it.
func naming(sink *Sink) string {
	edge := sink.Inputs[0]
	switch {
	case !sink.Table:
		return ""
	case sink.Key == nil && !slices.ContainsFunc(sink.Inputs, func(e *Edge) bool { return e.Identified }):
		return "their place in the output"
	case sink.Key == nil:
		return "a hash of their identity"
	case len(sink.Key) == 0:
		return "no field"
	}
	key := slices.Clone(sink.Key)
	for i, name := range key {
		if at := slices.Index(edge.Names, name); at >= 0 {
			key[i] = edge.From.Reducer.Output.By[at]
		}
	}
	return fmt.Sprintf("the fields %q", key)
}

// checkNaming refuses an edit after which a sink could not say which of its rows are replaced or removed.
func (m *matcher) checkNaming(sink *Sink, old, now SavedStep) {
	holds := len(old.Lost) > 0
	for number := range old.Tagged {
		holds = holds || m.before.step(number.Producer()).Holds
	}
	var change string
	switch {
	case !holds:
		return
	case old.Naming != "" && old.Naming != now.Naming:
		change = fmt.Sprintf("has named its rows by %s, and after this edit would name them by %s", old.Naming, now.Naming)
	case sink.Table && m.before.isFormat1() && m.renamesFormat1(sink, old):
		change = "would name its rows by " + now.Naming + " after this edit, unlike before"
	case len(now.Lost) > 0 && !fitsFormerRows(sink, old):
		change = fmt.Sprintf("has options that do not fit the rows which it has written, with the fields %q", old.Fields)
	default:
		return
	}
	m.problems = append(m.problems, Problem{File: m.plan.File, Line: sink.Line, Cause: fmt.Sprintf(
		"step %q %s, so the old rows could not be replaced or removed; undo the edit, or write to another destination, "+
			"or empty this one and add `--reset %s`", old.Handle, change, old.Handle)})
}

// fitsFormerRows reports whether a log can write the removal of its old rows so that a reader knows which they are.
func fitsFormerRows(sink *Sink, old SavedStep) bool {
	if !sink.ByFields || old.Fields == nil {
		return true
	}
	if slices.ContainsFunc(sink.Required, func(field string) bool { return !covers(old.Fields, field) }) {
		return false
	}
	if sink.Replan == nil || old.Names != nil && slices.Equal(old.Names, sink.Inputs[0].Names) {
		return true
	}
	_, err := sink.Replan(old.Fields, true)
	return err == nil
}

// renamesFormat1 reports whether an edit changes the naming of a table of format 1, which did not save it.
func (m *matcher) renamesFormat1(sink *Sink, old SavedStep) bool {
	edge := sink.Inputs[0]
	unchanged := len(sink.Inputs) == 1 && edge.Identified && old.Recipes[edge.id()] == HashRecipe(edge.Recipe)
	if unchanged || len(old.Tagged) != 1 || len(old.Recipes) != 1 {
		return false
	}
	var from SavedStep
	for number := range old.Tagged {
		from = m.before.step(number.Producer())
	}
	if from.Derived || sink.Through != nil {
		return !from.Derived || sink.Through == nil || from.Computes != edge.From.computes
	}
	path := m.guessPath(from, "", nil)
	if path == nil {
		return false
	}
	trace, err := m.plan.Retrace(path)
	if err != nil || !trace.Output.Named {
		return false
	}
	if edge.Names == nil {
		// Steps that had taken the key away already cannot be told from new ones, so this refuses an edit of those too.
		return true
	}
	output := edge.From.Reducer.Output
	return !slices.Equal(trace.Output.By, output.By) || trace.Output.Windowed != output.Windowed
}
