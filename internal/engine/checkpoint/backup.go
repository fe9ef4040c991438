package checkpoint

import (
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/persistence"
)

// ErrHasState means that a backup was to be restored over a job's state.
var ErrHasState = errors.New("the job already has saved state; a backup is restored only into a job that has none")

// WriteBackup writes the whole checkpoint for [Restore], and then lets more add to the backup.
func (c *Checkpoint) WriteBackup(w io.Writer, more func(*persistence.BackupWriter) error) error {
	return c.ledger.WriteBackup(w, c.View, more)
}

// Restore fills an empty store from a backup. The job is then a new instance, so the old instance's positions in its
// spools, and what belongs to its sinks, are left out.
func Restore(store persistence.Store, backup io.Reader) error {
	ledger, err := persistence.OpenLedger(store)
	if err != nil {
		return err
	}
	if ledger.Head() != "" {
		return ErrHasState
	}
	saved, err := ledger.ReadBackup(backup)
	if err != nil {
		return err
	}
	return fault.Guard(func() error {
		inherited := inheritNotes(saved)
		changes := slices.DeleteFunc(saved, belongsToInstance)
		for i, change := range changes {
			if change.Key == identityKey {
				identity := Decode[Identity](change.Entry)
				identity.Instance = ""
				identity.Run = ""
				identity.Restored = true
				changes[i] = identity.Change()
			}
		}
		return ledger.Commit(append(changes, inherited...))
	})
}

func belongsToInstance(change persistence.Change) bool {
	rest, ofStep := strings.CutPrefix(change.Key, stepPrefix)
	if !ofStep {
		return false
	}
	_, kind, _ := strings.Cut(rest, "/")
	isSpoolPosition := strings.HasPrefix(kind, string(Position)+spoolSplitPrefix)
	return isSpoolPosition || slices.Contains([]Kind{Note, NextSequence, Durable}, Kind(kind))
}

// inheritNotes returns the changes that let a restored job's sinks finish the writes that its backup caught between
// their two steps.
func inheritNotes(backup []persistence.Change) []persistence.Change {
	entries := map[string]persistence.Entry{}
	for _, change := range backup {
		entries[change.Key] = change.Entry
	}
	var changes []persistence.Change
	for _, step := range Decode[Identity](entries[identityKey]).Steps.Steps {
		durable := Decode[uint64](entries[Durable.Key(step.Number)])
		_, isHalfDone := entries[OutputKey(step.Number, durable)]
		note := entries[Note.Key(step.Number)].Value
		if isHalfDone && note != nil {
			changes = append(changes, SetBytes(Inherited.Key(step.Number), note))
		}
	}
	return changes
}
