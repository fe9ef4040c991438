package node

import (
	"log/slog"
	"maps"
	"slices"
	"testing"
)

func TestStateOfNoJobIsErasedOnceItStopsGrowing(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx := t.Context()
	n, err := Start(ctx, Options{Dir: t.TempDir(), Token: "token", Log: slog.New(slog.DiscardHandler)})
	must(err)
	defer func() { must(n.Close()) }()
	_, err = n.cluster.Write(ctx, ownerKey("job"), ownership{Ended: &ending{Run: "run"}}, 0)
	must(err)
	_, err = n.cluster.Write(ctx, orderKey("job"), order{Name: "job", State: "owned", Run: "run"}, 0)
	must(err)
	for _, state := range []string{"owned", "abandoned", "uploading"} {
		must(n.cluster.Store(ctx, state, nil).Put("first", []byte("data")))
	}
	orphans, err := n.eraseUnchanged(nil)
	must(err)
	must(n.cluster.Store(ctx, "uploading", nil).Put("second", []byte("data")))
	_, err = n.eraseUnchanged(orphans)
	must(err)
	states, err := n.cluster.States(ctx)
	must(err)
	if left := slices.Sorted(maps.Keys(states)); !slices.Equal(left, []string{"owned", "uploading"}) {
		t.Errorf("the states left are %q", left)
	}
}
