package reducers

import (
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/reducers/internal/join"
)

func init() {
	keyed.RegisterReducer[Join]("join", "Pairs the records of two streams that have the same key and are near in time.")
}

// Join is the `join` step.
type Join struct {
	With    spi.Steps      `weir:"with,required" doc:"The steps that give the right side, starting with a receiver."`
	By      spi.Pairs      `weir:"by,required" doc:"The fields of the key: names, or a mapping of left names to right ones."`
	Kind    string         `weir:"kind" default:"inner" oneof:"inner,left,right,full" doc:"Which side's unmatched records give a row too."`
	Over    Over           `weir:"over" doc:"Pairs records of the same window: all, or a duration."`
	Every   time.Duration  `weir:"every" doc:"Makes the window slide by this much."`
	Within  *time.Duration `weir:"within" doc:"Pairs records that are at most this far apart in time."`
	MaxRows int            `weir:"max_rows" default:"10000000" doc:"How many plain records of one key a side holds in a window; later ones are dead letters."`
}

// SecondInput implements [keyed.Joiner].
func (s *Join) SecondInput() spi.Steps { return s.With }

// PlanReducer implements [keyed.Reducer].
func (s *Join) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return join.Plan(p, join.Options{
		By:      s.By,
		Kind:    s.Kind,
		Over:    time.Duration(s.Over),
		Every:   s.Every,
		Within:  s.Within,
		MaxRows: s.MaxRows,
	})
}
