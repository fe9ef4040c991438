// Package upsert turns a reducer's rows into upserts and deletes for a table whose key is not their identity.
//
// Of the rows that share a key, one is the winner, and is in the table: that of the newest window, and within a window
// the last to come. The others are its standbys. When the winner is retracted, the best standby takes its place.
package upsert

import (
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/windows"
)

// Options are those of reducers.Rekey, which describes them.
type Options struct {
	Key        []string
	NewestOnly bool
	Section    func(time int64) string
}

// plan is shared by the routers and the operators.
type plan struct {
	Options
	input        spi.Stream
	zone         *time.Location
	once         bool
	keyHasWindow bool
	// needsStandbys is true if a row may be retracted or change its key.
	needsStandbys bool
	// needsNotices is true if the rows of one key can delete those of another, or keep them in the state.
	needsNotices bool
}

// Plan plans the step.
func Plan(p *spi.Planner, o Options) (keyed.ReducerPlan, error) {
	in := p.Input
	mayChange := func(field string) bool {
		return !in.Named || !slices.Contains(in.By, field) && !windows.IsField(field)
	}
	u := &plan{
		Options:       o,
		input:         in,
		zone:          p.Zone,
		once:          p.Once,
		keyHasWindow:  in.Windowed && slices.ContainsFunc(o.Key, windows.IsField),
		needsStandbys: !p.Once && (in.Removes || slices.ContainsFunc(o.Key, mayChange)),
	}
	u.needsNotices = in.Windowed && (o.NewestOnly || u.keyHasWindow || o.Section != nil)
	output := spi.Stream{
		Fields:     in.Fields,
		Integers:   in.Integers,
		Numbers:    in.Numbers,
		Floats:     in.Floats,
		ScaleOf:    in.ScaleOf,
		Time:       spi.NoTime,
		Identified: true,
		Named:      true,
		By:         o.Key,
		Removes:    !p.Once,
	}
	if in.Fields != nil {
		output.Fields = u.withSection(in.Fields)
	}
	return keyed.ReducerPlan{
		Reads:    [2]spi.Reads{{Required: o.Key}},
		Output:   output,
		Computes: fmt.Sprintf("by %q, newest only: %t", o.Key, o.NewestOnly),
		Clock:    in.Time,
		Ordered:  true,
		// Earlier versions kept the newest window only in the winners, of which an operator may get none.
		OldStateIsSerial: o.NewestOnly,
		NewRouter:        u.newRouter,
		NewOperator:      u.newOperator,
	}, nil
}

// withSection returns the output's fields, given the input's.
func (u *plan) withSection(fields []string) []string {
	if u.Section == nil {
		return fields
	}
	return append(slices.Clip(fields), spi.SectionField)
}
