package jobfile

import (
	"cmp"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/weir/weir/plugin"
)

// Describe writes what a step does and a table of its options.
func Describe(w io.Writer, entry plugin.Entry) {
	fmt.Fprintf(w, "%s (%s): %s\n\n", entry.Name, entry.Kind, entry.Summary)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "OPTION\tTYPE\tDEFAULT\tUSE\tDESCRIPTION")
	for _, option := range allOptions(entry) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", option.Name, takes(option), cmp.Or(option.Default, "-"), use(option), option.Doc)
	}
	_ = table.Flush() // like the Fprints, it has nowhere to report to
}

// Entries returns a registry's steps in the order in which a job has them: by kind, and then by name.
func Entries(registry *plugin.Registry) []plugin.Entry {
	entries := slices.Concat(registry.Steps(true), registry.Steps(false))
	order := []plugin.Kind{plugin.KindReceiver, plugin.KindTransform, plugin.KindStructure, plugin.KindReducer, plugin.KindSink}
	slices.SortStableFunc(entries, func(a, b plugin.Entry) int { return slices.Index(order, a.Kind) - slices.Index(order, b.Kind) })
	return entries
}

func allOptions(entry plugin.Entry) []plugin.Option {
	return withCommon(plugin.OptionsOf(entry.New()), &plugin.Step{Options: entry.New()})
}

// takes says what an option's value is.
func takes(option plugin.Option) string {
	kind := typeName(option.Field.Type())
	switch {
	case len(option.OneOf) > 0:
		return strings.Join(option.OneOf, "|")
	case option.Types != nil:
		return "list or name: type"
	case option.Path && kind == "text":
		return "path"
	}
	return kind
}

func use(option plugin.Option) string {
	var words []string
	if option.Main || option.Inline {
		words = append(words, "main")
	}
	if option.Required {
		words = append(words, "required")
	}
	if option.Secret {
		words = append(words, "secret")
	}
	return cmp.Or(strings.Join(words, ", "), "-")
}

var typeNames = map[reflect.Type]string{
	reflect.TypeFor[time.Duration]():      "duration",
	reflect.TypeFor[plugin.Size]():        "size",
	reflect.TypeFor[[]string]():           "list",
	reflect.TypeFor[plugin.Expression]():  "expression",
	reflect.TypeFor[plugin.Assignments](): "name: expression",
	reflect.TypeFor[plugin.Pairs]():       "list or left: right",
	reflect.TypeFor[plugin.Steps]():       "steps",
	reflect.TypeFor[plugin.Branches]():    "name: steps",
}

func typeName(t reflect.Type) string {
	t = baseType(t)
	switch zero := reflect.Zero(t); {
	case typeNames[t] != "":
		return typeNames[t]
	case isTextual(t):
		return "text"
	case t.Kind() == reflect.Bool:
		return "boolean"
	case zero.CanInt():
		return "integer"
	case zero.CanFloat():
		return "number"
	}
	return "text"
}
