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
	"sync"

	"github.com/dgraph-io/badger/v4"
)

// Badger is the [Store] of one machine. The head and the small segments are in a Badger database, where a commit with
// all its small segments is one synced transaction. Each large segment is a plain file.
//
// Badger would put large values in its value log, which has three faults that a file lacks. The log frees no space
// until a compaction, which large values never cause. It counts against the process's memory. It ignores a failed sync.
type Badger struct {
	dir      string
	readOnly bool

	// closing keeps calls out while the database closes, because Badger does not survive a call at that time.
	closing sync.RWMutex
	db      *badger.DB // nil once closed

	// committing orders commits, and keeps a segment from being deleted while a commit writes it to the database.
	committing  sync.Mutex
	commits     uint64
	syncedNames []fs.DirEntry // the database's files when its folder was last synced

	mu       sync.Mutex
	waiting  map[string][]byte // small segments that the next commit writes
	deleted  []string          // small segments that the next commit deletes
	unsynced []string          // large segments that the next commit syncs
}

const (
	largestSmallSegment = 32 << 10

	// These are the keys in the database. They are stored.
	headKey       = "head"
	countKey      = "commits"
	segmentPrefix = "piece/"
)

var errClosed = errors.New("the store is closed")

// file returns the path of a large segment, or of their folder if name is "".
func (s *Badger) file(name string) string { return filepath.Join(s.dir, "pieces", name) }

func (s *Badger) commitsDir() string { return filepath.Join(s.dir, "commits") }

// syncNames makes the names of the database's files durable if they have changed. Badger does not sync its folder when
// it starts a new log.
func (s *Badger) syncNames() error {
	files, err := os.ReadDir(s.commitsDir())
	if err != nil {
		return err
	}
	if slices.EqualFunc(files, s.syncedNames, func(a, b fs.DirEntry) bool { return a.Name() == b.Name() }) {
		return nil
	}
	if err := syncFolder(s.commitsDir()); err != nil {
		return err
	}
	s.syncedNames = files
	return nil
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
		data, err = s.read(segmentPrefix+name, buffer)
		if errors.Is(err, badger.ErrKeyNotFound) {
			data, err = readFile(s.file(name), buffer)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w: piece %s is missing", ErrDamaged, name)
		}
		return err
	})
	return data, err
}

// ReadAt implements [Store].
func (s *Badger) ReadAt(name string, offset int64, buffer []byte) error {
	data, err := s.Get(name, nil)
	if err != nil {
		return err
	}
	return CopyRange(buffer, data, name, offset)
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
		waiting := maps.Clone(s.waiting) // Get must find these segments until the database has them.
		deleted := s.deleted
		unsynced := s.unsynced
		s.deleted = nil
		s.unsynced = nil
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

// dropUncommitted frees the segments that were put since the last commit. If those segments have filled the disk, there
// would be no room for the commit that deletes them.
func (s *Badger) dropUncommitted() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range s.unsynced {
		_ = os.Remove(s.file(name))
	}
	s.unsynced = nil
	clear(s.waiting)
}

// write changes the small segments, and then the head unless head is "". A write that is too large for one transaction
// takes several. That is safe because the head is in the last transaction, and no commit names the new segments before.
func (s *Badger) write(segments map[string][]byte, deleted []string, head string) error {
	txn := s.db.NewTransaction(true)
	defer func() { txn.Discard() }()
	var failure error
	add := func(change func() error) {
		if failure != nil {
			return
		}
		failure = change()
		if !errors.Is(failure, badger.ErrTxnTooBig) {
			return
		}
		failure = txn.Commit()
		if failure == nil {
			txn = s.db.NewTransaction(true)
			failure = change()
		}
	}
	for _, name := range deleted {
		add(func() error { return txn.Delete([]byte(segmentPrefix + name)) })
	}
	for name, data := range segments {
		add(func() error { return txn.Set([]byte(segmentPrefix+name), data) })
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
			err := os.Remove(s.file(name))
			if errors.Is(err, fs.ErrNotExist) {
				// A segment without a file is a small segment, if it exists at all.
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
			keys := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(segmentPrefix)})
			defer keys.Close()
			for keys.Rewind(); keys.Valid(); keys.Next() {
				names = append(names, string(keys.Item().Key()[len(segmentPrefix):]))
			}
			return nil
		})
	})
	return names, err
}
