package hosting

import (
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
)

type hostedActor struct{ *hosted }

// keyedPlan is shared by the routers and operators of a keyed actor.
type keyedPlan struct {
	*hosted
	protocol.Planned
	once, eventTime bool
}

func (h *hostedActor) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	answer, err := h.plan(p)
	if p.Input.Identified {
		err = errors.Join(err, errors.New(
			"a keyed actor cannot follow a reducer, whose rows are replaced and come in no order; "+
				"put it before that step"))
	}
	k := &keyedPlan{hosted: h.hosted, Planned: answer, once: p.Once, eventTime: p.Input.Time == spi.EventTime}
	plan := keyed.ReducerPlan{
		Reads:    [2]spi.Reads{{Only: k.Reads != nil, Required: slices.Concat(h.by, k.Reads)}},
		Computes: fmt.Sprintf("by %q", h.by), Ordered: true, Keys: [2][]string{h.by},
		NewRouter: func(*keyed.ReducerEnv, int) keyed.Router {
			return &keyedRouter{keyedPlan: k, keys: keyed.NewKeyReader(h.by, p.Zone)}
		},
		NewOperator: func(env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
			return openKeyed(k, env, state, out)
		},
	}
	if k.eventTime {
		plan.Clock = spi.EventTime
	}
	if k.Events {
		plan.Computes += " giving events"
	} else {
		plan.Output = spi.Stream{Identified: true, By: h.by, Named: true, Time: spi.NoTime, Removes: !p.Once}
		plan.Finds = keyed.InGroup
	}
	return plan, err
}
