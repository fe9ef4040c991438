package plugin

import (
	"fmt"
	"log/slog"
	"reflect"

	"github.com/weir/weir/record"
)

// Keyed stands in a job that is written in Go for a keyed actor: its struct of options, with the fields of its key.
type Keyed struct {
	Options any
	By      []string
}

// Host returns a new step for the struct of options of a plugin that handles one record at a time, or for a [Keyed].
// Its Name is empty if no such plugin is registered. Package weir calls it.
func Host(options any) (Step, error) {
	keyed, isKeyed := options.(*Keyed)
	if isKeyed {
		options = keyed.Options
	}
	given := reflect.Indirect(reflect.ValueOf(options))
	for _, d := range definitions {
		own, _ := d.new()
		if !given.IsValid() || given.Type() != reflect.TypeOf(own).Elem() || isKeyed && d.Kind != kindActor {
			continue
		}
		reflect.ValueOf(own).Elem().Set(given)
		var values []record.Field
		for _, option := range OptionsOf(own) {
			if !option.Field.IsZero() {
				values = append(values, Field(option.Name, option.Field.Addr().Interface()))
			}
		}
		if isKeyed {
			values = append(values, Field("by", keyed.By))
		}
		entry, _ := Default.Step(d.Name, d.Kind == KindReceiver)
		step := Step{Name: d.Name, Options: entry.New()}
		return step, setOptions(step.Options, record.Object(values))
	}
	if isKeyed {
		return Step{}, fmt.Errorf("%T is not the struct of a registered keyed actor", options)
	}
	return Step{}, nil
}

// PlanActor plans a keyed actor that is not registered and has no options. newLogic makes a value with the methods that
// [RegisterActor] lists. Package weir calls it.
func PlanActor[S any, L interface {
	Receive(*Actor[S], Record) error
}](p *Planner, name string, by []string, newLogic func() L) (plan ReducerPlan, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	mustBeStorable(name, reflect.TypeFor[S]())
	d := definition{description{Name: name, Kind: kindActor}, func() (any, handler) {
		logic := newLogic()
		return logic, &actorHandler[S]{logic: logic}
	}}
	step := d.newStep(func(log *slog.Logger) (Conn, error) {
		conn, err := dialSelf(log)
		conn.(*selfConn).unlisted = &d
		return conn, err
	})
	step.by = by
	return (&hostedActor{step}).PlanReducer(p)
}
