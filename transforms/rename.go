package transforms

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

func init() { plugin.Register[Rename]("rename", "Gives fields other names, and keeps their places.") }

// Rename is the `rename` step.
type Rename struct {
	Fields plugin.Pairs `weir:"fields,inline,required" doc:"Each field's old name and its new one; a path such as user.name moves out of its object."`
}

// PlanTransform implements [plugin.Transform].
func (r *Rename) PlanTransform(*plugin.Planner) (plugin.TransformPlan, error) {
	if len(r.Fields) == 0 {
		return plugin.TransformPlan{}, errors.New("there is nothing to rename; write `old: new`")
	}
	plan := plugin.TransformPlan{Known: true, KeepsAll: true, Copies: map[string]string{}}
	for _, pair := range r.Fields {
		if pair.Left == pair.Right {
			return plugin.TransformPlan{}, fmt.Errorf("%q needs another name; write `%[1]s: new_name`", pair.Left)
		}
		if other, taken := plan.Copies[pair.Right]; taken {
			return plugin.TransformPlan{}, fmt.Errorf("%q and %q cannot both become %q; to take whichever a record has, use `set` with ??",
				other, pair.Left, pair.Right)
		}
		plan.Copies[pair.Right] = pair.Left
		plan.Drops, plan.Writes = append(plan.Drops, pair.Left), append(plan.Writes, pair.Right)
	}
	plan.Reads = plugin.Reads{Only: true, Required: plan.Drops, Optional: plan.Writes, Neutral: slices.Concat(plan.Drops, plan.Writes)}
	plan.New = func(context.Context, *plugin.TransformEnv) (plugin.Mapper, error) {
		n := len(r.Fields)
		return &renameMapper{from: plan.Drops, to: plan.Writes, moved: make([][]record.Value, n), scratch: make([][]record.Value, n)}, nil
	}
	return plan, nil
}

type renameMapper struct {
	from, to       []string
	moved, scratch [][]record.Value
	pruner         pruner
	rest, block    record.Block
}

// Map renames all at once, so that two fields can swap their names.
func (m *renameMapper) Map(in *record.Block, out plugin.Output) error {
	shareColumns(&m.rest, in)
	m.pruner.prune(&m.rest, m.from)
	for i, path := range m.from {
		m.moved[i] = in.Column(path, &m.scratch[i])
		if at := slices.Index(m.rest.Fields, m.to[i]); at >= 0 {
			m.keepWhereMissing(i, m.rest.Columns[at])
		}
	}
	m.block = record.Block{Len: in.Len, Fields: m.block.Fields[:0], Columns: m.block.Columns[:0]}
	for _, name := range in.Fields {
		if i := slices.Index(m.from, name); i >= 0 {
			putColumn(&m.block, m.to[i], m.moved[i])
		} else if !slices.Contains(m.to, name) {
			m.block.Fields = append(m.block.Fields, name)
			m.block.Columns = append(m.block.Columns, m.rest.Columns[slices.Index(m.rest.Fields, name)])
		}
	}
	for i, name := range m.to {
		putColumn(&m.block, name, m.moved[i])
	}
	out.Emit(&m.block, nil)
	return nil
}

// keepWhereMissing lets a record that has the new name, and not the old one, keep its value.
func (m *renameMapper) keepWhereMissing(i int, own []record.Value) {
	m.scratch[i] = append(m.scratch[i][:0], m.moved[i]...)
	for row, v := range m.scratch[i] {
		if v.IsMissing() {
			m.scratch[i][row] = own[row]
		}
	}
	m.moved[i] = m.scratch[i]
}
