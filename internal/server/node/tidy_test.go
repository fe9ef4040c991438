package node

import (
	"log/slog"
	"maps"
	"slices"
	"testing"
)

func TestStateOfNoJobIsErasedOnceItStopsGrowing(t *testing.T) {
	ctx := t.Context()
	n, err := Start(ctx, Options{Dir: t.TempDir(), Token: "token", Log: slog.New(slog.DiscardHandler)})
	must(0, err)
	defer func() { must(0, n.Close()) }()
	_, err = n.cluster.Write(ctx, ownerKey("job"), ownership{Ended: &ending{Run: "run"}}, 0)
	must(0, err)
	_, err = n.cluster.Write(ctx, jobKey("job"), jobRecord{Name: "job", State: "owned", Run: "run"}, 0)
	must(0, err)
	for _, state := range []string{"owned", "abandoned", "uploading"} {
		must(0, n.cluster.Store(ctx, state, nil).Put("first", []byte("data")))
	}
	orphans, err := n.eraseUnchanged(nil)
	must(0, err)
	must(0, n.cluster.Store(ctx, "uploading", nil).Put("second", []byte("data")))
	_, err = n.eraseUnchanged(orphans)
	must(0, err)
	states, err := n.cluster.States(ctx)
	must(0, err)
	if left := slices.Sorted(maps.Keys(states)); !slices.Equal(left, []string{"owned", "uploading"}) {
		t.Errorf("the states left are %q", left)
	}
}
