package spool

import (
	"context"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestSendersLearnOfACommitThatTheLastGenerationLeftUntold(t *testing.T) {
	reading, err := spi.ReadOptions{}.Plan(&spi.Planner{})
	must(t, err)
	receiver := &job.Receiver{Producer: job.Producer{Step: &job.Step{Number: 1}}}
	receiver.Reading = reading
	receiver.Listen = func(ctx context.Context, _ *spi.ReceiverEnv, _ spi.Spool) error {
		<-ctx.Done()
		return ctx.Err()
	}
	set := NewSet(Config{
		Folder: Folder{Dir: t.TempDir()},
		Env:    func(*job.Receiver) *spi.ReceiverEnv { return &spi.ReceiverEnv{} },
	})
	t.Cleanup(func() { must(t, set.Close()) })
	ledger, err := persistence.OpenLedger(persistence.NewMemory())
	must(t, err)
	beginGeneration := func() {
		saved, release := checkpoint.Last(ledger)
		defer release()
		plan := &job.Plan{Receivers: []*job.Receiver{receiver}}
		must(t, set.Arrange(plan, saved, func(*job.Receiver) Use { return Listening }))
	}

	beginGeneration()
	s := set.Of(receiver)
	must(t, s.Keep(t.Context(), &spi.Chunk{Data: []byte("a\n")}))
	end, err := s.log.Read(persistence.SpoolPosition{}, make([]byte, 64), func([]byte) bool { return true })
	must(t, err)
	key := checkpoint.Position.Key(receiver.Number) + checkpoint.SpoolSplit("")
	must(t, ledger.Commit([]persistence.Change{checkpoint.SetBytes(key, encodePosition(end))}))

	beginGeneration()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	if err := s.log.AwaitTrim(ctx); err != nil || set.HasUncommitted() {
		t.Errorf("committed records still count as spooled: %v", err)
	}
}
