package hosting

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// hosted is a step, with its options, that is reached through a [Conn]. own has the options that the plugin declares,
// and by and timeout are the options that the engine adds.
type hosted struct {
	description
	dial    Dial
	own     []spi.Option
	by      []string
	timeout *time.Duration
}

func (d description) newStep(dial Dial) *hosted {
	h := &hosted{description: d, dial: dial}
	for _, o := range d.Options {
		t := cmp.Or(optionTypes[o.Type], optionTypes["text"])
		if o.Nullable {
			t = reflect.PointerTo(t)
		}
		h.own = append(h.own, spi.Option{
			Name: o.Name, Doc: o.Doc, Default: o.Default, OneOf: o.OneOf, Main: o.Main, Required: o.Required,
			Path: o.Path, Raw: o.Raw, Secret: o.Secret, Field: reflect.New(t).Elem(),
		})
	}
	return h
}

// ListOptions is for [spi.OptionsOf].
func (h *hosted) ListOptions() []spi.Option {
	options := slices.Clone(h.own)
	if h.Kind == KindActor {
		options = append(options, spi.Option{
			Name: "by", Doc: "The fields that make the key.", Field: reflect.ValueOf(&h.by).Elem(),
			Main: !slices.ContainsFunc(h.own, func(o spi.Option) bool { return o.Main }),
		})
	}
	return append(options, spi.Option{
		Name: "call_timeout", Default: defaultTimeout.String(), Field: reflect.ValueOf(&h.timeout).Elem(),
		Doc: "A plugin that takes longer to answer is taken to hang; 0s waits for ever.",
	})
}

// request returns a plan or open request, which names the step and has its options.
func (h *hosted) request(ask byte) []byte {
	var fields []record.Field
	for _, option := range h.own {
		fields = append(fields, record.Field{Name: option.Name, Value: protocol.JSONValue(option.Field.Interface())})
	}
	request := record.AppendBytes([]byte{ask}, h.Kind)
	request = record.AppendBytes(request, h.Name)
	return record.AppendValue(request, record.Object(fields))
}

// address returns the source of a receiver, or the destination of a sink. The engine knows the step by its address, so
// the address leaves out the options that may be mere tuning.
func (h *hosted) address() string {
	var parts []string
	for _, option := range h.own {
		if (option.Main || option.Required || option.Path) && !option.Secret && !option.Field.IsZero() {
			parts = append(parts, fmt.Sprint(reflect.Indirect(option.Field)))
		}
	}
	return cmp.Or(strings.Join(parts, " "), h.Name)
}

// plan starts the plugin to have it check its options.
func (h *hosted) plan(planner *spi.Planner) (protocol.Planned, error) {
	var answer protocol.Planned
	err := askOnce(context.Background(), h.dial, slog.New(slog.DiscardHandler), h.request(protocol.AskPlan), &answer)
	if planner != nil && planner.Answers != nil {
		answer, err = noteOrRecall(planner.Answers, h.Name, answer, err)
	}
	problems := []error{err}
	for _, p := range answer.Problems {
		if p.Option == "" {
			problems = append(problems, errors.New(p.Message))
		} else {
			problems = append(problems, spi.BadOption(p.Option, "%s", p.Message))
		}
	}
	return answer, errors.Join(problems...)
}

// noteOrRecall saves a plugin's answer. If the plugin has an outage, it returns the saved answer instead.
func noteOrRecall(
	answers *protocol.Answers, step string, answer protocol.Planned, failure error,
) (protocol.Planned, error) {
	if failure == nil {
		answers.Note(step, answer)
		return answer, nil
	}
	earlier, known := answers.Recall(step)
	if known && !spi.IsFatal(failure) {
		return earlier, nil
	}
	return answer, failure
}
