package transforms

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { spi.Register[Lookup]("lookup", "Adds fields from a table that is held in memory.") }

// Lookup is the `lookup` step.
type Lookup struct {
	From    spi.Steps     `weir:"from,required" doc:"The files or query receiver that gives the table, which has one row for each key."`
	By      spi.Pairs     `weir:"by,required" doc:"The key's fields: a list of names, or a mapping from the record's names to the table's."`
	Kind    string        `weir:"kind" default:"left" oneof:"left,inner" doc:"Whether a record with no match gets nulls (left) or is filtered out (inner)."`
	Refresh time.Duration `weir:"refresh" doc:"How often the table is read again; by default it is read only when the job starts."`
}

// PlanTransform implements [spi.Transform].
func (l *Lookup) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	source, err := l.planSource(p)
	if len(l.By) == 0 {
		err = errors.Join(err, spi.BadOption("by", "name the fields by which records find their row"))
	}
	for _, pair := range l.By {
		// Whether the input has a header is not known here, so only calls are refused.
		if problem := expr.CheckKey(pair.Left, true); problem != nil && p.Input.Fields == nil {
			err = errors.Join(err, &spi.OptionError{Option: "by", Err: problem})
		}
	}
	if err != nil {
		return spi.TransformPlan{}, err
	}
	// Any field of a record may clash with one of the table, so all are read.
	plan := spi.TransformPlan{Uniform: true, KeepsAll: l.Kind != "inner", Reach: source.plan.Reach}
	for _, pair := range l.By {
		plan.Reads.Required, source.keys = append(plan.Reads.Required, pair.Left), append(source.keys, pair.Right)
	}
	if fields := source.plan.Reading.Fields; fields != nil {
		fields = slices.Concat(fields, source.plan.Reading.Meta)
		if err := source.checkKeys(fields); err != nil {
			return spi.TransformPlan{}, &spi.OptionError{Option: "by", Err: err}
		}
		if plan.Known = p.Input.Fields != nil; plan.Known {
			added := slices.DeleteFunc(fields, source.isKey)
			plan.Writes = appendAddedNames(slices.Clone(p.Input.Fields), added)[len(p.Input.Fields):]
		}
	}
	shared := &sharedTable{source: source, refresh: l.Refresh}
	plan.New = func(ctx context.Context, env *spi.TransformEnv) (spi.Mapper, error) {
		if err := shared.acquire(ctx, env); err != nil {
			return nil, err
		}
		return &lookupMapper{shared: shared, keys: newKeyMaker(plan.Reads.Required, source.zone), inner: !plan.KeepsAll}, nil
	}
	return plan, nil
}

func (l *Lookup) planSource(p *spi.Planner) (*tableSource, error) {
	var receiver spi.Receiver
	if len(l.From) == 1 {
		receiver, _ = l.From[0].Options.(spi.Receiver)
	}
	if receiver == nil {
		return nil, spi.BadOption("from", "it must be one receiver and no further steps, such as `files: {path: users.csv, format: csv}`")
	}
	planner := *p
	planner.Input, planner.Second, planner.Once = spi.Stream{}, spi.Stream{}, true
	plan, err := receiver.PlanReceiver(&planner)
	if err != nil {
		return nil, &spi.OptionError{Option: "from", Err: fmt.Errorf("%s: %w", l.From[0].Name, err)}
	}
	if plan.Open == nil {
		return nil, spi.BadOption("from", "%s cannot be read as a table; use files or a query, or `join` for two streams", l.From[0].Name)
	}
	return &tableSource{plan: plan, zone: p.Zone}, nil
}

// appendAddedNames appends the names under which a table's fields join those of a record.
func appendAddedNames(fields, added []string) []string {
	own := fields
	for _, name := range added {
		if slices.Contains(own, name) {
			for name += "_right"; slices.Contains(fields, name) || slices.Contains(added, name); {
				name += "_right"
			}
		}
		fields = append(fields, name)
	}
	return fields
}

type lookupMapper struct {
	shared *sharedTable
	keys   *keyMaker
	inner  bool

	matches []int32
	added   [][]record.Value
	block   record.Block
	kept    rowSubset
}

func (m *lookupMapper) Map(in *record.Block, out spi.Output) error {
	table := m.shared.current.Load()
	m.keys.start(in)
	m.matches = m.matches[:0]
	for row := range in.Len {
		var match int32
		var err error
		if m.keys.take(row) {
			match, err = table.find(m.keys, m.keys.zone)
		}
		m.matches = append(m.matches, match)
		if err != nil {
			out.Reject(row, fmt.Errorf("%s: %w", record.List(m.keys.values), err))
		} else if match != noMatch || !m.inner {
			m.kept.keep(row)
		}
	}
	shareColumns(&m.block, in)
	m.block.Fields = appendAddedNames(m.block.Fields, table.fields)
	for i, column := range table.columns {
		if i == len(m.added) {
			m.added = append(m.added, nil)
		}
		m.added[i] = record.Gather(m.added[i], column, m.matches)
		m.block.Columns = append(m.block.Columns, m.added[i])
	}
	m.kept.emit(&m.block, out)
	return nil
}
