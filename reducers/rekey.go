package reducers

import (
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/reducers/internal/upsert"
)

// Rekey turns a reducer's rows into those of a table whose key is not their identity. It is no step of its own: a sink
// names it as [spi.SinkPlan.Through], and then gets only replacements and removals by that key.
//
// Of the rows that share a key, the table has that of the newest window, and within a window the last to come. When
// that row is retracted, another takes its place.
type Rekey struct {
	Key []string
	// NewestOnly also removes the rows of every window but the newest.
	NewestOnly bool
	// Section, if set, names the section of the destination that takes a row of this time, such as a daily index. Each
	// section is a table of its own, and rows get its name in the field [spi.SectionField]. It is called by
	// several goroutines at once.
	Section func(time int64) string
}

// PlanReducer implements [keyed.Reducer].
func (s *Rekey) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return upsert.Plan(p, upsert.Options(*s))
}
