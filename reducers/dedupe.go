package reducers

import (
	"time"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/reducers/internal/dedupe"
)

func init() { plugin.Register[Dedupe]("dedupe", "Passes on the first record of each key.") }

// Dedupe is the `dedupe` step.
type Dedupe struct {
	By  []string      `weir:"by,main,required" doc:"The fields that make the key."`
	TTL time.Duration `weir:"ttl" doc:"Forgets a key that has had no record for this long; by default none is forgotten."`
}

// PlanReducer implements [plugin.Reducer].
func (s *Dedupe) PlanReducer(p *plugin.Planner) (plugin.ReducerPlan, error) {
	return dedupe.Plan(p, dedupe.Options(*s))
}
