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

	"github.com/weir/weir/plugin/spi"
)

// Describe writes what a step does and a table of its options.
func Describe(w io.Writer, entry spi.Entry) {
	fmt.Fprintf(w, "%s (%s): %s\n\n", entry.Name, entry.Kind, entry.Summary)
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "OPTION\tTYPE\tDEFAULT\tUSE\tDESCRIPTION")
	for _, option := range allOptions(entry) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", option.Name, takes(option), cmp.Or(option.Default, "-"), use(option), option.Doc)
	}
	_ = table.Flush() // like the Fprints, it has nowhere to report to
}

// Entries returns a registry's steps in the order in which a job has them: by kind, and then by name.
func Entries(registry *spi.Registry) []spi.Entry {
	entries := slices.Concat(registry.Steps(true), registry.Steps(false))
	order := []spi.Kind{spi.KindReceiver, spi.KindTransform, spi.KindStructure, spi.KindReducer, spi.KindSink}
	slices.SortStableFunc(entries, func(a, b spi.Entry) int { return slices.Index(order, a.Kind) - slices.Index(order, b.Kind) })
	return entries
}

func allOptions(entry spi.Entry) []spi.Option {
	return withCommon(spi.OptionsOf(entry.New()), &spi.Step{Options: entry.New()})
}

// takes says what an option's value is.
func takes(option spi.Option) string {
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

func use(option spi.Option) string {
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
	reflect.TypeFor[time.Duration]():   "duration",
	reflect.TypeFor[spi.Size]():        "size",
	reflect.TypeFor[[]string]():        "list",
	reflect.TypeFor[spi.Expression]():  "expression",
	reflect.TypeFor[spi.Assignments](): "name: expression",
	reflect.TypeFor[spi.Pairs]():       "list or left: right",
	reflect.TypeFor[spi.Steps]():       "steps",
	reflect.TypeFor[spi.Branches]():    "name: steps",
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
