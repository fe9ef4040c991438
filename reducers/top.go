package reducers

import (
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/reducers/internal/top"
)

func init() {
	keyed.RegisterReducer[Top]("top", "Keeps the first rows of each window and group, and ranks them.")
}

// Top is the `top` step.
type Top struct {
	N     int      `weir:"n" default:"10" doc:"How many rows each window and group keeps."`
	Order []string `weir:"order,required" doc:"The fields to sort by, each with an optional desc, such as [count desc, word]."`
	By    []string `weir:"by" doc:"The fields that make a group."`
	Ties  bool     `weir:"ties" doc:"Gives rows that sort alike the same rank, and keeps all that tie for the last place."`
	Window
}

// PlanReducer implements [keyed.Reducer].
func (s *Top) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	return top.Plan(p, top.Options{N: s.N, Order: s.Order, By: s.By, Ties: s.Ties, Window: s.options()})
}
