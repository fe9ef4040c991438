package hosting

import (
	"fmt"
	"log/slog"
	"reflect"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Keyed is a keyed actor in a job that is written in Go: its struct of options, and the fields of its key.
type Keyed struct {
	Options any
	By      []string
}

// Host returns a new step for the struct of options of a plugin that handles one record at a time, or for a [Keyed].
// The step's Name is empty if no such plugin is registered. Package weir calls Host.
func Host(options any) (spi.Step, error) {
	withKey, isKeyed := options.(*Keyed)
	if isKeyed {
		options = withKey.Options
	}
	given := reflect.Indirect(reflect.ValueOf(options))
	for _, d := range definitions {
		own, _ := d.new()
		if !given.IsValid() || given.Type() != reflect.TypeOf(own).Elem() || isKeyed && d.Kind != KindActor {
			continue
		}
		reflect.ValueOf(own).Elem().Set(given)
		var values []record.Field
		for _, option := range spi.OptionsOf(own) {
			if !option.Field.IsZero() {
				value := protocol.JSONValue(option.Field.Addr().Interface())
				values = append(values, record.Field{Name: option.Name, Value: value})
			}
		}
		if isKeyed {
			values = append(values, record.Field{Name: "by", Value: protocol.JSONValue(withKey.By)})
		}
		entry, _ := spi.Default.Step(d.Name, d.Kind == spi.KindReceiver)
		step := spi.Step{Name: d.Name, Options: entry.New()}
		return step, setOptions(step.Options, record.Object(values))
	}
	if isKeyed {
		return spi.Step{}, fmt.Errorf("%T is not the struct of a registered keyed actor", options)
	}
	return spi.Step{}, nil
}

// NewActorHandler returns the handler of a keyed actor, given a nil *plugin.Actor[S] and the actor's logic. It panics
// if S cannot be stored. Package plugin sets this variable, so that it need not export a function for package weir.
var NewActorHandler func(name string, actor, logic any) Handler

// PlanActor plans a keyed actor that is not registered and has no options, for package weir. actor is a nil
// *plugin.Actor[S], and newLogic makes a value with the methods that plugin.RegisterActor lists.
func PlanActor(
	p *spi.Planner, name string, by []string, actor any, newLogic func() any,
) (plan keyed.ReducerPlan, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	NewActorHandler(name, actor, newLogic()) // This checks the type of the state.
	d := definition{description{Name: name, Kind: KindActor}, func() (any, Handler) {
		logic := newLogic()
		return logic, NewActorHandler(name, actor, logic)
	}}
	step := d.newStep(func(log *slog.Logger) (Conn, error) {
		conn, err := dialSelf(log)
		conn.(*selfConn).unlisted = &d
		return conn, err
	})
	step.by = by
	return (&hostedActor{step}).PlanReducer(p)
}
