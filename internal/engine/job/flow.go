package job

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/windows"
)

// flow is a stream at one point of the job.
type flow struct {
	spi.Stream
	ends   []end
	clocks []*Clock
	// lag is how far rows may be behind the watermark of those clocks without being late.
	lag time.Duration
	// finished says that the last step was a sink or a fork, and broken that a step so far has a problem, so that
	// nothing is known of the stream.
	finished, broken bool
}

// end is where one producer's records stand in a flow.
type end struct {
	producer   *Producer
	node       *Node
	eventTime  bool
	identified bool
	// altered says that a step has had the rows.
	altered, merged bool
	influences      []influence
	// tracing is nil if the rows cannot be worked out again from the producer's state.
	tracing *tracing
	splits  int
	recipe  string
	// code and trail are those of [Edge].
	code  string
	trail []passedStep
}

// feed notes that the step at an end gives its output to another.
func (e *end) feed(to *Step) {
	if from := cmp.Or(e.node.Step, e.producer.Step).Handle; !slices.Contains(to.FedBy, from) {
		to.FedBy = append(to.FedBy, from)
	}
}

// extend puts a copy of node at each end of the flow.
func (f flow) extend(node Node, step spi.Step) flow {
	f.ends = slices.Clone(f.ends)
	for i := range f.ends {
		e, next := &f.ends[i], node
		e.node.Next = append(e.node.Next, &next)
		e.feed(node.Step)
		e.node, e.recipe = &next, e.recipe+recipe(step)
	}
	return f
}

// recipe spells out a step's options, but for secrets.
func recipe(step spi.Step) string {
	if step.Options == nil {
		return ""
	}
	text := step.Name
	for _, option := range spi.OptionsOf(step.Options) {
		value := reflect.Indirect(option.Field)
		if steps, nested := option.Field.Interface().(spi.Steps); nested {
			for _, inner := range steps {
				text += " " + recipe(inner)
			}
		} else if value.IsValid() && !option.Field.IsZero() && !option.Secret {
			text += fmt.Sprintf(" %s=%v", option.Name, value)
		}
	}
	return text + ";"
}

// rowsRecipe spells out how a reducer makes its rows, which is how the recipe of each of its edges starts.
func rowsRecipe(plan *keyed.ReducerPlan) string {
	return fmt.Sprintf("%q%s;", plan.Output.Fields, plan.Shows)
}

// HashRecipe returns what is saved of a recipe, since options may hold what a variable gave them.
func HashRecipe(recipe string) string {
	sum := sha256.Sum256([]byte(recipe))
	return hex.EncodeToString(sum[:])
}

func (f flow) namesRows(field string) bool {
	return slices.Contains(f.By, field) || f.Windowed && windows.IsField(field)
}

// fixes reports whether these fields are part of the rows' identity.
func (f flow) fixes(fields []string) bool {
	return f.Named && !slices.ContainsFunc(fields, func(field string) bool { return !f.namesRows(field) })
}
