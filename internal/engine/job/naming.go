package job

import (
	"fmt"
	"slices"
)

// naming describes how a sink that is a table identifies its rows, and is "" for any other sink. The text is stored.
//
// A key field appears under the name that its reducer gave it. The destination hasRows the field's values, and those
// values stay the same when a step renames the field.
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

// checkNaming refuses an edit after which a sink could no longer identify the rows that it has already written, and so
// could neither replace nor remove them.
func (m *matcher) checkNaming(sink *Sink, old, now SavedStep) {
	hasRows := len(old.Lost) > 0
	for input := range old.Tagged {
		hasRows = hasRows || m.before.step(input.Producer()).Holds
	}
	var change string
	switch {
	case !hasRows:
		return
	case old.Naming != "" && old.Naming != now.Naming:
		change = fmt.Sprintf("has named its rows by %s, and after this edit would name them by %s",
			old.Naming, now.Naming)
	case sink.Table && m.before.isFormat1() && m.renamesFormat1(sink, old):
		change = "would name its rows by " + now.Naming + " after this edit, unlike before"
	case len(now.Lost) > 0 && !fitsFormerRows(sink, old):
		change = fmt.Sprintf("has options that do not fit the rows which it has written, with the fields %q",
			old.Fields)
	default:
		return
	}
	m.refuse(sink.Line,
		"step %q %s, so the old rows could not be replaced or removed; undo the edit, "+
			"or write to another destination, or empty this one and add `--reset %s`", old.Handle, change, old.Handle)
}

// fitsFormerRows reports whether a sink can still write the removal of its old rows, in a form that tells a reader
// which rows are meant. That is in doubt only for a sink whose readers identify a row by its fields.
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

// renamesFormat1 reports whether an edit changes the naming of a table that was saved in format 1. That format did not
// save the naming, so the old naming is inferred from the reducer that fed the table.
func (m *matcher) renamesFormat1(sink *Sink, old SavedStep) bool {
	edge := sink.Inputs[0]
	unchanged := len(sink.Inputs) == 1 && edge.Identified && old.Recipes[edge.id()] == HashRecipe(edge.Recipe)
	if unchanged || len(old.Tagged) != 1 || len(old.Recipes) != 1 {
		return false
	}
	var from SavedStep
	for input := range old.Tagged {
		from = m.before.step(input.Producer())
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
		// Some step takes the key away. Format 1 does not show whether that step is new, so the edit is refused.
		return true
	}
	output := edge.From.Reducer.Output
	return !slices.Equal(trace.Output.By, output.By) || trace.Output.Windowed != output.Windowed
}
