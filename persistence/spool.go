package persistence

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/zeebo/xxh3"
)

// Spool is a log of input that cannot be read again, in numbered files. A frame is its length, the checksums of that and
// of its bytes, and its bytes. Each opening starts a new file, so a frame that a crash tore is only ever at the end of
// one. The length's own checksum tells such a frame from one whose length is damaged.
//
// What is appended survives the process at once, and the machine after Sync. Its methods may be called at the same time.
type Spool struct {
	dir   string
	limit int64
	// held has the files, by segment, of a spool from [HoldSpool].
	held map[int64]*os.File

	mu       sync.Mutex
	segments []SpoolPosition // each file, with its size
	file     *os.File        // the last; nil if it cannot be written
	size     int64
	unsynced []string
	witness  *spoolWitness
	// appended is the end of the last frame since the opening, and trimmed the last committed position.
	appended, trimmed SpoolPosition
	changed           chan struct{} // closed at the next change, if anyone waits

	syncing sync.Mutex
	// named is the last file whose name is durable.
	named       string
	synced      SpoolPosition
	syncFailure error
}

// SpoolPosition is a place in a spool.
type SpoolPosition struct{ File, Offset int64 }

func (p SpoolPosition) reaches(other SpoolPosition) bool {
	return p.File > other.File || p.File == other.File && p.Offset >= other.Offset
}

const (
	spoolFileBytes   = 4 << 20
	frameHeaderBytes = 12
)

func checksum(data []byte) uint32 { return uint32(xxh3.Hash(data)) }

// OpenSpool opens the spool in dir, which has been read up to committed. Appending waits while it holds limit bytes.
func OpenSpool(dir string, committed SpoolPosition, limit int64) (*Spool, error) {
	s := &Spool{dir: dir, limit: limit}
	if err := makeFolder(dir); err != nil {
		return nil, err
	}
	var err error
	if s.segments, err = listSegments(dir); err != nil {
		return nil, err
	}
	if s.witness, err = openSpoolWitness(dir); err != nil {
		return nil, err
	}
	s.segments = s.witness.restore(s.segments)
	last := committed.File
	for _, segment := range s.segments {
		s.size, last = s.size+segment.Offset, max(last, segment.File)
	}
	if err := s.startSegment(last + 1); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	if err := s.Trim(committed); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func spoolFileName(number int64) string { return fmt.Sprintf("%012d", number) }

func (s *Spool) startSegment(number int64) error {
	if err := s.closeSegment(); err != nil {
		return err
	}
	file, err := os.OpenFile(filepath.Join(s.dir, spoolFileName(number)), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err == nil {
		s.file, s.segments = file, append(s.segments, SpoolPosition{File: number})
	}
	return err
}

func (s *Spool) closeSegment() error {
	file := s.file
	if s.file = nil; file == nil {
		return nil
	}
	return file.Close()
}

// NewFrame returns an empty frame, in the memory of buffer, to which the caller appends the bytes for [Spool.Append].
func NewFrame(buffer []byte) []byte { return append(buffer[:0], make([]byte, frameHeaderBytes)...) }

// Append adds a frame. It waits while the spool is full, but only until ctx ends: what has been read must be kept.
func (s *Spool) Append(ctx context.Context, frame []byte) error {
	binary.LittleEndian.PutUint32(frame, uint32(len(frame)-frameHeaderBytes))
	binary.LittleEndian.PutUint32(frame[4:], checksum(frame[:4]))
	binary.LittleEndian.PutUint32(frame[8:], checksum(frame[frameHeaderBytes:]))
	s.waitUntil(ctx, func() bool { return s.size < s.limit })
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := s.segments[len(s.segments)-1]; s.file == nil || last.Offset >= spoolFileBytes {
		if err := s.startSegment(last.File + 1); err != nil {
			return err
		}
	}
	last := &s.segments[len(s.segments)-1]
	if _, err := s.file.WriteAt(frame, last.Offset); err != nil {
		// Without the torn frame the file can take the next try, and a full disk does not get a file for each.
		if s.file.Truncate(last.Offset) != nil {
			err = errors.Join(err, s.closeSegment())
		}
		return err
	}
	last.Offset += int64(len(frame))
	s.size, s.appended = s.size+int64(len(frame)), *last
	if name := spoolFileName(last.File); len(s.unsynced) == 0 || s.unsynced[len(s.unsynced)-1] != name {
		s.unsynced = append(s.unsynced, name)
	}
	s.announce()
	return nil
}

func (s *Spool) announce() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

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

// Wait blocks until there is something after a position, or ctx ends.
func (s *Spool) Wait(ctx context.Context, at SpoolPosition) {
	s.waitUntil(ctx, func() bool {
		_, _, more := s.next(at)
		return more
	})
}

// next returns the first unread position from at on, and the size of its segment.
func (s *Spool) next(at SpoolPosition) (next SpoolPosition, size int64, more bool) {
	for _, segment := range s.segments {
		if segment.File > at.File {
			at = SpoolPosition{File: segment.File}
		}
		if segment.File == at.File && at.Offset < segment.Offset {
			return at, segment.Offset, true
		}
	}
	return at, 0, false
}

// Sync makes all that was appended durable. Appending and reading go on meanwhile, and callers who wait share a turn.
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
	names, end := s.unsynced, s.appended
	s.unsynced = nil
	s.mu.Unlock()
	if s.syncFailure != nil || len(names) == 0 {
		return s.syncFailure
	}
	var err error
	if last := names[len(names)-1]; len(names) == 1 && last == s.named {
		err = syncFile(s.dir, last)
	} else {
		err, s.named = syncFiles(s.dir, names), last
	}
	if err != nil {
		// The system forgets a failed write, so a second try would succeed without the bytes.
		s.syncFailure = fmt.Errorf("cannot sync the spool: %w", err)
		return s.syncFailure
	}
	s.synced = end
	s.mu.Lock()
	defer s.mu.Unlock()
	s.witness.note(s.segments, names[0], end)
	return nil
}

// AwaitTrim returns when [Spool.Trim] has been given a position past all that was appended so far, or ctx ends.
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
	next, _, _ := s.next(committed)
	for len(s.segments) > 1 && s.segments[0].File < next.File {
		name := spoolFileName(s.segments[0].File)
		s.witness.forget(s.segments[0].File)
		if err := os.Remove(filepath.Join(s.dir, name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		s.size, s.segments = s.size-s.segments[0].Offset, s.segments[1:]
		s.unsynced = slices.DeleteFunc(s.unsynced, func(other string) bool { return other == name })
	}
	return nil
}

// Close syncs and closes the spool.
func (s *Spool) Close() error {
	err := s.Sync()
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(err, s.closeSegment(), s.witness.close())
}

// Read gives take the frames after a position, of which it reads about len(buffer) bytes at once, until take returns
// false. It returns the position after the last one taken, and [io.EOF] if there was none to give. A frame that fails
// its checksum, or was synced and is gone, gives [ErrDamaged], with the position of the next file.
func (s *Spool) Read(at SpoolPosition, buffer []byte, take func(frame []byte) bool) (SpoolPosition, error) {
	s.mu.Lock()
	at, size, more := s.next(at)
	s.mu.Unlock()
	if !more {
		return at, io.EOF
	}
	path := filepath.Join(s.dir, spoolFileName(at.File))
	data := buffer[:min(int64(len(buffer)), size-at.Offset)]
	if err := s.readOrZero(at, data); err != nil {
		return at, err
	}
	for first := true; ; first = false {
		length := int64(frameHeaderBytes)
		measured := len(data) >= frameHeaderBytes && checksum(data[:4]) == binary.LittleEndian.Uint32(data[4:])
		if measured {
			length += int64(binary.LittleEndian.Uint32(data))
		}
		switch {
		case length <= int64(len(data)):
		case !first:
			return at, nil
		case at.Offset+length > size: // torn by a crash, and never acknowledged
			return s.Read(SpoolPosition{at.File, size}, buffer, take)
		default:
			return s.Read(at, make([]byte, length), take)
		}
		if frame := data[frameHeaderBytes:length]; !measured || checksum(frame) != binary.LittleEndian.Uint32(data[8:]) {
			if !first {
				return at, nil
			}
			return SpoolPosition{at.File, size}, fmt.Errorf("%w: the last %d bytes of %s", ErrDamaged, size-at.Offset, path)
		} else if !take(frame) {
			return at, nil
		}
		at.Offset, data = at.Offset+length, data[length:]
	}
}

// readOrZero fills data from a file. What the file has lost reads as zeros, which no checksum matches.
func (s *Spool) readOrZero(at SpoolPosition, data []byte) (err error) {
	file := s.held[at.File]
	if file == nil {
		file, err = os.Open(filepath.Join(s.dir, spoolFileName(at.File)))
		if err == nil {
			defer file.Close()
		}
	}
	n := 0
	if err == nil {
		n, err = file.ReadAt(data, at.Offset)
	}
	clear(data[n:])
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// SpoolHasUnread reports whether the spool in dir, if there is one, holds anything after a position.
func SpoolHasUnread(dir string, at SpoolPosition) bool {
	segments, _ := listSegments(dir)
	_, _, more := (&Spool{segments: segments}).next(at)
	return more
}

func listSegments(dir string) ([]SpoolPosition, error) {
	files, err := os.ReadDir(dir)
	var segments []SpoolPosition
	for _, file := range files {
		info, err := file.Info()
		if number, notOurs := strconv.ParseInt(file.Name(), 10, 64); notOurs == nil && err == nil {
			segments = append(segments, SpoolPosition{number, info.Size()})
		}
	}
	return segments, err
}

// Unread reports whether there is anything after a position.
func (s *Spool) Unread(at SpoolPosition) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, _, more := s.next(at)
	return more
}
