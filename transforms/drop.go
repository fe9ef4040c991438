package transforms

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { spi.Register[Drop]("drop", "Takes the listed fields out, and keeps all others.") }

// Drop is the `drop` step.
type Drop struct {
	Fields []string `weir:"fields,inline,required" doc:"The fields to take out; a path such as user.email reaches into an object."`
}

// PlanTransform implements [spi.Transform].
func (d *Drop) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	if len(d.Fields) == 0 {
		return spi.TransformPlan{}, errors.New("there is nothing to drop; list the fields to take out")
	}
	known, drops := p.Input.Fields, slices.Clone(d.Fields)
	for _, path := range d.Fields {
		found := known == nil
		for _, name := range known {
			found = found || record.Within(path, name) || record.Inside(name, path)
			if record.Inside(name, path) {
				drops = append(drops, name)
			}
		}
		if !found {
			return spi.TransformPlan{}, fmt.Errorf("there is no field %q here%s", path, suggest.Suggest(path, known))
		}
	}
	return spi.TransformPlan{
		// Naming the fields lets a header in another letter case take the job's spelling.
		Reads: spi.Reads{Only: true, Optional: d.Fields, Neutral: d.Fields},
		Drops: drops, Known: true, KeepsAll: true, Pure: true,
		New: func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
			return &dropMapper{paths: d.Fields}, nil
		},
	}, nil
}

type dropMapper struct {
	paths  []string
	pruner pruner
	block  record.Block
}

func (m *dropMapper) Map(in *record.Block, out spi.Output) error {
	shareColumns(&m.block, in)
	m.pruner.prune(&m.block, m.paths)
	// What was flattened out of an object goes with it.
	for i, name := range slices.Backward(m.block.Fields) {
		if slices.ContainsFunc(m.paths, func(path string) bool { return record.Inside(name, path) }) {
			m.block.Fields, m.block.Columns = slices.Delete(m.block.Fields, i, i+1), slices.Delete(m.block.Columns, i, i+1)
		}
	}
	out.Emit(&m.block, nil)
	return nil
}

// pruner takes fields and members out of blocks. What it makes is valid until its next block.
type pruner struct {
	values  []record.Value
	members []record.Field
}

// prune takes paths out of a block that shares its columns.
func (p *pruner) prune(b *record.Block, paths []string) {
	p.values, p.members = p.values[:0], p.members[:0]
	for _, path := range paths {
		if at := slices.Index(b.Fields, path); at >= 0 {
			b.Fields, b.Columns = slices.Delete(b.Fields, at, at+1), slices.Delete(b.Columns, at, at+1)
		}
		for i, name := range b.Fields {
			if !record.Inside(path, name) {
				continue
			}
			start := len(p.values)
			for _, v := range b.Columns[i] {
				p.values = append(p.values, p.without(v, path[len(name)+1:]))
			}
			b.Columns[i] = p.values[start:]
		}
	}
}

// without returns an object without a path, or a list whose objects are without it.
func (p *pruner) without(v record.Value, path string) record.Value {
	switch v.Kind() {
	case record.KindList:
		items := slices.Clone(v.Items())
		for i, item := range items {
			items[i] = p.without(item, path)
		}
		return record.List(items)
	case record.KindObject:
		start := len(p.members)
		p.members = append(p.members, v.Fields()...)
		members := slices.DeleteFunc(p.members[start:], func(member record.Field) bool { return member.Name == path })
		for i, member := range members {
			if record.Inside(path, member.Name) {
				members[i].Value = p.without(member.Value, path[len(member.Name)+1:])
			}
		}
		return record.Object(members)
	}
	return v
}
