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

// backupMagic is the first line of a backup, and holds the backup's formatVersion. A backup is a zstd stream of that
// line, then two length-prefixed fields for each entry (the entry and its segment), and then a length of 0. A
// segment that several entries name comes only with the first.
const backupMagic = "weir backup %d\n"

// ErrNotBackup means that a file is not a whole backup that this version can read.
var ErrNotBackup = errors.New("it is not a whole weir backup of a known version")

// BackupWriter adds entries to a backup.
type BackupWriter struct {
	compressed io.Writer
	frame      []byte
}

// Add writes an entry and the data of its segment. The data is empty for an entry that names no segment.
func (b *BackupWriter) Add(key string, entry Entry, segment []byte) error {
	b.frame = record.AppendBytes(b.frame[:0], appendChange(nil, Change{Key: key, Entry: entry}))
	b.frame = record.AppendBytes(b.frame, segment)
	_, err := b.compressed.Write(b.frame)
	return err
}

// WriteBackup writes the entries of a view with their segments. Each function in more may then add further entries.
func (l *Ledger) WriteBackup(w io.Writer, view *View, more ...func(*BackupWriter) error) error {
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(compressed, backupMagic, formatVersion); err != nil {
		return err
	}
	backup := &BackupWriter{compressed: compressed}
	var segment []byte
	written := map[string]bool{"": true}
	for key, entry := range view.Under("") {
		segment = segment[:0]
		if !written[entry.Segment] {
			written[entry.Segment] = true
			segment, err = l.Get(entry.Segment, segment)
			if err != nil {
				return err
			}
		}
		if err := backup.Add(key, entry, segment); err != nil {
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

// segmentName matches the names that a backup may give a segment. The name must be safe as a file name and in a NATS
// subject.
var segmentName = regexp.MustCompile(`^[a-z0-9-]{0,200}$`)

// ReadBackup puts a backup's segments in the store, and returns the changes that would commit its entries.
func (l *Ledger) ReadBackup(r io.Reader) ([]Change, error) {
	compressed, err := zstd.NewReader(r, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return nil, err
	}
	defer compressed.Close()
	in := bufio.NewReader(compressed)
	if version := readBackupVersion(in); version < 1 || version > formatVersion {
		return nil, ErrNotBackup
	}
	var changes []Change
	var entry, segment bytes.Buffer
	stored := map[string]bool{"": true}
	for {
		if err := readBackupField(in, &entry); err != nil {
			return nil, fmt.Errorf("%w: %w", ErrNotBackup, err)
		}
		if entry.Len() == 0 {
			break
		}
		reader := record.NewReader(entry.Bytes())
		change := readChange(&reader)
		err := readBackupField(in, &segment)
		if err != nil || reader.Err() != nil || !segmentName.MatchString(change.Segment) {
			return nil, ErrNotBackup
		}
		if !stored[change.Segment] {
			stored[change.Segment] = true
			if err := l.Put(change.Segment, segment.Bytes()); err != nil {
				return nil, err
			}
		}
		changes = append(changes, change)
	}
	// Reading to the end checks the stream's checksum.
	if _, err := io.Copy(io.Discard, in); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrNotBackup, err)
	}
	return changes, nil
}

// readBackupVersion returns 0 if the first line is not that of a backup.
func readBackupVersion(in *bufio.Reader) (version int) {
	magic, _ := in.ReadSlice('\n')
	_, _ = fmt.Sscanf(string(magic), backupMagic, &version)
	return version
}

// readBackupField replaces the contents of field with the next length-prefixed field.
func readBackupField(in *bufio.Reader, field *bytes.Buffer) error {
	const largest = 4 << 30
	field.Reset()
	size, err := binary.ReadUvarint(in)
	if err != nil {
		return err
	}
	_, err = io.CopyN(field, in, int64(min(size, largest)))
	return err
}
