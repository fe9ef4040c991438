package persistence

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/klauspost/compress/zstd"

	"github.com/weir/weir/record"
)

// A backup is a zstd stream of this line, then each entry and its piece behind their lengths, then a length of 0.
// The number in the line is the formatVersion of what follows.
const backupMagic = "weir backup %d\n"

// ErrNotBackup means that a file is not a whole backup that this version can read.
var ErrNotBackup = errors.New("it is not a whole weir backup of a known version")

// BackupWriter adds entries to a backup.
type BackupWriter struct {
	compressed io.Writer
	frame      []byte
}

// Add writes an entry, with its piece if it names one.
func (b *BackupWriter) Add(key string, entry Entry, piece []byte) error {
	b.frame = record.AppendBytes(b.frame[:0], appendChange(nil, Change{Key: key, Entry: entry}))
	b.frame = record.AppendBytes(b.frame, piece)
	_, err := b.compressed.Write(b.frame)
	return err
}

// WriteBackup writes a view with its pieces, and then the entries that each of more adds.
func (l *Ledger) WriteBackup(w io.Writer, view *View, more ...func(*BackupWriter) error) error {
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(compressed, backupMagic, formatVersion); err != nil {
		return err
	}
	backup := &BackupWriter{compressed: compressed}
	var piece []byte
	for key, entry := range view.Under("") {
		piece = piece[:0]
		if entry.Segment != "" {
			if piece, err = l.Get(entry.Segment, piece); err != nil {
				return err
			}
		}
		if err := backup.Add(key, entry, piece); err != nil {
			return err
		}
	}
	for _, add := range more {
		if err := add(backup); err != nil {
			return err
		}
	}
	_, err = compressed.Write([]byte{0})
	return cmp.Or(err, compressed.Close())
}

// A piece's name becomes a file's name or a subject.
var pieceName = regexp.MustCompile(`^[a-z0-9-]{0,200}$`)

// ReadBackup puts a backup's pieces, and returns the changes that would commit it.
func (l *Ledger) ReadBackup(r io.Reader) ([]Change, error) {
	const largest = 4 << 30
	compressed, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer compressed.Close()
	in := bufio.NewReader(compressed)
	var bad error
	next := func(into *bytes.Buffer) []byte {
		into.Reset()
		size, err := binary.ReadUvarint(in)
		if err == nil {
			_, err = io.CopyN(into, in, int64(min(size, largest)))
		}
		bad = cmp.Or(bad, err)
		return into.Bytes()
	}
	var version int
	magic, _ := in.ReadSlice('\n')
	_, _ = fmt.Sscanf(string(magic), backupMagic, &version)
	if version < 1 || version > formatVersion {
		return nil, ErrNotBackup
	}
	var changes []Change
	var head, piece bytes.Buffer
	for len(next(&head)) > 0 && bad == nil {
		reader := record.NewReader(head.Bytes())
		change := readChange(&reader)
		if next(&piece); bad != nil || reader.Err() != nil || !pieceName.MatchString(change.Segment) {
			return nil, ErrNotBackup
		}
		if change.Segment != "" {
			if err := l.Put(change.Segment, piece.Bytes()); err != nil {
				return nil, err
			}
		}
		changes = append(changes, change)
	}
	// Reading to the end checks the stream's checksum.
	if _, err := io.Copy(io.Discard, in); cmp.Or(bad, err) != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotBackup, cmp.Or(bad, err))
	}
	return changes, nil
}
