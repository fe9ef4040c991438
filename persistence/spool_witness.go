package persistence

import (
	"encoding/binary"
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/weir/weir/record"
)

// spoolWitness is a file that records how much of each spool file has been synced. Without the witness, a file that was
// cut short or deleted would pass for a file that a crash tore before its frames were acknowledged.
//
// The witness is not synced itself, and a failure to write it is ignored. So it may lag or be lost, but is never ahead.
type spoolWitness struct {
	file   *os.File
	synced map[int64]int64 // bytes, by file number
}

const spoolWitnessName = "witness"

func openSpoolWitness(dir string) (*spoolWitness, error) {
	file, err := os.OpenFile(filepath.Join(dir, spoolWitnessName), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &spoolWitness{file, decodeSynced(data)}, nil
}

// decodeSynced returns an empty map for a witness that is empty or damaged.
func decodeSynced(data []byte) map[int64]int64 {
	synced := map[int64]int64{}
	whole := record.NewReader(data)
	sizes := whole.Bytes()
	sum := whole.Uvarint()
	if sum != uint64(checksum(sizes)) {
		return synced
	}
	for r := record.NewReader(sizes); r.Len() > 0 && r.Err() == nil; {
		number := r.Varint()
		synced[number] = r.Varint()
	}
	return synced
}

// expectedFiles returns the files that the spool should have: the files found on disk and the files witnessed, each at
// the larger of its two sizes. Reading the bytes that a file has lost then reports damage.
func (w *spoolWitness) expectedFiles(found spoolFiles) (files spoolFiles) {
	sizes := maps.Clone(w.synced)
	for _, file := range found {
		sizes[file.number] = max(sizes[file.number], file.size)
	}
	for _, number := range slices.Sorted(maps.Keys(sizes)) {
		files = append(files, spoolFile{number: number, size: sizes[number]})
	}
	return files
}

// note records that everything from the file called first up to end has been synced.
func (w *spoolWitness) note(files spoolFiles, first string, end SpoolPosition) {
	for _, file := range files {
		if file.number == end.File {
			w.synced[file.number] = end.Offset
		} else if file.number < end.File && spoolFileName(file.number) >= first {
			w.synced[file.number] = file.size
		}
	}
	w.write()
}

// forget must come before a file is deleted, or the missing file would count as damage.
func (w *spoolWitness) forget(number int64) {
	if _, found := w.synced[number]; found {
		delete(w.synced, number)
		w.write()
	}
}

func (w *spoolWitness) write() {
	var sizes []byte
	for number, size := range w.synced {
		sizes = binary.AppendVarint(binary.AppendVarint(sizes, number), size)
	}
	_, _ = w.file.WriteAt(binary.AppendUvarint(record.AppendBytes(nil, sizes), uint64(checksum(sizes))), 0)
}

func (w *spoolWitness) close() error {
	if err := w.file.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
