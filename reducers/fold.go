package reducers

import (
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/reducers/internal/fold"
)

func init() {
	keyed.RegisterReducer[Fold]("fold", "Keeps a running state for each key, which an expression updates with each record.")
}

// Fold is the `fold` step.
type Fold struct {
	By     []string       `weir:"by" doc:"The fields that make the key."`
	Start  spi.Expression `weir:"start" doc:"The state of a key before its first record; by default null."`
	Update spi.Expression `weir:"update,required" doc:"The next state, from state and the record's fields; null removes the key."`
	As     string         `weir:"as" default:"state" doc:"The name of the result."`
	TTL    time.Duration  `weir:"ttl" doc:"Removes a key that has had no record for this long."`
}

// PlanReducer implements [keyed.Reducer].
func (s *Fold) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return fold.Plan(p, fold.Options(*s))
}
