package transforms

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() {
	spi.Register[Flatten]("flatten", "Puts the members of objects in their place, as fields of their own.")
}

// Flatten is the `flatten` step.
type Flatten struct {
	Fields    []string `weir:"fields,main" doc:"The fields to flatten, to any depth; by default all."`
	Separator string   `weir:"separator" default:"." doc:"What stands between an object's name and its member's."`
}

// PlanTransform implements [spi.Transform].
func (f *Flatten) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	return spi.TransformPlan{
		Reads: spi.Reads{Only: len(f.Fields) > 0, Required: f.Fields, Neutral: f.Fields}, KeepsAll: true,
		New: func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
			return &flattenMapper{Flatten: f, keys: p.Input.By}, nil
		},
	}, nil
}

// mostFlatNames bounds the bytes of one record's names, which repeat those of all the objects around them.
const mostFlatNames = 64 << 20

var errLongNames = fmt.Errorf("flattened, its names would take more than %d MiB", mostFlatNames>>20)

// flattenMapper emits a block for each run of records that come out with the same fields.
type flattenMapper struct {
	*Flatten
	// keys are the fields of a result's key, which stay whole because tables name its rows by them.
	keys []string
	// For the record in hand: its fields so far, the bytes of their names, and the name and the path of the value in hand.
	fields            []record.Field
	names, name, path []byte

	block record.Block
	from  []int32
}

func (m *flattenMapper) Map(in *record.Block, out spi.Output) error {
	for row := range in.Len {
		m.fields, m.names = m.fields[:0], m.names[:0]
		for i, name := range in.Fields {
			m.name, m.path = append(m.name[:0], name...), append(m.path[:0], name...)
			m.add(in.Columns[i][row])
		}
		if err := m.shapeBlock(out); err != nil {
			out.Reject(row, err)
			continue
		}
		for i, field := range m.fields {
			m.block.Columns[i] = append(m.block.Columns[i], field.Value)
		}
		m.block.Len++
		m.from = append(m.from, int32(row))
	}
	m.flush(out)
	return nil
}

// opens reports whether the object in hand is one of those listed, or lies inside one or around one.
func (m *flattenMapper) opens() bool {
	path := record.View(m.path)
	if slices.Contains(m.keys, path) {
		return false
	}
	return len(m.Fields) == 0 || slices.ContainsFunc(m.Fields, func(listed string) bool {
		return record.Within(path, listed) || record.Inside(listed, path)
	})
}

func (m *flattenMapper) add(v record.Value) {
	switch {
	case v.IsMissing() || len(m.names) > mostFlatNames:
	case len(v.Fields()) == 0 || !m.opens():
		m.names = append(m.names, m.name...)
		m.fields = append(m.fields, record.Field{Name: record.View(m.names[len(m.names)-len(m.name):]), Value: v})
	default:
		nameEnd, pathEnd := len(m.name), len(m.path)
		for _, member := range v.Fields() {
			m.name = append(append(m.name[:nameEnd], m.Separator...), member.Name...)
			m.path = append(append(m.path[:pathEnd], '.'), member.Name...)
			m.add(member.Value)
		}
	}
}

// shapeBlock starts another block if the record in hand has other fields than the last.
func (m *flattenMapper) shapeBlock(out spi.Output) error {
	if len(m.names) > mostFlatNames {
		return errLongNames
	}
	if slices.EqualFunc(m.block.Fields, m.fields, func(name string, field record.Field) bool { return name == field.Name }) {
		return nil
	}
	names := make([]string, len(m.fields))
	for i, field := range m.fields {
		names[i] = strings.Clone(field.Name)
	}
	sorted := slices.Sorted(slices.Values(names))
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			return fmt.Errorf("flattened, it would have two fields called %q; choose another `separator`", sorted[i])
		}
	}
	m.flush(out)
	m.block.Reset(names)
	return nil
}

func (m *flattenMapper) flush(out spi.Output) {
	if m.block.Len > 0 {
		out.Emit(&m.block, m.from)
	}
	m.block.Reset(m.block.Fields)
	m.from = m.from[:0]
}
