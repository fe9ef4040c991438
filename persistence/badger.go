package persistence

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// Badger is the Store of one machine. The head and small pieces are in Badger, where a commit with all its pieces is
// one synced transaction. Each large piece is a plain file.
//
// Badger would put large values in its value log, which frees no space until a compaction that such values never
// cause, counts against the process's memory, and ignores a failed sync. A file has none of those faults.
type Badger struct {
	dir      string
	readOnly bool
	// closing keeps calls out while Badger closes, which it does not survive.
	closing sync.RWMutex
	db      *badger.DB
	// committing orders commits, and keeps a piece from being deleted while it is on its way into Badger.
	committing sync.Mutex
	commits    uint64
	named      []fs.DirEntry // Badger's files when its folder was last synced

	mu       sync.Mutex
	waiting  map[string][]byte // small pieces for the next commit
	deleted  []string          // small pieces that the next commit deletes
	unsynced []string          // files
}

const (
	largestSmallSegment = 32 << 10
	headKey             = "head"
	countKey            = "commits"
	piecePrefix         = "piece/"
)

var errClosed = errors.New("the store is closed")

// leftOpen has, by folder, each Badger that lack of room kept from closing, and that so still holds its lock.
var leftOpen sync.Map

// OpenBadger opens the store in dir, or makes it. Only one process can have it open.
func OpenBadger(dir string) (*Badger, error) {
	s := &Badger{dir: dir, waiting: map[string][]byte{}}
	if err := cmp.Or(makeFolder(s.file("")), makeFolder(s.commitsDir())); err != nil {
		return nil, err
	}
	if err := checkRoom(dir, handlesToOpen); err != nil {
		return nil, err
	}
	if db, found := leftOpen.LoadAndDelete(dir); found {
		if err := db.(*badger.DB).Close(); err != nil {
			return nil, err
		}
	}
	return s.open()
}

// ReadBadger opens a store without changing it, on a full disk too. Badger cannot do that after a kill, or on Windows,
// and the store is then opened as usual.
func ReadBadger(dir string) (*Badger, error) {
	s, err := (&Badger{dir: dir, readOnly: true}).open()
	if err == nil || errors.Is(err, ErrLocked) || errors.Is(err, ErrDamaged) {
		return s, err
	}
	return OpenBadger(dir)
}

func (s *Badger) open() (*Badger, error) {
	dir := s.dir
	witnessed := s.witness().Read()
	// A process that has the store open may be deleting a table just then, so damage counts only if it shows twice.
	if check := func() error { return checkTables(s.commitsDir(), witnessed > 0) }; check() != nil {
		if err := check(); err != nil {
			return nil, err
		}
	}
	settings := badger.DefaultOptions(s.commitsDir()).
		WithReadOnly(s.readOnly).WithSyncWrites(true).WithLogger(nil).WithMetricsEnabled(false).WithDetectConflicts(false).
		WithMemTableSize(2 << 20).WithNumMemtables(2).WithValueThreshold(2 * largestSmallSegment).WithValueLogFileSize(1 << 20).
		WithBaseTableSize(1 << 20).WithBaseLevelSize(4 << 20).WithNumLevelZeroTables(2).WithNumCompactors(2).
		WithCompression(options.None).WithBlockCacheSize(0).WithChecksumVerificationMode(options.OnBlockRead)
	db, err := badger.Open(settings)
	if err != nil && strings.Contains(err.Error(), "Create a new file") {
		// A kill can leave a log file that was made but not yet sized. Badger sizes it, and reports that as an error.
		for try := 0; err != nil && try < 4; try++ {
			db, err = badger.Open(settings)
		}
	}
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
		return nil, damaged(dir, err)
	}
	return nil, fmt.Errorf("cannot open the saved state in %s: %w", dir, err)
}

func (s *Badger) file(name string) string { return filepath.Join(s.dir, "pieces", name) }

func (s *Badger) commitsDir() string { return filepath.Join(s.dir, "commits") }

// syncNames makes the names of Badger's files durable if they have changed. It does not do that for a new log.
func (s *Badger) syncNames() error {
	files, err := os.ReadDir(s.commitsDir())
	if err != nil || slices.EqualFunc(files, s.named, func(a, b fs.DirEntry) bool { return a.Name() == b.Name() }) {
		return err
	}
	if err = syncFolder(s.commitsDir()); err == nil {
		s.named = files
	}
	return err
}

// whileOpen runs a call unless the store is closed.
func (s *Badger) whileOpen(call func() error) error {
	s.closing.RLock()
	defer s.closing.RUnlock()
	if s.db == nil {
		return errClosed
	}
	return call()
}

func (s *Badger) read(key string, buffer []byte) (value []byte, err error) {
	err = s.db.View(func(txn *badger.Txn) error {
		item, err := txn.Get([]byte(key))
		if err == nil {
			value, err = item.ValueCopy(buffer)
		}
		return err
	})
	return value, err
}

func (s *Badger) head() (string, error) {
	head, err := s.read(headKey, nil)
	if errors.Is(err, badger.ErrKeyNotFound) {
		err = nil
	}
	return string(head), err
}

// Head implements [Store].
func (s *Badger) Head() (head string, err error) {
	err = s.whileOpen(func() error {
		head, err = s.head()
		return err
	})
	return head, err
}

// Put implements [Store].
func (s *Badger) Put(name string, data []byte) error {
	return s.whileOpen(func() error {
		small := len(data) <= largestSmallSegment
		if !small {
			if err := os.WriteFile(s.file(name), data, 0o600); err != nil {
				return errors.Join(err, os.Remove(s.file(name)))
			}
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		if small {
			s.waiting[name] = slices.Clone(data)
		} else {
			s.unsynced = append(s.unsynced, name)
		}
		return nil
	})
}

// Get implements [Store].
func (s *Badger) Get(name string, buffer []byte) (data []byte, err error) {
	err = s.whileOpen(func() error {
		s.mu.Lock()
		waiting, found := s.waiting[name]
		s.mu.Unlock()
		if found {
			data = append(buffer[:0], waiting...)
			return nil
		}
		if data, err = s.read(piecePrefix+name, buffer); errors.Is(err, badger.ErrKeyNotFound) {
			data, err = readFile(s.file(name), buffer)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: piece %s is missing", ErrDamaged, name)
		}
		return err
	})
	return data, err
}

// Commit implements [Store].
func (s *Badger) Commit(previous, head string) error {
	return s.whileOpen(func() error {
		s.committing.Lock()
		defer s.committing.Unlock()
		if current, err := s.head(); err != nil || current != previous {
			return cmp.Or(err, ErrFenced)
		}
		if err := checkRoom(s.dir, handlesToWrite); err != nil {
			s.dropUncommitted()
			return err
		}
		s.mu.Lock()
		waiting, deleted, unsynced := maps.Clone(s.waiting), s.deleted, s.unsynced
		s.deleted, s.unsynced = nil, nil
		s.mu.Unlock()
		if err := syncFiles(s.file(""), unsynced); err != nil {
			return err
		}
		s.commits++
		if err := s.write(waiting, deleted, head); err != nil {
			return err
		}
		if err := s.syncNames(); err != nil {
			return err
		}
		if err := s.witness().Write(s.commits); err != nil {
			return err
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		for name := range waiting {
			delete(s.waiting, name)
		}
		return nil
	})
}

// dropUncommitted frees the pieces that no commit names. If they have filled the disk, no later commit could be made in
// order to delete them.
func (s *Badger) dropUncommitted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range s.unsynced {
		_ = os.Remove(s.file(name))
	}
	s.unsynced = nil
	clear(s.waiting)
}

// write is one transaction if it can be. Only the last, which has the head, makes any of it count.
func (s *Badger) write(pieces map[string][]byte, deleted []string, head string) error {
	txn := s.db.NewTransaction(true)
	defer func() { txn.Discard() }()
	var failure error
	add := func(change func() error) {
		if failure != nil {
			return
		}
		if failure = change(); errors.Is(failure, badger.ErrTxnTooBig) {
			if failure = txn.Commit(); failure == nil {
				txn = s.db.NewTransaction(true)
				failure = change()
			}
		}
	}
	for _, name := range deleted {
		add(func() error { return txn.Delete([]byte(piecePrefix + name)) })
	}
	for name, data := range pieces {
		add(func() error { return txn.Set([]byte(piecePrefix+name), data) })
	}
	if head != "" {
		add(func() error { return txn.Set([]byte(countKey), binary.AppendUvarint(nil, s.commits)) })
		add(func() error { return txn.Set([]byte(headKey), []byte(head)) })
	}
	if failure != nil {
		return failure
	}
	return txn.Commit()
}

// Delete implements [Store].
func (s *Badger) Delete(names []string) error {
	return s.whileOpen(func() error {
		s.committing.Lock()
		defer s.committing.Unlock()
		for _, name := range names {
			if err := os.Remove(s.file(name)); errors.Is(err, fs.ErrNotExist) {
				s.mu.Lock()
				delete(s.waiting, name)
				s.deleted = append(s.deleted, name)
				s.mu.Unlock()
			} else if err != nil {
				return err
			}
		}
		return nil
	})
}

// List implements [Store].
func (s *Badger) List() (names []string, err error) {
	err = s.whileOpen(func() error {
		s.committing.Lock()
		defer s.committing.Unlock()
		files, err := os.ReadDir(s.file(""))
		if err != nil {
			return err
		}
		for _, file := range files {
			names = append(names, file.Name())
		}
		s.mu.Lock()
		names = slices.AppendSeq(names, maps.Keys(s.waiting))
		s.mu.Unlock()
		return s.db.View(func(txn *badger.Txn) error {
			keys := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(piecePrefix)})
			defer keys.Close()
			for keys.Rewind(); keys.Valid(); keys.Next() {
				names = append(names, string(keys.Item().Key()[len(piecePrefix):]))
			}
			return nil
		})
	})
	return names, err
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
	default: // Badger cannot close without room, and what it has is already synced.
		leftOpen.Store(s.dir, s.db)
	}
	s.db = nil
	return err
}
