package fold

import (
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
)

func TestRoutersFindTheTermOfASum(t *testing.T) {
	updates := map[spi.Expression]bool{"state + 1": true, "state-(a*b)": true, "state + state": false, "state * a": false}
	for update, want := range updates {
		p := &spi.Planner{Zone: time.UTC, Batch: time.Second}
		planned, err := Plan(p, Options{Start: "0", Update: update, As: "n"})
		if err != nil {
			t.Fatal(err)
		}
		if got := planned.NewRouter(nil, 0).(*router).terms != nil; got != want {
			t.Errorf("%s: routers find a term: got %t, want %t", update, got, want)
		}
	}
}
