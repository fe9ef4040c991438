package sinks

import "github.com/weir/weir/persistence"

// mortalStore is the store as one run sees it, which commits nothing once the run is killed.
type mortalStore struct {
	persistence.Store
	run *run
}

func (s mortalStore) Commit(previous, head string) error {
	commit := func() error { return s.Store.Commit(previous, head) }
	// Of the engine's own commits, only that of new input is a stage that the sink's calls do not mark.
	if s.run.hasRead.Swap(false) {
		return s.run.between(beforeCommit, afterCommit, commit)
	}
	if s.run.killed.Load() {
		return errKilled
	}
	return commit()
}
