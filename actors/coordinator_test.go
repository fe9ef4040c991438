package actors

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	_ "github.com/weir/weir/all"
	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/jobfile"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
)

// script drives a coordinator on one goroutine, standing in for every other actor.
type script struct {
	*testing.T
	c   *coordinator
	now time.Time
}

const receiverStep, countStep, sinkStep = 0, 2, 3

// newScript returns a word count on one core whose first epoch is over.
func newScript(t *testing.T) *script {
	source := "steps: [stdin, split, count: {by: word, over: all}, print]"
	spec, err := jobfile.Parse("job.yaml", []byte(source), t.TempDir(), plugin.Default, nil)
	plan, err := job.PlanLoaded(spec, err, plugin.Default, false)
	if err == nil {
		_, err = plan.Match(job.Saved{}, nil)
	}
	if err != nil {
		t.Fatal(err)
	}
	s := &script{T: t, now: time.Unix(1_700_000_000, 0)}
	s.c = newCoordinator(layout{plan: plan, cores: 1}, new(persistence.View), s.now.UnixNano())
	s.send(start{}, "receiver:tick", "outbox:advance")
	s.reportAll(0, 0)
	return s
}

// send gives the coordinator a message, and checks what it sends to whom.
func (s *script) send(message any, want ...string) {
	s.Helper()
	var got []string
	for _, c := range s.c.handle(message, s.now.UnixNano()) {
		got = append(got, string(c.to.Role)+":"+strings.TrimPrefix(fmt.Sprintf("%T", c.message), "actors."))
	}
	if !slices.Equal(got, want) {
		s.Fatalf("after %T it sent %q, want %q", message, got, want)
	}
}

func (s *script) tickAfter(d time.Duration, want ...string) {
	s.Helper()
	s.now = s.now.Add(d)
	s.send(alarm{}, want...)
}

// reportAll reports on an epoch with so many bytes of output, and checks what the last report brings about.
func (s *script) reportAll(epoch uint64, bytes int64, want ...string) {
	s.Helper()
	s.send(report{Epoch: epoch, From: Address{RoleReceiver, receiverStep, 0}})
	s.send(report{Epoch: epoch, From: Address{RoleMapper, 0, 0}}, "reducer:advance")
	s.send(report{Epoch: epoch, From: Address{RoleReducer, countStep, 0}})
	last := report{Epoch: epoch, From: Address{RoleOutbox, sinkStep, 0}}
	if bytes > 0 {
		last.Output = []outboxPiece{{Piece: "piece", Bytes: bytes}}
	}
	s.send(last, want...)
}

func (s *script) allDelivered() delivered {
	last := s.c.queues[0].next - 1
	return delivered{Outcome: sinkOutcome{Sink: sinkStep, Durable: last}, Written: last}
}

func TestAQuietBatchReachesTheSinkWithoutACommit(t *testing.T) {
	s := newScript(t)
	s.tickAfter(999 * time.Millisecond)
	s.tickAfter(time.Millisecond, "receiver:tick", "outbox:advance")
	s.reportAll(1, 0, "sink:deliver")
}

func TestOutputIsDeliveredOnlyOnceItIsCommitted(t *testing.T) {
	s := newScript(t)
	s.tickAfter(time.Second, "receiver:tick", "outbox:advance")
	s.reportAll(1, 10, "committer:commit")
	s.send(committed{}, "sink:deliver")
	s.send(s.allDelivered(), "committer:commit")
}

func TestTicksMergeWhileTwoEpochsAreUncommitted(t *testing.T) {
	s := newScript(t)
	s.tickAfter(time.Second, "receiver:tick", "outbox:advance")
	s.reportAll(1, 10, "committer:commit")
	s.tickAfter(time.Second, "receiver:tick", "outbox:advance")
	s.tickAfter(time.Second)
	s.tickAfter(time.Second)
	s.send(committed{}, "receiver:tick", "outbox:advance", "sink:deliver")
	if s.c.open.Number != 4 || s.c.open.Arrival != s.now.UnixNano() {
		t.Errorf("epoch %d is open since %d, want epoch 4 since %d", s.c.open.Number, s.c.open.Arrival, s.now.UnixNano())
	}
}

func TestAFullOutboxPausesReadingButNotTicks(t *testing.T) {
	s := newScript(t)
	s.tickAfter(time.Second, "receiver:tick", "outbox:advance")
	s.reportAll(1, outboxLimit, "committer:commit")
	s.send(committed{}, "sink:deliver", "receiver:pause")
	s.tickAfter(time.Second, "receiver:tick", "outbox:advance")
	s.send(s.allDelivered(), "committer:commit", "receiver:pause")
	if s.c.paused != "" {
		t.Errorf("reading is still paused: %s", s.c.paused)
	}
}

func TestAStopEndsOnlyWhenTheSinkHasAllAndThatIsCommitted(t *testing.T) {
	s := newScript(t)
	s.send(stop{}, "receiver:tick", "outbox:advance")
	s.reportAll(1, 10, "committer:commit")
	s.send(committed{}, "sink:deliver")
	s.send(delivered{Outcome: sinkOutcome{Sink: sinkStep}}, "sink:deliver") // the write failed
	s.send(s.allDelivered(), "committer:commit")
	if s.c.finished {
		t.Fatal("it finished before the last commit")
	}
	if s.send(committed{}); !s.c.finished {
		t.Fatal("it did not finish")
	}
}

func TestALookWaitsForOutputAndIsHurriedByMore(t *testing.T) {
	s := newScript(t)
	s.tickAfter(time.Second, "receiver:tick", "outbox:advance")
	s.reportAll(1, 10, "committer:commit")
	s.send(committed{}, "sink:deliver")
	s.send(lookDue{sinkStep})
	s.send(s.allDelivered(), "committer:commit", "sink:deliver")
	s.send(committed{})
	looked := s.allDelivered()
	s.tickAfter(time.Second, "receiver:tick", "outbox:advance")
	s.reportAll(2, 10, "committer:commit")
	s.send(committed{}, "clerk:hurryLook")
	s.send(looked, "sink:deliver")
}

func TestALookIsNotHurriedWhileTheWriterHoldsRows(t *testing.T) {
	s := newScript(t)
	s.tickAfter(time.Second, "receiver:tick", "outbox:advance")
	s.reportAll(1, 10, "committer:commit")
	s.send(committed{}, "sink:deliver")
	s.send(delivered{Outcome: sinkOutcome{Sink: sinkStep}, Written: s.allDelivered().Written})
	s.send(lookDue{sinkStep}, "sink:deliver")
	s.tickAfter(time.Second, "receiver:tick", "outbox:advance")
	s.reportAll(2, 10, "committer:commit")
	s.send(committed{})
}

func TestADrainHurriesALookAndStillRunsTheLastHook(t *testing.T) {
	s := newScript(t)
	s.c.queues[0].after = true
	s.send(lookDue{sinkStep}, "sink:deliver")
	s.send(cut{1}, "receiver:tick", "outbox:advance")
	s.reportAll(1, 0)
	s.send(inputEnded{feeder{Step: receiverStep}}, "receiver:tick", "outbox:advance")
	s.reportAll(2, 0, "committer:commit")
	s.send(committed{}, "clerk:hurryLook")
	s.send(lookDue{sinkStep})
	s.send(delivered{Outcome: sinkOutcome{Sink: sinkStep}}, "sink:deliver")
	if s.c.finished {
		t.Fatal("it finished before the hook")
	}
	if s.send(delivered{Outcome: sinkOutcome{Sink: sinkStep}, Hook: afterHook}); !s.c.finished {
		t.Fatal("it did not finish")
	}
}
