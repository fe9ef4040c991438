package actors

import (
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/job"
)

func TestSharesFollowEachNodesCoresAndNodesTakeTurns(t *testing.T) {
	r := new(job.Receiver)
	r.Step = &job.Step{Index: 3}
	p := Placement{Steps: map[int]string{3: "a"}}
	for node, cores := range map[string]int{"a": 1, "b": 5, "c": 100} {
		p.Slots = append(p.Slots, slices.Repeat([]string{node}, cores)...)
	}
	p.Spread(r)
	if got := strings.Join(p.Shares[3], ""); got != "abcbccccccc" || len(p.Steps) > 0 {
		t.Errorf("got the shares %s, and the steps %v", got, p.Steps)
	}
}
