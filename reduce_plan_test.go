package weir

import (
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
)

func TestAReduceThatIsNamedLikeABuiltInDoesNotGetItsType(t *testing.T) {
	for _, name := range []string{"count", "sum", "avg"} {
		longest := &reduce[string]{
			Grouping: Grouping{Of: "word", Window: Window{Over: All}},
			name:     name,
			combine:  func(a, b string) string { return max(a, b) },
		}
		plan, err := longest.PlanReducer(&spi.Planner{Zone: time.UTC, Batch: time.Second})
		if err != nil || len(plan.Output.Integers)+len(plan.Output.Numbers) > 0 {
			t.Errorf("%s gives the integers %v and the numbers %v: %v", name, plan.Output.Integers, plan.Output.Numbers, err)
		}
	}
}
