package actors

import (
	"fmt"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/actors/internal/message"
)

// committer makes commits, so that the coordinator need not wait for the disk.
//
// It takes [message.Commit].
type committer struct {
	g       *generation
	commits int
}

// Receive implements [actor.Actor].
func (a *committer) Receive(c actor.Context) {
	commit, isCommit := c.Message().(message.Commit)
	if !isCommit {
		return
	}
	a.commits++
	log := a.g.host.config.Log
	log.Debug("committing", "generation", a.g.Generation, "commit", a.commits)
	if err := a.g.ledger.Commit(commit.Changes); err != nil {
		panic(fmt.Errorf("cannot commit: %w", err))
	}
	log.Debug("committed", "generation", a.g.Generation, "commit", a.commits)
	a.g.send(message.Coordinator, message.Committed{})
}
