package transforms

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { spi.Register[Rename]("rename", "Gives fields other names, and keeps their places.") }

// Rename is the `rename` step.
type Rename struct {
	Fields spi.Pairs `weir:"fields,inline,required" doc:"Each field's old name and its new one; a path such as user.name moves out of its object."`
}

// PlanTransform implements [spi.Transform].
func (r *Rename) PlanTransform(*spi.Planner) (spi.TransformPlan, error) {
	if len(r.Fields) == 0 {
		return spi.TransformPlan{}, errors.New("there is nothing to rename; write `old: new`")
	}
	plan := spi.TransformPlan{Known: true, KeepsAll: true, Pure: true, Copies: map[string]string{}}
	for _, pair := range r.Fields {
		if pair.Left == pair.Right {
			return spi.TransformPlan{}, fmt.Errorf("%q needs another name; write `%[1]s: new_name`", pair.Left)
		}
		if other, taken := plan.Copies[pair.Right]; taken {
			return spi.TransformPlan{}, fmt.Errorf("%q and %q cannot both become %q; to take whichever a record has, use `set` with ??",
				other, pair.Left, pair.Right)
		}
		plan.Copies[pair.Right] = pair.Left
		plan.Drops, plan.Writes = append(plan.Drops, pair.Left), append(plan.Writes, pair.Right)
	}
	plan.Reads = spi.Reads{Only: true, Required: plan.Drops, Optional: plan.Writes, Neutral: slices.Concat(plan.Drops, plan.Writes)}
	plan.New = func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
		n := len(r.Fields)
		return &renameMapper{from: plan.Drops, to: plan.Writes, moved: make([][]record.Value, n), scratch: make([][]record.Value, n)}, nil
	}
	return plan, nil
}

type renameMapper struct {
	from, to []string
	// moved has the values for each new name, or nil where the block in hand lacks the old one.
	moved, scratch [][]record.Value
	// members has those of from that are no whole field of that block.
	members     []string
	pruner      pruner
	rest, block record.Block
}

// Map renames all at once, so that two fields can swap their names.
func (m *renameMapper) Map(in *record.Block, out spi.Output) error {
	m.members = slices.DeleteFunc(append(m.members[:0], m.from...), func(path string) bool { return slices.Contains(in.Fields, path) })
	shareColumns(&m.rest, in)
	m.pruner.prune(&m.rest, m.members)
	for i, path := range m.from {
		m.moved[i] = nil
		if at := slices.Index(in.Fields, path); at >= 0 {
			m.moved[i] = m.rest.Columns[at]
		} else if slices.ContainsFunc(in.Fields, func(name string) bool { return record.Inside(path, name) }) {
			m.moved[i] = in.Column(path, &m.scratch[i])
		}
		if at := slices.Index(in.Fields, m.to[i]); at >= 0 && m.moved[i] != nil && !slices.Contains(m.from, m.to[i]) {
			m.keepWhereMissing(i, m.rest.Columns[at])
		}
	}
	m.block = record.Block{Len: in.Len, Fields: m.block.Fields[:0], Columns: m.block.Columns[:0]}
	for at, name := range in.Fields {
		if i := slices.Index(m.from, name); i >= 0 {
			putColumn(&m.block, m.to[i], m.moved[i])
		} else if i := slices.Index(m.to, name); i < 0 || m.moved[i] == nil {
			m.block.Fields, m.block.Columns = append(m.block.Fields, name), append(m.block.Columns, m.rest.Columns[at])
		}
	}
	for i, name := range m.to {
		if m.moved[i] != nil {
			putColumn(&m.block, name, m.moved[i])
		}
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
