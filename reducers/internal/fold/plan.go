// Package fold runs the `fold` step, which keeps a state for each key and updates it with an expression for each
// record.
package fold

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// Options are those of the step.
type Options struct {
	By     []string
	Start  spi.Expression
	Update spi.Expression
	As     string
	TTL    time.Duration
}

// stateField is the name by which the update reads the state.
const stateField = "state"

func isStatePath(path string) bool { return record.Within(path, stateField) }

// plan is shared by the routers and operators of a step.
//
// The update runs in the operator, and may fail there, so each message usually carries a provenance, which is a copy
// of the record. An update of the form `state + term` or `state - term` avoids that cost. Routers evaluate the term,
// and an ordinary number that is added to another cannot fail.
type plan struct {
	by            []string
	fields        []string // of the output
	zone          *time.Location
	window        *windows.Spec
	start, update *expr.Program
	term          *expr.Program // nil if the update has another form
	// onlyAppends is true if the update does nothing with the state but append to it.
	onlyAppends bool
	// inputs has the paths that the update reads in the record. It is not used if the update takes the whole record.
	inputs      []string
	takesRecord bool
}

// Plan plans the step.
func Plan(p *spi.Planner, o Options) (keyed.ReducerPlan, error) {
	if p.Input.Identified {
		return keyed.ReducerPlan{}, errors.New("it cannot follow a reducer, " +
			"whose rows are replaced and come in no order; put it before that step, or use aggregate")
	}
	window, err := windows.Options{Over: windows.OverAll, TTL: o.TTL}.Plan(p, p.Input)
	f := &plan{by: o.By, fields: append(slices.Clone(o.By), o.As), zone: p.Zone, window: window}
	if err := errors.Join(err, f.compile(o)); err != nil {
		return keyed.ReducerPlan{}, err
	}
	reads := f.update.Reads()
	reads.Required = slices.DeleteFunc(reads.Required, isStatePath)
	reads.Optional = slices.DeleteFunc(reads.Optional, isStatePath)
	f.inputs = slices.Concat(reads.Required, reads.Optional)
	f.takesRecord = !reads.Only
	// This is stored, and has the update as it is before the term is split off.
	computes := fmt.Sprintf("by %q start %s update %s", o.By, f.start.Canonical(), f.update.Canonical())
	f.splitOffTerm()
	f.onlyAppends = expr.OnlyAppendsTo(string(o.Update), stateField)

	output := window.Output(o.By)
	output.Fields = f.fields
	output.Removes = !p.Once
	return keyed.ReducerPlan{
		Reads:       [2]spi.Reads{reads.With(spi.Reads{Only: true, Required: o.By})},
		Keys:        [2][]string{o.By},
		Output:      output,
		Computes:    computes,
		Clock:       spi.NoTime,
		Ordered:     true,
		Finds:       keyed.UnderKey,
		NewRouter:   f.newRouter,
		NewOperator: f.newOperator,
	}, nil
}

func (f *plan) compile(o Options) error {
	var problems []error
	var err error
	f.start, err = expr.Compile(string(cmp.Or(o.Start, "null")), f.zone)
	if err != nil {
		problems = append(problems, spi.BadOption("start", "%w", err))
	} else if reads := f.start.Reads(); !reads.Only || len(reads.Required)+len(reads.Optional) > 0 {
		problems = append(problems, spi.BadOption("start",
			`it cannot read fields; write text as '"text"', or leave it out and use state ?? FIELD in update`))
	}
	f.update, err = expr.Compile(string(o.Update), f.zone)
	if err != nil {
		problems = append(problems, spi.BadOption("update", "%w", err))
	}
	if slices.Contains(o.By, o.As) {
		problems = append(problems, spi.BadOption("as",
			"%q is also a `by` field; give the result another name", o.As))
	}
	return errors.Join(problems...)
}

// splitOffTerm sets the term, if the state starts as an ordinary number and the update only adds to it or subtracts.
func (f *plan) splitOffTerm() {
	start, _ := f.start.Constant()
	if start.Kind() != record.KindNumber || !isOrdinary(start) {
		return
	}
	for _, opening := range []string{stateField + " + ", stateField + " - "} {
		// Expressions have no tree to look at, so cut the text, and check that the two parts compile to the same
		// update.
		rest := strings.TrimSuffix(strings.TrimPrefix(f.update.Canonical(), "("+opening), ")")
		whole, wholeErr := expr.Compile(opening+"("+rest+")", f.zone)
		term, termErr := expr.Compile(rest, f.zone)
		if wholeErr != nil || termErr != nil || whole.Canonical() != f.update.Canonical() {
			continue
		}
		reads := term.Reads()
		if !reads.Only || slices.ContainsFunc(slices.Concat(reads.Required, reads.Optional), isStatePath) {
			continue
		}
		// The term becomes a field that is named by its own spelling, so that an error names it.
		f.term = term
		f.inputs = []string{term.Canonical()}
		f.update, _ = expr.Compile(opening+expr.Field(term.Canonical()).Canonical(), f.zone)
		return
	}
}

// isOrdinary reports whether a number is far too small for any sum of such numbers to overflow.
func isOrdinary(number record.Value) bool {
	return number.IsShort() || math.Abs(number.Float64()) < 1e40
}
