package job

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"reflect"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
)

// recipe returns a step's part of an [Edge.Recipe]: its name and its options, without secrets. Saved state holds a hash
// of this text, so any change to the text sends rows again.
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

// rowsRecipe describes how a reducer makes its rows. The recipe of each edge from the reducer starts with this text.
func rowsRecipe(plan *keyed.ReducerPlan) string {
	return fmt.Sprintf("%q%s;", plan.Output.Fields, plan.Shows)
}

// HashRecipe returns the form in which a recipe is saved. The text itself is not saved, because options may hold the
// values of variables.
func HashRecipe(recipe string) string {
	sum := sha256.Sum256([]byte(recipe))
	return hex.EncodeToString(sum[:])
}
