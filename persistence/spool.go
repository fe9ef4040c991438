package persistence

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// Spool is a log of input that cannot be read again. It is a folder of numbered files, each a run of frames. An
// appended frame survives the death of the process at once, and the death of the machine after [Spool.Sync].
//
// A reader must tell a frame that a crash tore, which was never acknowledged, from a frame that is damaged:
//   - Each opening starts a new file, so a torn frame is always the last of its file.
//   - A frame's length has its own checksum, so a damaged length cannot pass for a frame that runs past the file's end.
//   - A [spoolWitness] records how much of each file was synced, so a file that has lost its end cannot pass for torn.
//
// A Spool is safe for concurrent use.
type Spool struct {
	dir   string
	limit int64
	// held has the open files, by number, of a spool from [HoldSpool].
	held map[int64]*os.File

	mu       sync.Mutex
	files    spoolFiles
	writing  *os.File // the last file, or nil if that file cannot be written
	size     int64    // of all files together
	unsynced []string // names of the files that were written since the last sync
	witness  *spoolWitness
	appended SpoolPosition // the end of the last frame that was appended since the opening
	trimmed  SpoolPosition // the last committed position
	changed  chan struct{} // closed at the next change; nil if nobody waits

	// syncing lets one sync run at a time, and guards the fields below. It is taken before mu.
	syncing sync.Mutex
	// durableName is the last file whose name has been synced in the folder.
	durableName string
	synced      SpoolPosition
	syncFailure error
}

// spoolFileBytes is the size from which a file takes no more frames.
const spoolFileBytes = 4 << 20

// SpoolPosition is the number of a file in a spool, and an offset in that file.
type SpoolPosition struct{ File, Offset int64 }

// reaches reports whether p is at or after other.
func (p SpoolPosition) reaches(other SpoolPosition) bool {
	return p.File > other.File || p.File == other.File && p.Offset >= other.Offset
}

// OpenSpool opens the spool in dir, which has been read up to committed. [Spool.Append] waits while the spool holds
// limit bytes or more.
func OpenSpool(dir string, committed SpoolPosition, limit int64) (*Spool, error) {
	if err := makeFolder(dir); err != nil {
		return nil, err
	}
	found, err := listSpoolFiles(dir)
	if err != nil {
		return nil, err
	}
	witness, err := openSpoolWitness(dir)
	if err != nil {
		return nil, err
	}
	s := &Spool{dir: dir, limit: limit, witness: witness, files: witness.expectedFiles(found)}
	last := committed.File
	for _, file := range s.files {
		s.size += file.size
		last = max(last, file.number)
	}
	if err := s.startFile(last + 1); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := s.Trim(committed); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Spool) startFile(number int64) error {
	if err := s.closeFile(); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(s.dir, spoolFileName(number)), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	s.writing = file
	s.files = append(s.files, spoolFile{number: number})
	return nil
}

func (s *Spool) closeFile() error {
	file := s.writing
	if file == nil {
		return nil
	}
	s.writing = nil
	return file.Close()
}

// Append adds a frame that was begun with [NewFrame]. It waits while the spool is full. If ctx ends first, the frame is
// appended all the same, because input that has been read must not be lost.
func (s *Spool) Append(ctx context.Context, frame []byte) error {
	sealFrame(frame)
	s.waitUntil(ctx, func() bool { return s.size < s.limit })
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := s.files[len(s.files)-1]; s.writing == nil || last.size >= spoolFileBytes {
		if err := s.startFile(last.number + 1); err != nil {
			return err
		}
	}
	last := &s.files[len(s.files)-1]
	if _, err := s.writing.WriteAt(frame, last.size); err != nil {
		// Cutting off the torn frame lets the next try use this file, so a full disk does not get a file for each try.
		if truncateErr := s.writing.Truncate(last.size); truncateErr != nil {
			err = errors.Join(err, s.closeFile())
		}
		return err
	}
	last.size += int64(len(frame))
	s.size += int64(len(frame))
	s.appended = SpoolPosition{File: last.number, Offset: last.size}
	if name := spoolFileName(last.number); len(s.unsynced) == 0 || s.unsynced[len(s.unsynced)-1] != name {
		s.unsynced = append(s.unsynced, name)
	}
	s.announce()
	return nil
}

// announce wakes the callers of waitUntil. The caller holds mu.
func (s *Spool) announce() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

// waitUntil blocks until ready returns true or ctx ends. It calls ready with mu held.
func (s *Spool) waitUntil(ctx context.Context, ready func() bool) {
	for ctx.Err() == nil {
		s.mu.Lock()
		if ready() {
			s.mu.Unlock()
			return
		}
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// Sync makes every frame appended so far durable. Appending and reading go on meanwhile, and the callers that queue up
// behind one sync share the next.
func (s *Spool) Sync() error {
	return s.syncTo(s.end())
}

func (s *Spool) end() SpoolPosition {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.appended
}

func (s *Spool) syncTo(wanted SpoolPosition) error {
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if s.synced.reaches(wanted) {
		return nil
	}
	s.mu.Lock()
	names := s.unsynced
	end := s.appended
	s.unsynced = nil
	s.mu.Unlock()
	if s.syncFailure != nil || len(names) == 0 {
		return s.syncFailure
	}
	var err error
	if last := names[len(names)-1]; len(names) == 1 && last == s.durableName {
		err = syncFile(s.dir, last)
	} else {
		err = syncFiles(s.dir, names)
		s.durableName = last
	}
	if err != nil {
		// The failure is final: the operating system forgets a failed write, so a retry would falsely succeed.
		s.syncFailure = fmt.Errorf("cannot sync the spool: %w", err)
		return s.syncFailure
	}
	s.synced = end
	s.mu.Lock()
	defer s.mu.Unlock()
	s.witness.note(s.files, names[0], end)
	return nil
}

// AwaitTrim blocks until [Spool.Trim] has been given a position after every frame appended so far, or ctx ends.
func (s *Spool) AwaitTrim(ctx context.Context) error {
	end := s.end()
	s.waitUntil(ctx, func() bool { return s.trimmed.reaches(end) })
	return ctx.Err()
}

// Full reports whether appending has to wait.
func (s *Spool) Full() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.size >= s.limit
}

// Trim deletes the files that have nothing after a committed position.
func (s *Spool) Trim(committed SpoolPosition) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.trimmed = committed
	defer s.announce()
	next, _, _ := s.files.nextUnread(committed)
	for len(s.files) > 1 && s.files[0].number < next.File {
		name := spoolFileName(s.files[0].number)
		s.witness.forget(s.files[0].number)
		if err := os.Remove(filepath.Join(s.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.size -= s.files[0].size
		s.files = s.files[1:]
		s.unsynced = slices.DeleteFunc(s.unsynced, func(other string) bool { return other == name })
	}
	return nil
}

// Close syncs and closes the spool.
func (s *Spool) Close() error {
	err := s.Sync()
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(err, s.closeFile(), s.witness.close())
}
