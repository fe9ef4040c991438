package hosting

import (
	"cmp"
	"context"
	"encoding"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// catalog is a program's answer to the question what it offers.
type catalog struct {
	Version int           `json:"version"`
	Steps   []description `json:"steps"`
}

type description struct {
	Name    string              `json:"name"`
	Kind    spi.Kind            `json:"kind"`
	Summary string              `json:"summary"`
	Options []optionDescription `json:"options"`
}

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
	"text": reflect.TypeFor[string](), "boolean": reflect.TypeFor[bool](), "integer": reflect.TypeFor[int64](),
	"number": reflect.TypeFor[float64](), "duration": reflect.TypeFor[time.Duration](), "size": reflect.TypeFor[spi.Size](),
	"list": reflect.TypeFor[[]string](),
}

// Describe asks a program for its steps, and returns them as entries that start it through dial.
func Describe(ctx context.Context, dial Dial, log *slog.Logger) ([]spi.Entry, error) {
	var all catalog
	if err := askOnce(ctx, dial, log, binary.AppendUvarint([]byte{protocol.AskDescribe}, protocol.Version), &all); err != nil {
		return nil, err
	}
	if all.Version != protocol.Version {
		return nil, fmt.Errorf("it speaks version %d of the protocol, and this weir speaks version %d", all.Version, protocol.Version)
	}
	entries := make([]spi.Entry, len(all.Steps))
	for i, d := range all.Steps {
		var err error
		if entries[i], err = d.entry(dial); err != nil {
			return nil, err
		}
	}
	return entries, nil
}

// askOnce starts a plugin for one request, whose reply is a value.
func askOnce(ctx context.Context, dial Dial, log *slog.Logger, request []byte, answer any) error {
	conn, err := dial(log)
	if err != nil {
		return err
	}
	defer conn.Close()
	r, err := exchange(ctx, conn, request, defaultTimeout)
	if err != nil {
		return err
	}
	if v := r.Value(); r.Err() == nil {
		return json.Unmarshal(v.AppendJSON(nil, time.UTC), answer)
	}
	return errGarbled
}

var plainName = regexp.MustCompile(`^\pL[\pL\d_.-]*$`)

func (d description) entry(dial Dial) (spi.Entry, error) {
	if !plainName.MatchString(d.Name) {
		return spi.Entry{}, fmt.Errorf("a step cannot be called %q; start with a letter, and go on with letters, digits, _, . and -", d.Name)
	}
	taken := []string{"id", "node"}
	for _, option := range d.newStep(dial).ListOptions()[len(d.Options):] {
		taken = append(taken, option.Name)
	}
	for _, option := range d.Options {
		if optionTypes[option.Type] == nil {
			return spi.Entry{}, fmt.Errorf("the option %q of %s cannot be of type %q%s",
				option.Name, d.Name, option.Type, suggest.Suggest(option.Type, slices.Sorted(maps.Keys(optionTypes))))
		}
		if slices.Contains(taken, option.Name) {
			return spi.Entry{}, fmt.Errorf("%s already has an option called %q; choose another name", d.Name, option.Name)
		}
		taken = append(taken, option.Name)
	}
	entry := spi.Entry{Name: d.Name, Kind: d.Kind, Summary: d.Summary}
	switch d.Kind {
	case spi.KindReceiver:
		entry.New = func() any { return &hostedReceiver{d.newStep(dial)} }
	case spi.KindTransform:
		entry.New = func() any { return &hostedTransform{d.newStep(dial)} }
	case KindActor:
		entry.Kind, entry.New = spi.KindReducer, func() any { return &hostedActor{d.newStep(dial)} }
	case spi.KindSink:
		entry.New = func() any { return &hostedSink{d.newStep(dial)} }
	default:
		return entry, fmt.Errorf("%s is of kind %q, and the kinds are receiver, transform, actor and sink", d.Name, d.Kind)
	}
	return entry, nil
}

// hosted is a step, with its options, that is reached through a [Conn].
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

// request returns a request that names the step and has its options.
func (h *hosted) request(ask byte) []byte {
	var fields []record.Field
	for _, option := range h.own {
		fields = append(fields, record.Field{Name: option.Name, Value: protocol.JSONValue(option.Field.Interface())})
	}
	return record.AppendValue(record.AppendBytes(record.AppendBytes([]byte{ask}, h.Kind), h.Name), record.Object(fields))
}

// place tells receivers or sinks of one kind apart, by the options that cannot be mere tuning.
func (h *hosted) place() string {
	var parts []string
	for _, option := range h.own {
		if (option.Main || option.Required || option.Path) && !option.Secret && !option.Field.IsZero() {
			parts = append(parts, fmt.Sprint(reflect.Indirect(option.Field)))
		}
	}
	return cmp.Or(strings.Join(parts, " "), h.Name)
}

func (h *hosted) plan(planner *spi.Planner) (protocol.Planned, error) {
	var answer protocol.Planned
	err := askOnce(context.Background(), h.dial, slog.New(slog.DiscardHandler), h.request(protocol.AskPlan), &answer)
	if planner != nil && planner.Answers != nil {
		answer, err = settle(planner.Answers, h.Name, answer, err)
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

// settle notes a plugin's answer or, after an outage, returns the one from before.
func settle(answers *protocol.Answers, step string, answer protocol.Planned, failure error) (protocol.Planned, error) {
	if failure == nil {
		answers.Note(step, answer)
		return answer, nil
	}
	if earlier, known := answers.Recall(step); known && !spi.IsFatal(failure) {
		return earlier, nil
	}
	return answer, failure
}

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
		described = append(described, optionDescription{o.Name, optionType(t), o.Doc, o.Default, o.OneOf, o.Main, o.Required, o.Path, o.Raw, o.Secret, nullable})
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

func setOptions(step any, values record.Value) error {
	var problems []error
	for _, option := range spi.OptionsOf(step) {
		v := values.Get(option.Name)
		if text, isText := v.AsText(); v.IsNull() || isText && text == "" && option.Field.Kind() != reflect.Pointer {
			continue
		}
		if err := json.Unmarshal(v.AppendJSON(nil, time.UTC), option.Field.Addr().Interface()); err != nil {
			problems = append(problems, spi.BadOption(option.Name, "%w", err))
		}
	}
	return errors.Join(problems...)
}
