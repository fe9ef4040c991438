package cluster

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
)

func TestSegmentsOfOneStateUseEveryShardAndAreErasedFromAll(t *testing.T) {
	c := alone(t)
	store := c.Store(t.Context(), "state", nil)
	const segments = 40
	for i := range segments {
		must(t, store.Put(fmt.Sprintf("00000001-x-outbox-1-0-%010d", i), []byte("data")))
	}
	for _, s := range allShards {
		names, err := c.listShard(t.Context(), s, "state")
		if err != nil || (len(names) == 0) != (s == oldShard) {
			t.Errorf("%s has %d segments, %v", s.stream, len(names), err)
		}
	}
	if states, err := c.States(t.Context()); !maps.Equal(states, map[string]int{"state": segments}) {
		t.Errorf("the states are %v, %v", states, err)
	}
	must(t, c.Erase(t.Context(), "state"))
	if states, err := c.States(t.Context()); len(states) > 0 || err != nil {
		t.Errorf("the states left are %v, %v", states, err)
	}
}

func TestSegmentsOfAnEarlierVersionAreReadListedAndDeleted(t *testing.T) {
	c := alone(t)
	for subject, data := range map[string]string{"old.0": "\x02two ", "old.1": "\x02parts", "other.0": "\x01"} {
		must(t, c.putData(t.Context(), "weir.piece.state."+subject, []byte(data)))
	}
	store := c.Store(t.Context(), "state", nil)
	must(t, store.Put("new", []byte("data")))
	if data, err := store.Get("old", nil); string(data) != "two parts" {
		t.Errorf("the segment is %q, %v", data, err)
	}
	lists := func(want ...string) func() bool {
		return func() bool {
			names, err := store.List()
			return err == nil && slices.Equal(names, want)
		}
	}
	await(t, "all to be listed", lists("new", "old", "other"))
	must(t, store.Delete([]string{"old", "new"}))
	await(t, "the deletion", lists("other"))
	must(t, c.Erase(t.Context(), "state"))
	await(t, "the erasure", lists())
}

func TestLeadersAreMovedUntilTheyAreEvenAndOnlyToServersThatAreCurrent(t *testing.T) {
	for _, test := range []struct{ leaders, behind, want string }{
		{"aaaa", "", "aabc"},
		{"aabb", "", "abbc"},
		{"aabb", "c", "aabb"},
		{"aaaa", "b", "aacc"},
		{"abcc", "", "abcc"},
	} {
		groups := map[string]*jetstream.ClusterInfo{}
		lead := func(stream, leader string) {
			groups[stream] = &jetstream.ClusterInfo{Leader: leader}
			for _, name := range slices.DeleteFunc([]string{"a", "b", "c"}, func(n string) bool { return n == leader }) {
				replica := &jetstream.PeerInfo{Name: name, Current: name != test.behind}
				groups[stream].Replicas = append(groups[stream].Replicas, replica)
			}
		}
		for i, leader := range test.leaders {
			lead(shards[i].stream, string(leader))
		}
		for stream, to := nextMove(groups); stream != ""; stream, to = nextMove(groups) {
			lead(stream, to)
		}
		var leaders []byte
		for _, group := range groups {
			leaders = append(leaders, group.Leader...)
		}
		slices.Sort(leaders)
		if string(leaders) != test.want {
			t.Errorf("%+v ends with %s", test, leaders)
		}
	}
}
