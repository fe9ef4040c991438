package persistence

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/gofrs/flock"
)

// Badger is the [Store] of one machine. It keeps a segment in one of three ways:
//
//   - A small segment is a value in Badger's tree. It waits in memory for the next flush, so that a commit with only
//     small segments is one transaction and one sync.
//   - A large segment goes to Badger's value log at once, in chunks. Its record, which lists the chunks, waits for the
//     next flush like a small segment. See [valueLog].
//   - A transient segment is a plain file, unless it is short. Formats 1 and 2 kept every large segment so.
type Badger struct {
	dir      string
	readOnly bool
	lock     *flock.Flock

	// writing orders all writes to the database, and guards the fields down to mu. It is taken before mu.
	writing     sync.Mutex
	commits     uint64
	syncedNames []fs.DirEntry // the database's files when its folder was last synced
	// failure is a write that failed in such a way that earlier writes may be lost. It fails the next commit.
	failure error
	// rolledBack is a failure that has been repaired before any commit has reported it. It fails the next commit too.
	rolledBack error
	// collectorWoken has room for one signal, and is closed with the store.
	collectorWoken chan struct{}

	// mu guards the fields below. The first four change only under writing too, so either lock suffices to read them.
	mu     sync.RWMutex
	closed bool
	db     *badger.DB // nil once closed, and after the database has failed to open again
	log    *valueLog
	head   string
	// pending has the keys that the next flush sets, or deletes if the value is nil. Readers find the keys in flushing
	// while that flush lasts.
	pending, flushing map[string][]byte
	pendingBytes      int
	uncommitted       map[string]bool // the segments that were put since the last commit
	unsyncedFiles     []string        // the transient segments that the next commit syncs
}

const (
	// largestSmallSegment keeps the tree small, since each open checks all of the tree.
	largestSmallSegment = 8 << 10
	// leastFileBytes is the size from which a transient segment is worth a file, with its own sync.
	leastFileBytes = 32 << 10
	// mostPendingBytes bounds the memory of the small segments that wait for a commit.
	mostPendingBytes = 4 << 20

	// These are the keys in the database. They are stored.
	headKey      = "head"
	countKey     = "commits"
	smallPrefix  = "piece/"
	recordPrefix = "large/"
	chunkPrefix  = "chunk/"
)

var errClosed = errors.New("the store is closed")

// file returns the path of a transient segment, or of their folder if name is "".
func (s *Badger) file(name string) string { return filepath.Join(s.dir, "pieces", name) }

func (s *Badger) commitsDir() string { return filepath.Join(s.dir, "commits") }

// whileReading runs a call that changes nothing, unless the database is closed.
func (s *Badger) whileReading(call func() error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.db == nil {
		return errClosed
	}
	return call()
}

// whileWriting runs a call as the only writer, unless the store is closed or a write has failed.
func (s *Badger) whileWriting(call func() error) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return errClosed
	}
	if s.failure != nil {
		return s.failure
	}
	return call()
}

// view passes the value of a key in the tree to use. The value is valid only during that call.
func (s *Badger) view(key string, use func(value []byte) error) error {
	value, found := s.pending[key]
	if !found {
		value, found = s.flushing[key]
	}
	if found && value == nil {
		return badger.ErrKeyNotFound
	}
	if found {
		return use(value)
	}
	return s.db.View(func(txn *badger.Txn) error {
		item, err := txn.Get([]byte(key))
		if err != nil {
			return err
		}
		return item.Value(use)
	})
}

// scan visits the keys in the tree that start with prefix, and cuts the prefix off each key.
func scan(db *badger.DB, prefix string, visit func(rest []byte, item *badger.Item) error) error {
	return db.View(func(txn *badger.Txn) error {
		keys := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
		defer keys.Close()
		for keys.Rewind(); keys.Valid(); keys.Next() {
			if err := visit(keys.Item().Key()[len(prefix):], keys.Item()); err != nil {
				return err
			}
		}
		return nil
	})
}

// Head implements [Store].
func (s *Badger) Head() (head string, err error) {
	// A recovery starts by reading the head, so this is the time to try the database again.
	if err := s.repair(); err != nil {
		return "", err
	}
	err = s.whileReading(func() error {
		head = s.head
		return nil
	})
	return head, err
}

// Get implements [Store].
func (s *Badger) Get(name string, buffer []byte) (data []byte, err error) {
	err = s.whileReading(func() error {
		if segment := s.log.segments[name]; segment != nil {
			data = slices.Grow(buffer[:0], int(segment.size))[:segment.size]
			return s.log.readAt(segment, 0, data)
		}
		return s.view(smallPrefix+name, func(value []byte) error {
			data = append(buffer[:0], value...)
			return nil
		})
	})
	if errors.Is(err, badger.ErrKeyNotFound) {
		data, err = readFile(s.file(name), buffer)
	}
	return data, explainRead(name, err)
}

// ReadAt implements [Store].
func (s *Badger) ReadAt(name string, offset int64, buffer []byte) error {
	err := s.whileReading(func() error {
		if segment := s.log.segments[name]; segment != nil {
			return s.log.readAt(segment, offset, buffer)
		}
		return s.view(smallPrefix+name, func(value []byte) error { return CopyRange(buffer, value, name, offset) })
	})
	if errors.Is(err, badger.ErrKeyNotFound) {
		err = readFileAt(s.file(name), offset, buffer)
	}
	return explainRead(name, err)
}

// explainRead turns the error of a segment that is missing or too short into [ErrDamaged].
func explainRead(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: piece %s is missing or cut short", ErrDamaged, name)
	}
	return err
}

// List implements [Store].
func (s *Badger) List() ([]string, error) {
	listed := map[string]bool{}
	err := s.whileReading(func() error {
		err := scan(s.db, smallPrefix, func(name []byte, _ *badger.Item) error {
			listed[string(name)] = true
			return nil
		})
		if err != nil {
			return err
		}
		for _, changes := range []map[string][]byte{s.flushing, s.pending} {
			for key, value := range changes {
				if name, small := strings.CutPrefix(key, smallPrefix); small {
					listed[name] = value != nil
				}
			}
		}
		for name := range s.log.segments {
			listed[name] = true
		}
		files, err := os.ReadDir(s.file(""))
		for _, file := range files {
			listed[file.Name()] = true
		}
		return err
	})
	maps.DeleteFunc(listed, func(_ string, exists bool) bool { return !exists })
	return slices.Collect(maps.Keys(listed)), err
}
