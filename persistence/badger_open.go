package persistence

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/gofrs/flock"
)

// leftOpen maps a folder to the function that finishes closing its store, which there was no room for. Such a store
// still holds the folder's lock, so [OpenBadger] closes it first.
var leftOpen sync.Map

// OpenBadger opens or creates the store in dir. Only one process can have a store open.
func OpenBadger(dir string) (*Badger, error) {
	s := &Badger{dir: dir, collectorWoken: make(chan struct{}, 1)}
	if err := cmp.Or(makeFolder(s.file("")), makeFolder(s.commitsDir())); err != nil {
		return nil, err
	}
	if err := s.checkRoomToOpen(); err != nil {
		return nil, err
	}
	finish, found := leftOpen.LoadAndDelete(dir)
	if found {
		if err := finish.(func() error)(); err != nil {
			return nil, err
		}
	}
	if err := s.open(); err != nil {
		return nil, err
	}
	go s.runCollector()
	s.wakeCollector()
	return s, nil
}

// ReadBadger opens a store read-only, which works on a full disk too. Badger cannot open read-only after a kill, and
// ReadBadger then falls back to [OpenBadger]. So it does on Windows, where Badger does not support reading only.
func ReadBadger(dir string) (*Badger, error) {
	if runtime.GOOS == "windows" {
		return OpenBadger(dir)
	}
	s := &Badger{dir: dir, readOnly: true, failure: badger.ErrReadOnlyTxn}
	err := s.open()
	if err == nil {
		return s, nil
	}
	if errors.Is(err, ErrLocked) || errors.Is(err, ErrDamaged) {
		return nil, err
	}
	return OpenBadger(dir)
}

// checkRoomToOpen counts the files of the value log, because Badger keeps each of them open.
func (s *Badger) checkRoomToOpen() error {
	files, _ := os.ReadDir(s.commitsDir())
	handles := handlesToOpen
	for _, file := range files {
		if filepath.Ext(file.Name()) == logExtension {
			handles++
		}
	}
	return checkRoom(s.dir, spaceToCommit, handles)
}

func (s *Badger) open() error {
	s.pending = map[string][]byte{}
	s.uncommitted = map[string]bool{}
	if err := s.takeLock(); err != nil {
		return err
	}
	if err := s.load(); err != nil {
		return errors.Join(err, s.lock.Unlock())
	}
	return nil
}

// takeLock takes the lock that Badger would, which also keeps out earlier versions. Badger's own lock would lapse while
// the database is reopened. It would also outlast a close, in any child process that is between its fork and its exec.
func (s *Badger) takeLock() error {
	s.lock = flock.New(s.commitsDir(), flock.SetFlag(os.O_RDONLY))
	if runtime.GOOS == "windows" {
		s.lock = flock.New(filepath.Join(s.commitsDir(), "LOCK"))
	}
	try := s.lock.TryLock
	if s.readOnly {
		try = s.lock.TryRLock
	}
	taken, err := try()
	if err != nil {
		return s.cannotOpen(err)
	}
	if !taken {
		return ErrLocked
	}
	return nil
}

func (s *Badger) cannotOpen(err error) error {
	return fmt.Errorf("cannot open the saved state in %s: %w", s.dir, err)
}

// load opens the database, and reads the head and the index of the value log.
func (s *Badger) load() error {
	witnessed := s.witness().Read()
	if err := checkTables(s.commitsDir(), witnessed > 0); err != nil {
		return err
	}
	db, err := s.openDatabase()
	if err != nil && !s.readOnly && showsDamage(err) {
		return damaged(s.dir, err)
	}
	if err != nil {
		return s.cannotOpen(err)
	}
	s.db = db
	var log *valueLog
	err = s.loadHead(witnessed)
	if err == nil {
		log, err = loadValueLog(db)
	}
	if err != nil {
		s.db = nil
		return errors.Join(err, db.Close())
	}
	s.log = log
	return nil
}

func (s *Badger) openDatabase() (*badger.DB, error) {
	settings := badger.DefaultOptions(s.commitsDir()).
		WithReadOnly(s.readOnly).WithBypassLockGuard(true).WithSyncWrites(badgerSyncsWrites).WithDetectConflicts(false).
		WithLogger(nil).WithMetricsEnabled(false).
		WithMemTableSize(2 << 20).WithNumMemtables(2).
		WithValueThreshold(largestSmallSegment + 1).WithValueLogFileSize(logFileBytes).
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

// reopen closes the database and opens it again, while readers wait. The index of the value log is then that of the
// last flush.
func (s *Badger) reopen() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = s.closeDatabase(s.db)
	s.db = nil
	if s.failure == nil {
		s.failure = s.load()
	}
	return s.failure
}

// rollBack makes the store usable after a failed write, by going back to what Badger's files hold. Later writes go to
// new logs, since Badger reads a log only as far as its first gap.
func (s *Badger) rollBack() error {
	if s.readOnly {
		return s.failure
	}
	if err := s.checkRoomToOpen(); err != nil {
		return err
	}
	s.mu.Lock()
	s.flushing = nil
	clear(s.pending)
	s.mu.Unlock()
	return s.reopen()
}

// repair recovers a store in which a write has failed, or whose database has failed to reopen. That cannot be left to
// the next commit, whose own segment could not be put.
func (s *Badger) repair() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed || s.readOnly || s.failure == nil {
		return nil
	}
	if s.db != nil {
		s.rolledBack = s.failure
		s.dropUncommitted()
	}
	return s.rollBack()
}

func (s *Badger) closeDatabase(db *badger.DB) error {
	if db == nil {
		return nil
	}
	defer s.log.close()
	return db.Close()
}

// Close implements [Store]. It finishes the collector's work, which a run that exits at once would never get done.
func (s *Badger) Close() error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return nil
	}
	var noRoom, err error
	if !s.readOnly {
		s.dropUncommitted()
		err = s.tidy()
		noRoom = checkRoom(s.dir, spaceToCommit, handlesToWrite)
		close(s.collectorWoken)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	db := s.db
	s.db = nil
	s.closed = true
	finish := func() error { return errors.Join(s.closeDatabase(db), s.lock.Unlock()) }
	if noRoom != nil {
		// Badger cannot close without room, and every commit is already synced.
		leftOpen.Store(s.dir, finish)
		return noRoom
	}
	return errors.Join(err, finish())
}

// tidy writes the pending deletions, and frees all the space that the collector would.
func (s *Badger) tidy() error {
	if s.failure != nil {
		return s.failure
	}
	_ = s.flushWithRoom(spaceToFree) // Garbage that there is no room to free can wait for the next run.
	for more := s.failure == nil; more; {
		more, _ = s.collect()
	}
	return s.failure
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
