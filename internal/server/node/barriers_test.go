package node

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
)

func TestNodesOfManyCoresSendEachOtherOneBarrierForEachStage(t *testing.T) {
	t.Parallel()
	address := testserver.FreeAddress(t)
	home := startNode(t, Options{Name: "home", Cores: 3, Listen: address})
	guest := startNode(t, Options{Name: "guest", Cores: 4, NATS: address})
	waitUntil(patience, func() bool { return len(home.cluster.View().Members) == 2 })

	// Key k comes k%5+1 times, so each count is that of a fifth of the keys.
	const keys = 5000
	var input strings.Builder
	for k := range keys {
		input.WriteString(strings.Repeat(fmt.Sprintln(k), k%5+1))
	}
	s := counting(t, input.String())
	s.Source = `name: job
batch: 10ms
steps: [files: in, count: {by: line, over: all, as: times}, count: {by: times, over: all}, stdout]`
	must(home.Submit(t.Context(), s))
	var rows strings.Builder
	isCounted := func() bool { return strings.Count(rows.String(), fmt.Sprintf(`"count":%d}`, keys/5)) == 5 }
	waitUntil(patience, func() bool {
		rows.Reset()
		return home.WriteRows(t.Context(), &rows, "job", inspect.Query{}) == nil && isCounted()
	})
	if !isCounted() {
		t.Fatal("the rows are", rows.String())
	}

	job := func() control.JobInfo { return must(home.Job(t.Context(), "job")) }
	first := job().Batch
	before := guest.Traffic().ReceivedMessages
	waitUntil(patience, func() bool { return job().Batch >= first+30 })
	messages := guest.Traffic().ReceivedMessages - before
	batches := int64(job().Batch - first)
	// The guest gets a barrier for its mappers, and a barrier and an advance for each reducer. Unmerged there would be 36.
	if batches < 30 || messages == 0 || messages > 7*batches {
		t.Errorf("the guest has had %d messages in %d idle batches", messages, batches)
	}
}
