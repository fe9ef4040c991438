package persistence

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/dgraph-io/badger/v4"
)

// Put implements [Store].
func (s *Badger) Put(name string, data []byte) error {
	if len(data) <= largestSmallSegment {
		return s.putSmall(name, data)
	}
	return s.whileWriting(func() error {
		chunks, err := s.appendChunks(splitIntoChunks(data))
		if err != nil {
			return err
		}
		segment := &largeSegment{size: int64(len(data)), chunks: chunks}
		s.mu.Lock()
		defer s.mu.Unlock()
		s.log.remove(name)
		s.log.segments[name] = segment
		s.pending[recordPrefix+name] = segment.record()
		s.uncommitted[name] = true
		return nil
	})
}

// putSmall waits for a commit that is under way only if too many segments are pending.
func (s *Badger) putSmall(name string, data []byte) error {
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return errClosed
	}
	s.pending[smallPrefix+name] = append([]byte{}, data...)
	s.pendingBytes += len(data)
	s.uncommitted[name] = true
	full := s.pendingBytes > mostPendingBytes
	s.mu.Unlock()
	if !full {
		return nil
	}
	return s.whileWriting(func() error { return s.flushWithRoom(spaceToPut) })
}

// PutTransient implements [TransientStore]. In the value log, such segments would leave gaps between the others, which
// would then have to be moved. Files can also be written by many goroutines at once.
func (s *Badger) PutTransient(name string, data []byte) error {
	if len(data) < leastFileBytes {
		return s.Put(name, data)
	}
	err := os.WriteFile(s.file(name), data, 0o600)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		err = errClosed
	}
	if err != nil {
		return errors.Join(err, os.Remove(s.file(name)))
	}
	s.unsyncedFiles = append(s.unsyncedFiles, name)
	s.uncommitted[name] = true
	return nil
}

// appendChunks writes values to the value log, and returns where they are. It writes a few at a time, so that the
// log's files stay near their size.
func (s *Badger) appendChunks(values [][]byte) ([]chunk, error) {
	var chunks []chunk
	for batch := range slices.Chunk(values, max(1, appendBytes/len(values[0]))) {
		err := cmp.Or(checkRoom(s.dir, spaceToPut, handlesToWrite), s.log.reserve(batch))
		if err != nil {
			s.log.release(chunks)
			return nil, err
		}
		appended, err := s.log.append(s.db, batch)
		if err != nil {
			s.failure = err
			return nil, err
		}
		chunks = append(chunks, appended...)
	}
	return chunks, nil
}

// Delete implements [Store].
func (s *Badger) Delete(names []string) error {
	return s.whileWriting(func() error { return s.delete(names) })
}

func (s *Badger) delete(names []string) error {
	defer s.wakeCollector()
	for _, name := range names {
		err := os.Remove(s.file(name))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.mu.Lock()
		delete(s.uncommitted, name)
		if s.log.remove(name) {
			s.pending[recordPrefix+name] = nil
		} else if err != nil {
			s.pending[smallPrefix+name] = nil
		}
		s.mu.Unlock()
	}
	return nil
}

// dropUncommitted frees the segments that were put since the last commit. If those segments have filled the disk, there
// would be no room for the commit that deletes them.
func (s *Badger) dropUncommitted() {
	s.mu.RLock()
	names := slices.Collect(maps.Keys(s.uncommitted))
	s.mu.RUnlock()
	_ = s.delete(names) // Ledger.Collect finds what is left.
}

// Commit implements [Store].
func (s *Badger) Commit(previous, head string) error {
	s.writing.Lock()
	defer s.writing.Unlock()
	if s.closed {
		return errClosed
	}
	if s.head != previous {
		return ErrFenced
	}
	err := cmp.Or(s.failure, s.rolledBack)
	s.rolledBack = nil
	if err == nil {
		err = s.commit(head)
	}
	if err != nil {
		s.dropUncommitted()
	}
	if s.failure != nil {
		_ = s.rollBack() // If that fails too, the next call tries again and reports it.
	}
	return err
}

func (s *Badger) commit(head string) error {
	if err := checkRoom(s.dir, spaceToCommit, handlesToWrite); err != nil {
		return err
	}
	s.mu.Lock()
	files := s.unsyncedFiles
	s.unsyncedFiles = nil
	committed := slices.Collect(maps.Keys(s.uncommitted))
	s.mu.Unlock()
	if err := syncFiles(s.file(""), files); err != nil {
		return err
	}
	// A write that fails may still have moved the head, so these segments can no longer be dropped.
	s.mu.Lock()
	for _, name := range committed {
		delete(s.uncommitted, name)
	}
	s.mu.Unlock()
	count := binary.AppendUvarint(nil, s.commits+1)
	if err := s.flush(change{countKey, count}, change{headKey, []byte(head)}); err != nil {
		return err
	}
	s.commits++
	s.mu.Lock()
	s.head = head
	s.mu.Unlock()
	s.wakeCollector()
	return s.witness().Write(s.commits)
}

// change sets a key in the tree, or deletes the key if value is nil.
type change struct {
	key   string
	value []byte
}

func (s *Badger) flushWithRoom(space uint64) error {
	if err := checkRoom(s.dir, space, handlesToWrite); err != nil {
		return err
	}
	return s.flush()
}

// flush durably writes the pending changes, and then the last changes. A crash may keep any prefix of its steps:
//
//  1. Chunks become durable before the records that list them.
//  2. Records stop listing chunks before those chunks are deleted.
//  3. The head moves only after everything that the commit names.
func (s *Badger) flush(last ...change) error {
	s.mu.Lock()
	s.flushing = s.pending
	s.pending = map[string][]byte{}
	s.pendingBytes = 0
	s.mu.Unlock()
	var changes []change
	for key, value := range s.flushing {
		changes = append(changes, change{key, value})
	}
	for _, id := range s.log.deadIDs() {
		changes = append(changes, change{key: string(chunkKey(id))})
	}
	s.failure = s.syncChunks()
	if s.failure == nil {
		s.failure = s.write(append(changes, last...))
	}
	if s.failure != nil {
		return s.failure
	}
	s.log.flushed()
	s.mu.Lock()
	s.flushing = nil
	s.mu.Unlock()
	return nil
}

// syncChunks makes the chunks that were appended since the last flush durable, with their keys.
func (s *Badger) syncChunks() error {
	if len(s.log.unsynced) == 0 {
		return nil
	}
	for _, number := range s.log.unsynced {
		if err := syncMapped(s.log.path(number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return s.syncTree()
}

// write applies changes in order, in as few transactions as hold them. Each is durable before the next begins.
func (s *Badger) write(changes []change) error {
	for len(changes) > 0 {
		err := s.db.Update(func(txn *badger.Txn) error {
			for taken := 0; len(changes) > 0; taken++ {
				err := changes[0].addTo(txn)
				if errors.Is(err, badger.ErrTxnTooBig) && taken > 0 {
					return nil
				}
				if err != nil {
					return err
				}
				changes = changes[1:]
			}
			return nil
		})
		if err != nil {
			return err
		}
		if err := s.syncTree(); err != nil {
			return err
		}
	}
	return nil
}

func (c change) addTo(txn *badger.Txn) error {
	if c.value == nil {
		return txn.Delete([]byte(c.key))
	}
	return txn.Set([]byte(c.key), c.value)
}

// syncTree makes every write to the tree durable. [badger.DB.Sync] would not: it leaves out the write-ahead log of a
// memtable that has just filled up, and the folder, which Badger does not sync when it starts a new log.
func (s *Badger) syncTree() error {
	files, err := os.ReadDir(s.commitsDir())
	if err != nil {
		return err
	}
	renamed := !slices.EqualFunc(files, s.syncedNames, func(a, b fs.DirEntry) bool { return a.Name() == b.Name() })
	for _, file := range files {
		if badgerSyncsWrites || filepath.Ext(file.Name()) != ".mem" {
			continue
		}
		err := syncMapped(filepath.Join(s.commitsDir(), file.Name()))
		if errors.Is(err, fs.ErrNotExist) {
			renamed = true // A table has just taken the log's place.
		} else if err != nil {
			return err
		}
	}
	if !renamed {
		return nil
	}
	if err := syncFolder(s.commitsDir()); err != nil {
		return err
	}
	s.syncedNames = files
	return nil
}
