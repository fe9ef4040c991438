package weir

import (
	"errors"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/hosting"
	"github.com/weir/weir/internal/typed"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// ErrDeleteKey is returned by the function of [UpdateState] to forget the key's state and withdraw its row.
var ErrDeleteKey = errors.New("delete the key")

// UpdateState keeps a state S for each key, which starts as the zero S. update is given each of the key's records in the
// order read, and returns the next state. Each batch gives a row for the keys that changed: the by fields, and then the
// fields of S or, if that is no struct, one called state.
//
// name names the saved state, as for [Reduce]. An error or a panic makes the record a dead letter and leaves the state
// as it was, but for maps and slices that update changed before it returned an error.
func UpdateState[In, S any](name string, by []string, update func(state S, in In) (S, error)) Step {
	return Step{Name: "update_state", ID: name, Options: &updateState[In, S]{name, by, update}}
}

// KeyBy makes a step of the struct of a keyed actor (see [plugin.RegisterActor]), with the fields that make its key.
// An actor can do more than [UpdateState]: it has a timer, and gives any rows.
func KeyBy(actor any, by ...string) Step { return Step{Options: hosting.Keyed{Options: actor, By: by}} }

type updateState[In, S any] struct {
	name   string
	by     []string
	update func(S, In) (S, error)
}

// PlanReducer implements [keyed.Reducer].
func (s *updateState[In, S]) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	in, inErr := typed.ForRecords[In](true)
	state, stateErr := typed.For[S]()
	if err := errors.Join(needName(s.name), ownProblems(needFunction(s.update == nil), inErr, stateErr)); err != nil {
		return keyed.ReducerPlan{}, err
	}
	newUpdater := func() *updater[In, S] {
		return &updater[In, S]{updateState: s, reader: in.NewReader(p.Zone), state: state}
	}
	plan, err := hosting.PlanActor(p, s.name, s.by, (*plugin.Actor[S])(nil), func() any { return newUpdater() })
	plan.Computes = s.name + " " + plan.Computes
	plan.Reads[0] = in.Reads()
	plan.Reads[0].Required = append(plan.Reads[0].Required, s.by...)
	if plan.Output.Fields = append(slices.Clone(s.by), stateField); state.Row {
		plan.Output.Fields = slices.Concat(s.by, slices.DeleteFunc(state.Fields(), s.isKey))
	}
	return plan, err
}

const stateField = "state"

func (s *updateState[In, S]) isKey(field string) bool { return slices.Contains(s.by, field) }

// updater is the keyed actor of [UpdateState].
type updater[In, S any] struct {
	*updateState[In, S]
	reader *typed.Reader[In]
	state  *typed.Codec[S]
	in     In
}

func (u *updater[In, S]) Receive(a *plugin.Actor[S], r plugin.Record) error {
	if err := u.reader.ReadRecord(r, &u.in); err != nil {
		return err
	}
	next, err := u.update(a.State, u.in)
	if errors.Is(err, ErrDeleteKey) {
		a.Delete()
		return nil
	}
	if err == nil {
		a.State = next
	}
	return err
}

func (u *updater[In, S]) Tick(a *plugin.Actor[S]) error {
	v, err := u.state.Encode(&a.State)
	switch {
	case err != nil:
	case u.state.Row:
		a.Emit(slices.DeleteFunc(v.Fields(), func(f record.Field) bool { return u.isKey(f.Name) })...)
	default:
		a.Emit(record.Field{Name: stateField, Value: v})
	}
	return err
}
