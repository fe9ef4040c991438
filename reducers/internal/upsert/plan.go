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

// plan is shared by the routers and the operator.
type plan struct {
	Options
	input        spi.Stream
	zone         *time.Location
	once         bool
	keyHasWindow bool
	// needsStandbys is true if a row may be retracted or change its key.
	needsStandbys bool
}

// Plan plans the step. It has one operator, because the newest window is that of all keys.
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
		Reads:       [2]spi.Reads{{Required: o.Key}},
		Output:      output,
		Computes:    fmt.Sprintf("by %q, newest only: %t", o.Key, o.NewestOnly),
		Clock:       in.Time,
		Serial:      true,
		NewRouter:   u.newRouter,
		NewOperator: u.newOperator,
	}, nil
}

// withSection returns the output's fields, given the input's.
func (u *plan) withSection(fields []string) []string {
	if u.Section == nil {
		return fields
	}
	return append(slices.Clip(fields), spi.SectionField)
}
