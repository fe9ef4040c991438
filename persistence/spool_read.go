package persistence

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Unread reports whether the spool holds anything after a position.
func (s *Spool) Unread(at SpoolPosition) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.files.hasUnread(at)
}

// Wait blocks until the spool holds something after a position, or ctx ends.
func (s *Spool) Wait(ctx context.Context, at SpoolPosition) {
	s.waitUntil(ctx, func() bool { return s.files.hasUnread(at) })
}

// Read reads about len(buffer) bytes of frames after a position, and passes their payloads to take until take returns
// false. It returns the position after the last frame that take accepted, and [io.EOF] if there was no frame to pass.
//
// A frame that fails its checksum, or that was synced and is gone, gives [ErrDamaged]. The position returned is then
// the end of the damaged file, so that reading can go on with the next file.
func (s *Spool) Read(at SpoolPosition, buffer []byte, take func(frame []byte) bool) (SpoolPosition, error) {
	s.mu.Lock()
	at, size, more := s.files.nextUnread(at)
	s.mu.Unlock()
	if !more {
		return at, io.EOF
	}
	endOfFile := SpoolPosition{File: at.File, Offset: size}
	data := buffer[:min(int64(len(buffer)), size-at.Offset)]
	if err := s.readOrZero(at, data); err != nil {
		return at, err
	}
	for first := true; ; first = false {
		length, valid := frameLength(data)
		fits := length <= int64(len(data))
		switch {
		case fits && valid && hasIntactPayload(data[:length]):
			// The frame is passed on below.
		case !first:
			// The next call starts at this frame, and deals with it.
			return at, nil
		case fits:
			path := filepath.Join(s.dir, spoolFileName(at.File))
			return endOfFile, fmt.Errorf("%w: the last %d bytes of %s", ErrDamaged, size-at.Offset, path)
		case at.Offset+length > size:
			// A crash tore the frame, so it was never acknowledged and can be skipped.
			return s.Read(endOfFile, buffer, take)
		default:
			// The frame is larger than the buffer.
			return s.Read(at, make([]byte, length), take)
		}
		if !take(data[frameHeaderBytes:length]) {
			return at, nil
		}
		at.Offset += length
		data = data[length:]
	}
}

// readOrZero fills data from a file. Bytes that the file has lost read as zeros, which no checksum matches.
func (s *Spool) readOrZero(at SpoolPosition, data []byte) error {
	n, err := s.readAt(at, data)
	clear(data[n:])
	if errors.Is(err, io.EOF) || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (s *Spool) readAt(at SpoolPosition, data []byte) (int, error) {
	if file := s.held[at.File]; file != nil {
		return file.ReadAt(data, at.Offset)
	}
	file, err := os.Open(filepath.Join(s.dir, spoolFileName(at.File)))
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.ReadAt(data, at.Offset)
}
