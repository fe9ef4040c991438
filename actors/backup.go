package actors

import (
	"errors"
	"io"
	"strings"

	"github.com/weir/weir/persistence"
)

// WriteBackup writes the whole commit for [Restore], with the input that this node's spools hold beyond it.
func (s *Snapshot) WriteBackup(w io.Writer) error {
	spools, err := holdSpools(s.dir)
	if err != nil {
		return err
	}
	defer spools.release()
	if len(spools) > 0 {
		// The spools may have been trimmed to a later commit than the snapshot's.
		if s, err = s.latest(); err != nil {
			return err
		}
		defer s.Close()
	}
	return s.ledger.WriteBackup(w, s.view, func(backup *persistence.BackupWriter) error {
		return spools.addUnread(backup, s)
	})
}

// ErrHasState means that a backup was to be restored over a job's state.
var ErrHasState = errors.New("the job already has saved state; a backup is restored only into a job that has none")

// Restore fills an empty store from a backup. The job is then a new instance, so the old one's positions in its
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
	return guarded(func() error {
		var changes []persistence.Change
		for _, change := range saved {
			_, rest, _ := strings.Cut(strings.TrimPrefix(change.Key, keyStep), "/")
			ofStep := strings.HasPrefix(change.Key, keyStep)
			switch {
			case change.Key == keyIdentity:
				self := readJSON[identity](change.Entry)
				self.Instance, self.Run, self.Restored = "", "", true
				change = setJSON(keyIdentity, "", self)
			case ofStep && (rest == underNote || rest == underNext || rest == underDurable || strings.HasPrefix(rest, underPosition+spoolSplits)):
				continue
			}
			changes = append(changes, change)
		}
		return ledger.Commit(append(changes, halfDone(saved)...))
	})
}
