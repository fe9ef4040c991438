// Package jobtest runs the cases of a job's test file on the real engine, with a clock that the test moves and with
// stand-ins for every receiver and sink.
package jobtest

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/windows"
)

var lastYear = time.Unix(0, windows.Latest-1).UTC().Year()

// FileOf returns the path of a job's test file.
func FileOf(jobPath string) string {
	if extension := filepath.Ext(jobPath); extension == ".yaml" || extension == ".yml" {
		return strings.TrimSuffix(jobPath, extension) + ".test" + extension
	}
	return jobPath + ".test.yaml"
}

// JobOf is the inverse of [FileOf] for a job file. It returns any other path as it is.
func JobOf(path string) string {
	extension := filepath.Ext(path)
	if base, isTest := strings.CutSuffix(path, ".test"+extension); isTest {
		return base + extension
	}
	return path
}

// Case is a checked case, with a plan of the job that is its own.
type Case struct {
	jobfile.Case
	file     string
	plan     *job.Plan
	start    time.Time
	problems job.Problems

	// inputs and outputs are in the order of the plan's receivers and sinks.
	inputs, lookups []*input
	outputs         []*output
}

// Load reads and checks a job and its test file. The error is a [job.Problems].
func Load(jobPath string, registry *spi.Registry) ([]*Case, error) {
	file := FileOf(jobPath)
	written, err := jobfile.LoadCases(file, registry)
	problems, _ := errors.AsType[job.Problems](err)
	var cases []*Case
	for _, one := range written {
		c := &Case{Case: one, file: file}
		if err := c.planJob(jobPath, registry); err != nil {
			return nil, err
		}
		c.bind()
		cases, problems = append(cases, c), append(problems, c.problems...)
	}
	if len(problems) > 0 {
		// Cases share the file's settings, and so their problems.
		slices.SortStableFunc(problems, func(a, b job.Problem) int { return strings.Compare(a.Cause, b.Cause) })
		return nil, problems
	}
	return cases, nil
}

func (c *Case) planJob(jobPath string, registry *spi.Registry) error {
	spec, unset, err := jobfile.LoadForTest(jobPath, registry, c.Env)
	if spec != nil {
		c.replaceEnds(spec.Steps, unset, nil)
	}
	c.plan, err = job.PlanLoaded(spec, err, registry, false)
	return err
}

// replaceEnds puts stand-ins in the place of receivers and sinks. reader is the transform whose table the steps give.
func (c *Case) replaceEnds(steps spi.Steps, unset jobfile.Unset, reader *spi.Step) {
	for i := range steps {
		step := &steps[i]
		switch options := step.Options.(type) {
		case nil:
		case spi.Receiver:
			step.Options = &input{standIn: standIn{c: c, step: *step, unset: unset[options]}, reader: reader}
		case spi.Sink:
			step.Options = &output{standIn: standIn{c: c, step: *step, unset: unset[options]}}
		default:
			if _, isTransform := options.(spi.Transform); !isTransform {
				step = nil
			}
			for _, option := range spi.OptionsOf(options) {
				switch nested := option.Field.Interface().(type) {
				case spi.Steps:
					c.replaceEnds(nested, unset, step)
				case spi.Branches:
					for _, branch := range nested {
						c.replaceEnds(branch.Steps, unset, nil)
					}
				}
			}
		}
	}
}

func (c *Case) fail(line int, format string, args ...any) {
	c.problems = append(c.problems, job.Problem{File: c.file, Line: line, Cause: fmt.Sprintf(format, args...)})
}

// bind checks the case against the plan, and spells out the steps that it names.
func (c *Case) bind() {
	c.nameStandIns()
	c.setStart()
	given := map[*input]bool{}
	for _, listing := range c.Lookups {
		if table := find(c, c.lookups, listing, "lookup"); table != nil {
			table.entries, given[table] = table.prepare(listing.Items), true
		}
	}
	for _, table := range c.lookups {
		if table.ended = true; !given[table] {
			c.fail(c.Line, "the job's step %s needs its table; list the rows under `lookup:`, in the case or above the cases", table.handle)
		}
	}
	end := c.start
	for _, m := range c.Moves {
		if end = end.Add(m.Wait); end.After(time.Unix(0, windows.Latest)) {
			c.fail(m.Line, "wait: this takes the clock past %d, the last year that it can show", lastYear)
			return
		}
		for i := range m.Listings {
			listing := &m.Listings[i]
			switch m.Verb {
			case jobfile.Input:
				if listing.Step == "" {
					listing.Step = c.inputs[0].handle
				}
				if in := find(c, c.inputs, *listing, "receiver"); in != nil {
					in.prepare(listing.Items)
				}
			case jobfile.Expect, jobfile.Table:
				find(c, c.outputs, *listing, "sink")
			}
		}
	}
}

func (c *Case) nameStandIns() {
	for i, r := range c.plan.Receivers {
		c.inputs[i].handle = r.Handle
	}
	for i, s := range c.plan.Sinks {
		c.outputs[i].handle = s.Handle
	}
	steps := c.plan.Steps
	for _, table := range c.lookups {
		at := slices.IndexFunc(steps, func(s *job.Step) bool { return s.Name == table.reader.Name && s.Line == table.reader.Line })
		table.handle, steps = steps[at].Handle, steps[at+1:]
	}
}

func (c *Case) setStart() {
	// No record of a test is likely to be stamped later than this, which would make it a dead letter.
	c.start = time.Date(2100, time.January, 1, 0, 0, 0, 0, c.plan.Zone)
	if c.Start.IsNull() {
		return
	}
	parser, _ := timetext.NewParser("", c.plan.Zone) // the empty layout is valid
	if nanos, err := parser.Parse(c.Start.Value); err == nil && nanos > 0 && nanos < windows.Latest {
		c.start = time.Unix(0, nanos)
		return
	}
	c.fail(c.Start.Line, "start: %s is not a time between 1970 and %d, such as 2025-03-01T09:00:00Z", c.Start.AppendJSON(nil, time.UTC), lastYear)
}

// find returns the stand-in that a listing names: by its handle or, where only one fits, its branch, its name or nothing.
func find[T interface{ names() (handle, name string) }](c *Case, all []T, listing jobfile.Listing, kind string) (found T) {
	var handles []string
	var fitting []T
	for _, one := range all {
		handle, name := one.names()
		if handle == listing.Step {
			return one
		}
		if handles = append(handles, handle); slices.Contains([]string{"", name, path.Dir(handle)}, listing.Step) {
			fitting = append(fitting, one)
		}
	}
	switch {
	case len(fitting) == 1:
		return fitting[0]
	case len(all) == 0:
		c.fail(listing.Line, "the job has no %s", kind)
	case len(fitting) > 1:
		c.fail(listing.Line, "the job has several %ss; put the list under the name of one: %s", kind, strings.Join(handles, ", "))
	default:
		c.fail(listing.Line, "the job has no %s %q%s", kind, listing.Step, suggest.Suggest(listing.Step, handles))
	}
	return found
}
