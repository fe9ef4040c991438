package transforms

import (
	"context"
	"errors"
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { spi.Register[Select]("select", "Keeps only the listed fields, in that order.") }

// Select is the `select` step.
type Select struct {
	Fields []string `weir:"fields,inline,required" doc:"The fields to keep; one that a record lacks is null."`
}

// PlanTransform implements [spi.Transform].
func (s *Select) PlanTransform(*spi.Planner) (spi.TransformPlan, error) {
	if len(s.Fields) == 0 {
		return spi.TransformPlan{}, errors.New("there is nothing to select; list the fields to keep")
	}
	for i, name := range s.Fields {
		if slices.Contains(s.Fields[:i], name) {
			return spi.TransformPlan{}, spi.BadOption("fields", "%q is listed twice; to copy a field, use `set`", name)
		}
	}
	copies := map[string]string{}
	for _, name := range s.Fields {
		copies[name] = name
	}
	return spi.TransformPlan{
		Reads:  spi.Reads{Only: true, Required: s.Fields, Neutral: s.Fields},
		Writes: s.Fields, Copies: copies, Known: true, OnlyWrites: true, KeepsAll: true, Pure: true,
		New: func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
			return &selectMapper{fields: s.Fields, scratch: make([][]record.Value, len(s.Fields))}, nil
		},
	}, nil
}

type selectMapper struct {
	fields  []string
	scratch [][]record.Value
	block   record.Block
}

func (m *selectMapper) Map(in *record.Block, out spi.Output) error {
	m.block = record.Block{Len: in.Len, Fields: m.fields, Columns: m.block.Columns[:0]}
	for i, path := range m.fields {
		m.block.Columns = append(m.block.Columns, nullForMissing(in.Column(path, &m.scratch[i]), &m.scratch[i]))
	}
	out.Emit(&m.block, nil)
	return nil
}
