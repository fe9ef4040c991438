package transforms

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

func init() { plugin.Register[Drop]("drop", "Takes the listed fields out, and keeps all others.") }

// Drop is the `drop` step.
type Drop struct {
	Fields []string `weir:"fields,inline,required" doc:"The fields to take out; a path such as user.email reaches into an object."`
}

// PlanTransform implements [plugin.Transform].
func (d *Drop) PlanTransform(p *plugin.Planner) (plugin.TransformPlan, error) {
	if len(d.Fields) == 0 {
		return plugin.TransformPlan{}, errors.New("there is nothing to drop; list the fields to take out")
	}
	known := p.Input.Fields
	for _, path := range d.Fields {
		if known != nil && !slices.ContainsFunc(known, func(name string) bool { return path == name || isInside(path, name) }) {
			return plugin.TransformPlan{}, fmt.Errorf("there is no field %q here%s", path, plugin.Suggest(path, known))
		}
	}
	return plugin.TransformPlan{
		// Naming the fields lets a header in another letter case take the job's spelling.
		Reads: plugin.Reads{Only: true, Optional: d.Fields, Neutral: d.Fields},
		Drops: d.Fields, Known: true, KeepsAll: true,
		New: func(context.Context, *plugin.TransformEnv) (plugin.Mapper, error) {
			return &dropMapper{paths: d.Fields}, nil
		},
	}, nil
}

func isInside(path, name string) bool {
	return len(path) > len(name) && path[len(name)] == '.' && strings.HasPrefix(path, name)
}

type dropMapper struct {
	paths  []string
	pruner pruner
	block  record.Block
}

func (m *dropMapper) Map(in *record.Block, out plugin.Output) error {
	shareColumns(&m.block, in)
	m.pruner.prune(&m.block, m.paths)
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
			if !isInside(path, name) {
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
			if isInside(path, member.Name) {
				members[i].Value = p.without(member.Value, path[len(member.Name)+1:])
			}
		}
		return record.Object(members)
	}
	return v
}
