// Package top runs the `top` step, which keeps the first n rows of each window and group, and ranks them.
//
// Routers leave out the rows that cannot be among the first (router.go). The operator keeps the best rows of each group
// and pane (group.go), merges them into a window's ranking, and emits how that differs from the last one (ranking.go).
package top

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/windows"
)

const rankField = "rank"

// Options are those of the step.
type Options struct {
	N      int
	Order  []string
	By     []string
	Ties   bool
	Window windows.Options
}

// plan is shared by the routers and operators of a step.
type plan struct {
	zone       *time.Location
	by         []string
	n          int
	ties       bool
	sortBy     []string
	descending []bool // beside sortBy
	window     *windows.Spec
	output     spi.Stream
}

// Plan plans the step.
func Plan(p *spi.Planner, o Options) (keyed.ReducerPlan, error) {
	window, err := o.Window.Plan(p, p.Input)
	t := &plan{zone: p.Zone, by: o.By, n: o.N, ties: o.Ties, window: window}
	problems := []error{err, t.parseOrder(o.Order)}
	if o.N < 1 {
		problems = append(problems, spi.BadOption("n", "it must be 1 or more"))
	}
	if o.Window.Gap > 0 {
		problems = append(problems, spi.BadOption("gap",
			"top makes no sessions; put `gap` on a reducer before it, whose sessions it follows"))
	}
	if err := errors.Join(problems...); err != nil {
		return keyed.ReducerPlan{}, err
	}
	t.planOutput(p.Input)
	return keyed.ReducerPlan{
		Reads:  [2]spi.Reads{{Required: slices.Concat(o.By, t.sortBy)}},
		Keys:   [2][]string{o.By},
		Output: t.output,
		Computes: fmt.Sprintf("first %d in order %q descending %t ties %t by %q %s",
			o.N, t.sortBy, t.descending, o.Ties, o.By, window.Computes),
		Clock:       window.Clock(),
		Replaces:    true,
		Repeats:     window.Emit == windows.EmitAll,
		SpanOf:      window.SpanOf(),
		NewRouter:   t.newRouter,
		NewOperator: t.newOperator,
	}, nil
}

func (t *plan) parseOrder(order []string) error {
	for _, term := range order {
		name := strings.TrimSpace(term)
		descending := false
		if at := strings.LastIndexByte(name, ' '); at >= 0 {
			if word := strings.ToLower(name[at+1:]); word == "asc" || word == "desc" {
				name = strings.TrimSpace(name[:at])
				descending = word == "desc"
			}
		}
		t.sortBy = append(t.sortBy, name)
		t.descending = append(t.descending, descending)
	}
	if len(order) == 0 || slices.Contains(t.sortBy, "") {
		return spi.BadOption("order", "it must name the fields to sort by, such as [count desc, word]")
	}
	return nil
}

// planOutput describes the ranked rows, which keep the identity and the types of the input's.
func (t *plan) planOutput(input spi.Stream) {
	t.output = t.window.Output(input.By)
	t.output.Removes = !t.window.Once
	t.output.Integers = append(slices.Clone(input.Integers), rankField)
	t.output.Numbers = input.Numbers
	t.output.Floats = input.Floats
	t.output.ScaleOf = input.ScaleOf
	t.output.Named = input.Named && (!input.Windowed || t.window.Kind == windows.Inherited)
	t.output.Namesake = input.Namesake // a ranked row's ID starts as its input's does
	if input.Fields != nil {
		t.output.Fields, _ = t.layout(input.Fields)
	}
}

// layout returns the fields of a ranked row: the input's, the rank, and the bounds of the step's own window or else the
// input's. sources has each field's index among the input's values followed by the rank and the own window's bounds.
func (t *plan) layout(input []string) (fields []string, sources []int) {
	var bounds []int
	for i, name := range input {
		if windows.IsField(name) {
			bounds = append(bounds, i)
		} else if name != rankField {
			sources = append(sources, i)
		}
	}
	rank := len(input)
	if t.window.OnGrid() {
		bounds = []int{rank + 1, rank + 2}
	}
	sources = append(sources, rank)
	sources = append(sources, bounds...)
	names := append(slices.Clip(input), rankField, windows.StartField, windows.EndField)
	for _, source := range sources {
		fields = append(fields, names[source])
	}
	return fields, sources
}
