package persistence

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// leftOpen maps a store's folder to a database that could not be closed for lack of room. Such a database still holds
// the folder's lock, so [OpenBadger] closes it first.
var leftOpen sync.Map

// OpenBadger opens or creates the store in dir. Only one process can have a store open.
func OpenBadger(dir string) (*Badger, error) {
	s := &Badger{dir: dir, waiting: map[string][]byte{}}
	if err := cmp.Or(makeFolder(s.file("")), makeFolder(s.commitsDir())); err != nil {
		return nil, err
	}
	if err := checkRoom(dir, handlesToOpen); err != nil {
		return nil, err
	}
	db, found := leftOpen.LoadAndDelete(dir)
	if found {
		if err := db.(*badger.DB).Close(); err != nil {
			return nil, err
		}
	}
	return s.open()
}

// ReadBadger opens a store read-only, which works on a full disk too. Badger cannot open read-only after a kill or on
// Windows, and ReadBadger then falls back to [OpenBadger].
func ReadBadger(dir string) (*Badger, error) {
	s, err := (&Badger{dir: dir, readOnly: true}).open()
	if err == nil || errors.Is(err, ErrLocked) || errors.Is(err, ErrDamaged) {
		return s, err
	}
	return OpenBadger(dir)
}

func (s *Badger) open() (*Badger, error) {
	witnessed := s.witness().Read()
	err := checkTables(s.commitsDir(), witnessed > 0)
	if err != nil {
		// A process that has the store open may be deleting a table just now, so damage counts only if it shows twice.
		err = checkTables(s.commitsDir(), witnessed > 0)
	}
	if err != nil {
		return nil, err
	}
	db, err := s.openDatabase()
	switch {
	case err == nil:
		s.db = db
		if err := s.checkWitness(witnessed); err != nil {
			return nil, errors.Join(err, db.Close())
		}
		return s, nil
	case strings.Contains(err.Error(), "Another process is using"):
		return nil, ErrLocked
	case !s.readOnly && showsDamage(err):
		return nil, damaged(s.dir, err)
	}
	return nil, fmt.Errorf("cannot open the saved state in %s: %w", s.dir, err)
}

func (s *Badger) openDatabase() (*badger.DB, error) {
	settings := badger.DefaultOptions(s.commitsDir()).
		WithReadOnly(s.readOnly).WithSyncWrites(true).WithDetectConflicts(false).
		WithLogger(nil).WithMetricsEnabled(false).
		WithMemTableSize(2 << 20).WithNumMemtables(2).
		WithValueThreshold(2 * largestSmallSegment).WithValueLogFileSize(1 << 20).
		WithBaseTableSize(1 << 20).WithBaseLevelSize(4 << 20).WithNumLevelZeroTables(2).WithNumCompactors(2).
		WithCompression(options.None).WithBlockCacheSize(0).WithChecksumVerificationMode(options.OnBlockRead)
	db, err := badger.Open(settings)
	if err != nil && strings.Contains(err.Error(), "Create a new file") {
		// A kill can leave a log file that was created but not yet sized. Badger sizes it, but reports an error.
		for try := 0; err != nil && try < 4; try++ {
			db, err = badger.Open(settings)
		}
	}
	return db, err
}

// Close implements [Store].
func (s *Badger) Close() error {
	s.closing.Lock()
	defer s.closing.Unlock()
	if s.db == nil {
		return nil
	}
	s.dropUncommitted()
	err := checkRoom(s.dir, handlesToWrite)
	switch {
	case s.readOnly:
		err = s.db.Close()
	case err == nil:
		err = errors.Join(s.write(nil, s.deleted, ""), s.db.Close())
	default: // Badger cannot close without room, and every commit is already synced.
		leftOpen.Store(s.dir, s.db)
	}
	s.db = nil
	return err
}

// DeleteBadger deletes the store in dir, which must not be open. The witness goes last, so that a store which is half
// deleted is still seen to be damaged.
func DeleteBadger(dir string) error {
	s := &Badger{dir: dir}
	for _, path := range []string{s.file(""), s.commitsDir(), string(s.witness())} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}

// HasBadger reports whether dir holds a store.
func HasBadger(dir string) bool {
	_, err := os.Stat((&Badger{dir: dir}).commitsDir())
	return err == nil
}
