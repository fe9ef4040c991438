package transforms

import (
	"cmp"
	"context"
	"fmt"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { spi.Register[Explode]("explode", "Makes one record for each element of a list.") }

// Explode is the `explode` step.
type Explode struct {
	Field string `weir:"field,main,required" doc:"The field that holds the list; null or an empty list gives no records."`
	As    string `weir:"as" doc:"The name of the element, which takes the list's place; by default the list's own name."`
}

// PlanTransform implements [spi.Transform].
func (x *Explode) PlanTransform(*spi.Planner) (spi.TransformPlan, error) {
	as := cmp.Or(x.As, x.Field)
	plan := planPieces(x.Field, as)
	plan.New = func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
		return &explodeMapper{pieces{field: x.Field, as: as}}, nil
	}
	return plan, nil
}

type explodeMapper struct{ pieces }

func (m *explodeMapper) Map(in *record.Block, out spi.Output) error {
	for row, v := range m.start(in, out) {
		if !v.IsNull() && v.Kind() != record.KindList {
			out.Reject(row, fmt.Errorf("%s is %s, which is not a list; to cut up text, use `split`", m.field, v))
		}
		for _, item := range v.Items() {
			if item.IsMissing() {
				item = record.Null()
			}
			m.add(item, row)
		}
	}
	m.flush()
	return nil
}
