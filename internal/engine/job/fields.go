package job

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// checkFields reports the fields that a stream is known not to have, and expressions that were written for keys, which
// are among the required fields.
func (b *builder) checkFields(step spi.Step, input flow, required []string, keys ...string) {
	for _, name := range required {
		if covers(input.Fields, name) {
			continue
		}
		var notAName error
		if slices.Contains(keys, name) {
			notAName = expr.CheckKey(name, input.Fields == nil && input.headed())
		}
		if notAName != nil {
			b.report(step, notAName)
		} else if input.Fields != nil {
			hint := suggest.Suggest(name, input.Fields)
			if slices.Equal(input.Fields, []string{"line"}) {
				hint += " (to read fields, give the receiver a `format`, or add a `parse` step)"
			}
			b.report(step, fmt.Errorf("there is no field %q here%s", name, hint))
		}
	}
}

// headed reports whether a header names the fields of any input behind a flow.
func (f flow) headed() bool {
	return f.hasSource(func(r *Receiver) bool { return r.Reading.Headed })
}

func (f flow) hasSource(is func(*Receiver) bool) bool {
	return slices.ContainsFunc(f.ends, func(e end) bool { return slices.ContainsFunc(e.producer.Sources, is) })
}

// covers reports whether path is one of the fields, or lies inside one.
func covers(fields []string, path string) bool {
	return slices.ContainsFunc(fields, func(field string) bool { return record.Within(path, field) })
}

// after returns what is known of a stream once a transform has run.
func (f flow) after(plan *spi.TransformPlan) spi.Stream {
	out := f.Stream
	out.Fields, out.Set = fieldsAfter(f.Fields, plan), f.setAfter(plan)
	// A sink can tell that a part of the identity is gone only if that is a whole field, and the fields are known.
	losesName := slices.ContainsFunc(plan.Drops, func(path string) bool {
		return f.Fields == nil && f.namesRows(path) && newName(path, plan) == path ||
			slices.ContainsFunc(f.By, func(key string) bool { return record.Inside(path, key) })
	})
	out.Named = f.Named && !plan.Splits && !losesName && (plan.OnlyWrites || !slices.ContainsFunc(plan.Writes, f.namesRows))
	out.By = newNames(f.By, plan)

	// source returns the input field that an output field is, unchanged, or "".
	source := func(name string) string {
		if from, copied := plan.Copies[name]; copied {
			return from
		}
		if !plan.OnlyWrites && (!plan.Known || slices.Contains(plan.Writes, name)) {
			return ""
		}
		return name
	}
	for _, typed := range []*[]string{&out.Integers, &out.Numbers, &out.Floats} {
		before := *typed
		*typed = slices.DeleteFunc(newNames(before, plan), func(name string) bool { return !slices.Contains(before, source(name)) })
	}
	out.Numbers = append(out.Numbers, plan.Numbers...)
	out.ScaleOf = func(name string) spi.Scale {
		switch from := source(name); {
		case from != "" && !slices.ContainsFunc(plan.Writes, func(path string) bool { return record.Inside(name, path) }):
			return f.Scale(from)
		case plan.ScaleOf != nil:
			return plan.ScaleOf(name)
		}
		return spi.Scale{}
	}
	if f.TypeOf != nil {
		out.TypeOf = func(name string) string {
			// An object's type no longer holds once a member is gone.
			pruned := slices.ContainsFunc(plan.Drops, func(path string) bool { return record.Inside(path, name) })
			if pruned || source(name) == "" {
				return ""
			}
			return f.TypeOf(source(name))
		}
	}
	return out
}

// setAfter returns the stream's [spi.Stream.Set] once a transform has run.
func (f flow) setAfter(plan *spi.TransformPlan) []string {
	switch known := f.givenFields(); {
	case plan.Known:
		kept := slices.DeleteFunc(known, func(name string) bool { return slices.Contains(plan.Drops, name) })
		return fieldsAfter(kept, &spi.TransformPlan{Known: true, Writes: plan.Writes})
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
	added := slices.DeleteFunc(slices.Clone(plan.Writes), func(name string) bool { return slices.Contains(fields, name) })
	at := slices.IndexFunc(fields, dropped)
	if at < 0 {
		at = len(fields)
	}
	return slices.DeleteFunc(slices.Insert(slices.Clone(fields), at, added...), dropped)
}

// renamed returns the fields after a step that moves some to other names. They keep their places, and a member that moves
// out of an object comes last.
func renamed(fields []string, plan *spi.TransformPlan) (after []string) {
	for _, name := range fields {
		if moved := newName(name, plan); moved != name || !slices.Contains(plan.Writes, name) {
			after = append(after, moved)
		}
	}
	return fieldsAfter(append([]string{}, after...), &spi.TransformPlan{Known: true, Writes: plan.Writes})
}

// newName returns the name to which a transform moves a field, or else the field's own.
func newName(name string, plan *spi.TransformPlan) string {
	for _, written := range plan.Writes {
		if plan.Copies[written] == name && slices.Contains(plan.Drops, name) {
			return written
		}
	}
	return name
}

// IsEdited reports whether a sink, which has been matched to saved, may get other fields or keys than at the last start.
func (s *Sink) IsEdited(saved Saved) bool {
	old := saved.step(s.Number)
	return old.Given == nil || !slices.Equal(old.Given, s.Given) || old.Naming != naming(s)
}
