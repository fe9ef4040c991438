package jobfile

import (
	"cmp"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/hosting"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

// Complete does for a job that is written in Go what [Parse] does for a file, on copies of its steps. In problems, a
// step's place in the job, from 1, stands for its line.
func Complete(name string, built spi.Job, dir string, registry *spi.Registry) (*job.Spec, error) {
	l := newLoader(cmp.Or(name, "job"), dir, registry, os.LookupEnv)
	spec := &job.Spec{File: l.file, Dir: l.dir, Name: l.file, Named: true}
	l.checkName(spec.Name, 0)
	if l.complete(spec, built); len(l.problems) > 0 {
		return spec, l.problems
	}
	return spec, nil
}

// SourceOf returns the job file that a registered job's name stands for on the command line.
func SourceOf(name string, registry *spi.Registry) ([]byte, bool) {
	if _, registered := registry.Job(name); !registered {
		return nil, false
	}
	quoted := strconv.Quote(strings.ReplaceAll(name, "$", "$$"))
	return fmt.Appendf(nil, "name: %s\njob: %[1]s\n", quoted), true
}

// registered reads the setting `job`, which takes the steps from a job in this binary.
func (l *loader) registered(spec *job.Spec, p pair) {
	if !l.setting(p, &spec.Registered) {
		return
	}
	build, known := l.registry.Job(spec.Registered)
	if !known {
		l.fail(p.line, "job: this binary has no job %q%s", spec.Registered, suggest.Suggest(spec.Registered, l.registry.Jobs()))
		return
	}
	// From here on, a line is the place of a step in that job.
	l.file, spec.File = spec.Registered, spec.Registered
	defer func() {
		if cause := recover(); cause != nil {
			l.fail(0, "building the job panicked: %v", cause)
		}
	}()
	l.complete(spec, build(func(text string) string {
		expanded, faults := expand(text, l.lookupEnv)
		for _, fault := range faults {
			l.fail(0, "%s", fault)
		}
		return expanded
	}))
}

// complete leaves alone the settings that spec has already.
func (l *loader) complete(spec *job.Spec, built spi.Job) {
	if built.Batch != 0 && l.checkBatch(built.Batch, 0) {
		spec.Batch = cmp.Or(spec.Batch, built.Batch)
	}
	spec.Batch, spec.Zone = cmp.Or(spec.Batch, defaultBatch), cmp.Or(spec.Zone, built.Zone, time.UTC)
	l.checkZone(spec.Zone.String(), spec.Zone, 0)
	spec.Steps, _ = l.builtSteps("the job", 0, built.Steps, true)
}

func (l *loader) builtSteps(label string, line int, steps spi.Steps, receives bool) (spi.Steps, bool) {
	if len(steps) == 0 {
		return nil, l.fail(line, "%s: no steps are listed", label)
	}
	steps = slices.Clone(steps)
	for i := range steps {
		l.placed++
		if steps[i].Line = l.placed; !l.builtStep(&steps[i], receives && i == 0) {
			steps[i].Options = nil
		}
	}
	return steps, true
}

func (l *loader) builtStep(step *spi.Step, receiver bool) bool {
	given := reflect.Indirect(reflect.ValueOf(step.Options))
	if given.Kind() != reflect.Struct {
		return l.fail(step.Line, "%T is not a step; give a step's struct of options, or wrap a function with one such as weir.Map", step.Options)
	}
	own := reflect.New(given.Type())
	own.Elem().Set(given)
	step.Options = own.Interface()
	hosted, err := hosting.Host(step.Options)
	if err != nil {
		return l.fail(step.Line, "%v", err)
	}
	if hosted.Name != "" {
		step.Name, step.Options = hosted.Name, hosted.Options
	}
	for _, entry := range slices.Concat(l.registry.Steps(true), l.registry.Steps(false)) {
		if step.Name == "" && reflect.TypeOf(entry.New()) == own.Type() {
			step.Name = entry.Name
		}
	}
	step.Name = cmp.Or(step.Name, strings.ToLower(given.Type().Name()))
	if !l.fitsPlace(*step, receiver) {
		return false
	}
	ok, declared := true, spi.OptionsOf(step.Options)
	for _, option := range declared {
		if option.Field.Kind() == reflect.Slice && option.Field.Len() == 0 {
			option.Field.SetZero()
		}
		if !option.Field.IsZero() {
			ok = l.builtOption(slot{Option: option, label: step.Name + ": " + option.Name}, step.Line) && ok
		}
	}
	return l.fillDefaults(step, declared, false) && ok
}

func (l *loader) fitsPlace(step spi.Step, first bool) bool {
	_, receives := step.Options.(spi.Receiver)
	follows := false
	switch step.Options.(type) {
	case spi.Transform, keyed.Reducer, spi.Sink, *job.Time, *job.Union, *job.Fork:
		follows = true
	}
	switch {
	case first && receives || !first && follows:
		return true
	case follows:
		return l.fail(step.Line, "%s is no receiver, and the first step must receive", step.Name)
	case receives:
		return l.fail(step.Line, onlyFirst, step.Name)
	}
	return l.fail(step.Line, "%T is not a receiver, transform, reducer or sink", step.Options)
}

// builtOption checks an option that is set. It writes only to the field itself, since what that points at is the caller's.
func (l *loader) builtOption(s slot, line int) bool {
	ok := true
	value := reflect.New(baseType(s.Field.Type()))
	value.Elem().Set(reflect.Indirect(s.Field))
	refine := func(text string) string {
		refined, valid := l.refine(s, text, line)
		ok = ok && valid
		return refined
	}
	switch target := value.Interface().(type) {
	case *spi.Steps:
		*target, ok = l.builtSteps(s.label, line, *target, true)
	case *spi.Branches:
		*target = slices.Clone(*target)
		for i, branch := range *target {
			if branch.Name == "" || slices.ContainsFunc((*target)[:i], func(b spi.Branch) bool { return b.Name == branch.Name }) {
				ok = l.fail(line, "%s: each needs a name of its own, which %q is not", s.label, branch.Name)
			}
			steps, listed := l.builtSteps(s.entry(branch.Name).label, line, branch.Steps, false)
			(*target)[i].Steps, ok = steps, ok && listed
		}
	case *spi.Assignments:
		for i, one := range *target {
			if one.Name == "" || slices.ContainsFunc((*target)[:i], func(a spi.Assignment) bool { return a.Name == one.Name }) {
				ok = l.fail(line, "%s: each needs a name of its own, which %q is not", s.label, one.Name)
			}
		}
	case *[]string:
		*target = slices.Clone(*target)
		for i, name := range *target {
			if name == "" {
				ok = l.fail(line, emptyItem, s.label)
			}
			(*target)[i] = refine(name)
		}
	default:
		switch v := value.Elem(); {
		case v.Kind() == reflect.String:
			v.SetString(refine(v.String()))
		case !isTextual(v.Type()) && (v.CanInt() && v.Int() < 0 || v.CanFloat() && v.Float() < 0):
			ok = l.fail(line, "%s: %s cannot be negative", s.label, s.show(fmt.Sprint(v)))
		}
	}
	if s.Field.Kind() != reflect.Pointer {
		value = value.Elem()
	}
	s.Field.Set(value)
	return ok
}
