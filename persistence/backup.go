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

// WriteBackup writes a view with its pieces.
func (l *Ledger) WriteBackup(w io.Writer, view *View) error {
	compressed, err := zstd.NewWriter(w, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	if err != nil {
		return err
	}
	frame, piece := fmt.Appendf(nil, backupMagic, formatVersion), []byte(nil)
	for key, entry := range view.Under("") {
		if piece = piece[:0]; entry.Piece != "" {
			if piece, err = l.Get(entry.Piece, piece); err != nil {
				return err
			}
		}
		frame = record.AppendBytes(record.AppendBytes(frame, appendChange(nil, Change{Key: key, Entry: entry})), piece)
		if _, err := compressed.Write(frame); err != nil {
			return err
		}
		frame = frame[:0]
	}
	_, err = compressed.Write(append(frame, 0))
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
		if next(&piece); bad != nil || reader.Err() != nil || !pieceName.MatchString(change.Piece) {
			return nil, ErrNotBackup
		}
		if change.Piece != "" {
			if err := l.Put(change.Piece, piece.Bytes()); err != nil {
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
