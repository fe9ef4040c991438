package jobtest

import (
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/weir/weir/plugin/spi"
)

// standIn takes the place of a receiver or a sink. The real step is planned, which touches nothing, so that its checks,
// its format and its key are the test's too. It is never opened.
type standIn struct {
	c      *Case
	step   spi.Step
	handle string
	// unset has the real step's options that lack a variable.
	unset []spi.Option
}

func (s *standIn) names() (handle, name string) { return s.handle, s.step.Name }

// placeholders are tried in turn for an option that lacks a variable, until the step accepts one.
var placeholders = []string{"", "test", "localhost:9999", "http://localhost", "STEP://test@localhost/test", "STEP://localhost", "tcp://localhost:9999"}

// planReal calls plan with placeholders in the options that lack a variable.
func (s *standIn) planReal(plan func() error) error {
	options := slices.DeleteFunc(slices.Clone(s.unset), func(o spi.Option) bool {
		return o.Field.Kind() != reflect.String && o.Field.Type() != reflect.TypeFor[[]string]()
	})
	tried := make([]int, len(options))
	next := func(i int) {
		tried[i]++
		text := strings.Replace(placeholders[tried[i]], "STEP", s.step.Name, 1)
		if field := options[i].Field; field.Kind() == reflect.String {
			field.SetString(text)
		} else {
			field.Set(reflect.ValueOf([]string{text}))
		}
	}
	for i, option := range options {
		if option.Required {
			next(i)
		}
	}
	for {
		err := plan()
		if err == nil || len(options) == 0 {
			return err
		}
		i := slices.IndexFunc(options, func(o spi.Option) bool { return blames(err, o.Name) })
		if i < 0 {
			// One of two options may be missing, as an address to connect to or to listen on.
			if i = slices.Index(tried, 0); i < 0 {
				return err
			}
		}
		if tried[i] == len(placeholders)-1 {
			return spi.BadOption(options[i].Name, "a variable in it is not set, and the step needs a value; set it under `env:` in the test file")
		}
		next(i)
	}
}

func blames(err error, option string) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return slices.ContainsFunc(joined.Unwrap(), func(one error) bool { return blames(one, option) })
	}
	bad, ok := errors.AsType[*spi.OptionError](err)
	return ok && bad.Option == option
}
