package hosting

import (
	"encoding"
	"encoding/json"
	"errors"
	"reflect"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

type optionDescription struct {
	Name     string   `json:"name"`
	Type     string   `json:"type"`
	Doc      string   `json:"doc"`
	Default  string   `json:"default"`
	OneOf    []string `json:"oneof"`
	Main     bool     `json:"main"`
	Required bool     `json:"required"`
	Path     bool     `json:"path"`
	Raw      bool     `json:"raw"`
	Secret   bool     `json:"secret"`
	// Nullable says that a zero differs from an option that is left out.
	Nullable bool `json:"nullable"`
}

var optionTypes = map[string]reflect.Type{
	"text":     reflect.TypeFor[string](),
	"boolean":  reflect.TypeFor[bool](),
	"integer":  reflect.TypeFor[int64](),
	"number":   reflect.TypeFor[float64](),
	"duration": reflect.TypeFor[time.Duration](),
	"size":     reflect.TypeFor[spi.Size](),
	"list":     reflect.TypeFor[[]string](),
}

// problemsOf lists the errors that are joined in err, for the reply to a plan request.
func problemsOf(err error) (problems []protocol.Problem) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			problems = append(problems, problemsOf(one)...)
		}
	} else if option, ok := errors.AsType[*spi.OptionError](err); ok {
		problems = append(problems, protocol.Problem{Option: option.Option, Message: option.Err.Error()})
	} else if err != nil {
		problems = append(problems, protocol.Problem{Message: err.Error()})
	}
	return problems
}

func describeOptions(step any) (described []optionDescription) {
	for _, o := range spi.OptionsOf(step) {
		t := o.Field.Type()
		nullable := t.Kind() == reflect.Pointer
		if nullable {
			t = t.Elem()
		}
		described = append(described, optionDescription{
			Name: o.Name, Type: optionType(t), Doc: o.Doc, Default: o.Default, OneOf: o.OneOf,
			Main: o.Main, Required: o.Required, Path: o.Path, Raw: o.Raw, Secret: o.Secret, Nullable: nullable,
		})
	}
	return described
}

func optionType(t reflect.Type) string {
	for name, known := range optionTypes {
		if t == known {
			return name
		}
	}
	switch zero := reflect.New(t); {
	case zero.Type().Implements(reflect.TypeFor[encoding.TextUnmarshaler]()), t.Kind() == reflect.String:
		return "text"
	case zero.Elem().CanInt(), zero.Elem().CanUint():
		return "integer"
	case zero.Elem().CanFloat():
		return "number"
	}
	return t.String()
}

// setOptions fills a struct of options from an object. Null leaves an option alone, and so does empty text unless the
// option is a pointer.
func setOptions(step any, values record.Value) error {
	var problems []error
	for _, option := range spi.OptionsOf(step) {
		v := values.Get(option.Name)
		text, isText := v.AsText()
		if v.IsNull() || isText && text == "" && option.Field.Kind() != reflect.Pointer {
			continue
		}
		if err := json.Unmarshal(v.AppendJSON(nil, time.UTC), option.Field.Addr().Interface()); err != nil {
			problems = append(problems, spi.BadOption(option.Name, "%w", err))
		}
	}
	return errors.Join(problems...)
}
