package job

import (
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// after returns what is known of a stream once a transform has run.
func (f flow) after(plan *spi.TransformPlan) spi.Stream {
	out := f.Stream
	out.Fields = fieldsAfter(f.Fields, plan)
	out.Set = f.setAfter(plan)
	out.Named = f.namedAfter(plan)
	out.By = newNames(f.By, plan)
	out.Integers = unchangedFields(f.Integers, plan)
	out.Floats = unchangedFields(f.Floats, plan)
	out.Numbers = append(unchangedFields(f.Numbers, plan), plan.Numbers...)
	out.ScaleOf = func(name string) spi.Scale { return f.scaleAfter(name, plan) }
	if f.TypeOf != nil {
		out.TypeOf = func(name string) string { return f.typeAfter(name, plan) }
	}
	return out
}

// namedAfter returns the stream's [spi.Stream.Named] once a transform has run.
func (f flow) namedAfter(plan *spi.TransformPlan) bool {
	// A sink can see for itself that a part of the identity is gone, but only if that part is a whole field and the
	// stream's fields are known. In the other cases the stream must stop claiming that fields name its rows.
	hidesLoss := func(path string) bool {
		dropsUnlistedKey := f.Fields == nil && f.namesRows(path) && newName(path, plan) == path
		dropsPartOfKey := slices.ContainsFunc(f.By, func(key string) bool { return record.Inside(path, key) })
		return dropsUnlistedKey || dropsPartOfKey
	}
	overwritesKey := !plan.OnlyWrites && slices.ContainsFunc(plan.Writes, f.namesRows)
	return f.Named && !plan.Splits && !overwritesKey && !slices.ContainsFunc(plan.Drops, hidesLoss)
}

// sourceOf returns the input field whose value a transform's output field holds unchanged, or "".
func sourceOf(name string, plan *spi.TransformPlan) string {
	if from, copied := plan.Copies[name]; copied {
		return from
	}
	if !plan.OnlyWrites && (!plan.Known || slices.Contains(plan.Writes, name)) {
		return ""
	}
	return name
}

// unchangedFields returns the new names of those fields whose values a transform leaves unchanged.
func unchangedFields(fields []string, plan *spi.TransformPlan) []string {
	isChanged := func(name string) bool { return !slices.Contains(fields, sourceOf(name, plan)) }
	return slices.DeleteFunc(newNames(fields, plan), isChanged)
}

func (f flow) scaleAfter(name string, plan *spi.TransformPlan) spi.Scale {
	source := sourceOf(name, plan)
	insideWritten := slices.ContainsFunc(plan.Writes, func(path string) bool { return record.Inside(name, path) })
	switch {
	case source != "" && !insideWritten:
		return f.Scale(source)
	case plan.ScaleOf != nil:
		return plan.ScaleOf(name)
	}
	return spi.Scale{}
}

func (f flow) typeAfter(name string, plan *spi.TransformPlan) string {
	source := sourceOf(name, plan)
	// An object's type no longer holds once a member is gone.
	losesMember := slices.ContainsFunc(plan.Drops, func(path string) bool { return record.Inside(path, name) })
	if losesMember || source == "" {
		return ""
	}
	return f.TypeOf(source)
}

// setAfter returns the stream's [spi.Stream.Set] once a transform has run.
func (f flow) setAfter(plan *spi.TransformPlan) []string {
	known := f.givenFields()
	switch {
	case plan.Known:
		kept := slices.DeleteFunc(known, func(name string) bool { return slices.Contains(plan.Drops, name) })
		return appendMissing(kept, plan.Writes)
	case plan.Uniform:
		return known
	}
	return nil
}

// givenFields returns the fields that rows are known to have, in a new list that is never nil.
func (f flow) givenFields() []string {
	if f.Fields != nil {
		return append([]string{}, f.Fields...)
	}
	return append([]string{}, f.Set...)
}

func newNames(names []string, plan *spi.TransformPlan) []string {
	names = slices.Clone(names)
	for i, name := range names {
		names[i] = newName(name, plan)
	}
	return names
}

// fieldsAfter returns a stream's fields once a transform has run, or nil if they are unknown. New fields take the
// position of the first dropped field, or else come last.
func fieldsAfter(fields []string, plan *spi.TransformPlan) []string {
	switch {
	case plan.OnlyWrites:
		return plan.Writes
	case !plan.Known || fields == nil:
		return nil
	}
	if plan.Copies != nil {
		return renamed(fields, plan)
	}
	dropped := func(name string) bool {
		return slices.Contains(plan.Drops, name) && !slices.Contains(plan.Writes, name)
	}
	exists := func(name string) bool { return slices.Contains(fields, name) }
	added := slices.DeleteFunc(slices.Clone(plan.Writes), exists)
	at := slices.IndexFunc(fields, dropped)
	if at < 0 {
		at = len(fields)
	}
	return slices.DeleteFunc(slices.Insert(slices.Clone(fields), at, added...), dropped)
}

// renamed returns the fields after a transform that renames some of them. A renamed field keeps its position, and a
// member that moves out of an object comes last.
func renamed(fields []string, plan *spi.TransformPlan) (after []string) {
	for _, name := range fields {
		if moved := newName(name, plan); moved != name || !slices.Contains(plan.Writes, name) {
			after = append(after, moved)
		}
	}
	return appendMissing(after, plan.Writes)
}

// newName returns the name to which a transform moves a field, or else the field's own name.
func newName(name string, plan *spi.TransformPlan) string {
	for _, written := range plan.Writes {
		if plan.Copies[written] == name && slices.Contains(plan.Drops, name) {
			return written
		}
	}
	return name
}

// appendMissing returns a new list, which is never nil, of names and then those of more that names lacks.
func appendMissing(names, more []string) []string {
	all := append([]string{}, names...)
	for _, name := range more {
		if !slices.Contains(names, name) {
			all = append(all, name)
		}
	}
	return all
}
