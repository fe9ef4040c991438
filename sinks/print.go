package sinks

import (
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/sinks/internal/console"
)

func init() {
	spi.Register[Print]("print", "Shows the first rows of each batch or window, for people to read.")
}

// Print is the print step.
type Print struct {
	Limit *int `weir:"limit,main" default:"10" doc:"How many rows of each batch or window are shown."`
}

// PlanSink implements [spi.Sink].
func (s *Print) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	return console.PlanPrint(p, s.Limit)
}
