package job

import (
	"fmt"
	"reflect"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
)

// Path describes a reducer and the steps from it to a sink, so that the rows which the sink was sent can be worked out
// again from the reducer's state, also when an edit has done away with those steps. An edge that has a path need not
// keep a copy of its rows. It is stored as JSON.
type Path struct {
	Reducer Definition `json:"reducer"`
	// Clocks are those of the reducer's inputs, which are plain records.
	Clocks [2]spi.TimeKind `json:"clocks"`
	Slots  []int           `json:"slots,omitempty"`
	Steps  []Definition    `json:"steps,omitempty"`
	Zone   string          `json:"zone"`
	Batch  time.Duration   `json:"batch"`
}

// Definition is a step's name, with the options that it was given in CBOR.
type Definition struct {
	Name    string            `json:"name"`
	Options map[string][]byte `json:"options"`
}

// define returns nil for a step that cannot be made again from its options, as one that holds a Go function.
func define(step spi.Step, registry *spi.Registry) *Definition {
	entry, known := registry.Step(step.Name, false)
	if !known || reflect.TypeOf(entry.New()) != reflect.TypeOf(step.Options) {
		return nil
	}
	d := &Definition{Name: step.Name, Options: map[string][]byte{}}
	for _, option := range spi.OptionsOf(step.Options) {
		// A join's other side plays no part in the rows that its state gives.
		if _, nested := option.Field.Interface().(spi.Steps); nested || option.Field.IsZero() {
			continue
		}
		encoded, err := cbor.Marshal(option.Field.Interface())
		if err != nil || option.Secret {
			return nil
		}
		d.Options[option.Name] = encoded
	}
	return d
}

func revive[Step any](d Definition, registry *spi.Registry) (step Step, err error) {
	entry, known := registry.Step(d.Name, false)
	if known {
		step, known = entry.New().(Step)
	}
	if !known {
		return step, fmt.Errorf("there is no step %q", d.Name)
	}
	for _, option := range spi.OptionsOf(step) {
		if encoded, given := d.Options[option.Name]; given {
			if err := cbor.Unmarshal(encoded, option.Field.Addr().Interface()); err != nil {
				return step, fmt.Errorf("%s: %s: %w", d.Name, option.Name, err)
			}
		}
	}
	return step, nil
}

// Trace is a planned [Path].
type Trace struct {
	keyed.ReducerPlan
	Slots []int
	Steps []spi.TransformPlan
}

// Retrace plans a path that this plan or an earlier one has saved.
func (p *Plan) Retrace(path *Path) (*Trace, error) {
	planner := &spi.Planner{
		Job: p.Name, Zone: p.Zone, Batch: path.Batch, Registry: p.registry,
		Input: spi.Stream{Time: path.Clocks[0]}, Second: spi.Stream{Time: path.Clocks[1]},
	}
	var err error
	if path.Zone != p.Zone.String() {
		if planner.Zone, err = time.LoadLocation(path.Zone); err != nil {
			return nil, err
		}
	}
	reducer, err := revive[keyed.Reducer](path.Reducer, p.registry)
	if err != nil {
		return nil, err
	}
	trace := &Trace{Slots: path.Slots}
	if trace.ReducerPlan, err = reducer.PlanReducer(planner); err != nil {
		return nil, err
	}
	planner.Input = spi.Stream{Identified: true}
	for _, definition := range path.Steps {
		transform, err := revive[spi.Transform](definition, p.registry)
		if err != nil {
			return nil, err
		}
		plan, err := transform.PlanTransform(planner)
		if err != nil {
			return nil, err
		}
		trace.Steps = append(trace.Steps, plan)
	}
	return trace, nil
}
