package reducers

import (
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/reducers/internal/dedupe"
)

func init() { keyed.RegisterReducer[Dedupe]("dedupe", "Passes on the first record of each key.") }

// Dedupe is the `dedupe` step.
type Dedupe struct {
	By  []string      `weir:"by,main,required" doc:"The fields that make the key."`
	TTL time.Duration `weir:"ttl" doc:"Forgets a key that has had no record for this long; by default none is forgotten."`
}

// PlanReducer implements [keyed.Reducer].
func (s *Dedupe) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return dedupe.Plan(p, dedupe.Options(*s))
}
