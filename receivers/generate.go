package receivers

import (
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/generate"
)

func init() {
	spi.Register[Generate]("generate", "Makes up records, for trying a job out.")
}

// Generate is the `generate` receiver.
type Generate struct {
	Kind  string   `weir:"kind,main" oneof:"requests,orders,words" default:"requests" doc:"What the records are about."`
	Rate  *float64 `weir:"rate" default:"100" doc:"Records a second; 0 is as fast as the job takes them."`
	Count int      `weir:"count" doc:"How many records end the input; by default it has no end."`
	Seed  int      `weir:"seed" doc:"Another seed gives other records."`
	Bad   float64  `weir:"bad" doc:"The share of records, from 0 to 1, that are broken and become dead letters."`
}

// PlanReceiver implements [spi.Receiver].
func (g *Generate) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	return (*generate.Options)(g).PlanReceiver(p)
}
