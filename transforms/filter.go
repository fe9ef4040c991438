package transforms

import (
	"context"
	"fmt"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { spi.Register[Filter]("filter", "Keeps the records for which an expression is true.") }

// Filter is the `filter` step.
type Filter struct {
	Where spi.Expression `weir:"where,main,required" doc:"The condition that a record must meet; null counts as false."`
}

// PlanTransform implements [spi.Transform].
func (f *Filter) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	program, err := expr.Compile(string(f.Where), p.Zone)
	if err == nil {
		value, _ := program.Constant()
		_, err = expr.Truth(value)
	}
	if err != nil {
		return spi.TransformPlan{}, &spi.OptionError{Option: "where", Err: err}
	}
	return spi.TransformPlan{
		Reads: program.Reads(), Known: true,
		New: func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
			return &filterMapper{source: program.Canonical(), condition: program.NewEvaluator()}, nil
		},
	}, nil
}

type filterMapper struct {
	source    string
	condition *expr.Evaluator
	passed    rowSubset
}

func (m *filterMapper) Map(in *record.Block, out spi.Output) error {
	for row, v := range m.condition.Column(in, out.Reject) {
		if holds, err := expr.Truth(v); holds {
			m.passed.keep(row)
		} else if err != nil {
			out.Reject(row, fmt.Errorf("%s: %w", m.source, err))
		}
	}
	m.passed.emit(in, out)
	return nil
}
