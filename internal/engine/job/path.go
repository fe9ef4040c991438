package job

import (
	"fmt"
	"reflect"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
)

// Path describes a reducer and the steps from that reducer to a sink. It is stored as JSON.
//
// The engine must know what a sink last got for each of a reducer's rows: to leave out a row that has not changed, to
// remove a row whose new version fails in a step, and to retract rows after an edit. An edge can always keep a copy of
// those rows ([Edge.Remembers]), but that copy is costly. An edge that saves a path need not keep the copy.
// [Plan.Retrace] plans the saved steps again, even if an edit has deleted them from the job, and running the reducer's
// state through those steps gives the rows that the sink has.
//
// An edge has a path only under these conditions, which [tracing] checks:
//   - The reducer and each step can be rebuilt from a [Definition].
//   - The reducer never removes a row, and either never changes a row or can leave out the unchanged rows.
//   - Each step is a pure transform that gives exactly one row for each row.
//   - No step drops, overwrites or computes with a field in which two versions of a row can differ. So a row that
//     changed at the reducer also changes at the sink, and a step fails on every version of a row or on none.
type Path struct {
	Reducer Definition `json:"reducer"`
	// Clocks has the kind of time of each input of the reducer. The inputs are plain records, without IDs.
	Clocks [2]spi.TimeKind `json:"clocks"`
	Slots  []int           `json:"slots,omitempty"`
	Steps  []Definition    `json:"steps,omitempty"`
	Zone   string          `json:"zone"`
	Batch  time.Duration   `json:"batch"`
}

// Definition is a step's name and the options that were set, each encoded in CBOR.
type Definition struct {
	Name    string            `json:"name"`
	Options map[string][]byte `json:"options"`
}

// define returns a step's definition. It returns nil if the step cannot be rebuilt from saved options, for example
// because an option is a secret or a Go function.
func define(step spi.Step, registry *spi.Registry) *Definition {
	entry, known := registry.Step(step.Name, false)
	if !known || reflect.TypeOf(entry.New()) != reflect.TypeOf(step.Options) {
		return nil
	}
	d := &Definition{Name: step.Name, Options: map[string][]byte{}}
	for _, option := range spi.OptionsOf(step.Options) {
		// The steps of a join's second input are left out, because listing the join's rows needs only its state.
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

// rebuild is the inverse of [define].
func rebuild[Step any](d Definition, registry *spi.Registry) (step Step, err error) {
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
		planner.Zone, err = time.LoadLocation(path.Zone)
		if err != nil {
			return nil, err
		}
	}
	reducer, err := rebuild[keyed.Reducer](path.Reducer, p.registry)
	if err != nil {
		return nil, err
	}
	trace := &Trace{Slots: path.Slots}
	trace.ReducerPlan, err = reducer.PlanReducer(planner)
	if err != nil {
		return nil, err
	}
	planner.Input = spi.Stream{Identified: true}
	for _, definition := range path.Steps {
		transform, err := rebuild[spi.Transform](definition, p.registry)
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
