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

// spoolWitness is a file that says how much of each segment has been synced. Without it, a segment that was cut short
// or deleted would pass for one that a crash tore before anything in it was acknowledged.
//
// It is not synced itself, and a failure to write it is passed over: it may lag or be lost, but it is never ahead.
type spoolWitness struct {
	file   *os.File
	synced map[int64]int64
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

func decodeSynced(data []byte) map[int64]int64 {
	synced := map[int64]int64{}
	whole := record.NewReader(data)
	if sizes := whole.Bytes(); whole.Uvarint() == uint64(checksum(sizes)) {
		for r := record.NewReader(sizes); r.Len() > 0 && r.Err() == nil; {
			segment := r.Varint()
			synced[segment] = r.Varint()
		}
	}
	return synced
}

// restore returns the segments that are on disk together with what they have lost.
func (w *spoolWitness) restore(found []SpoolPosition) (segments []SpoolPosition) {
	sizes := maps.Clone(w.synced)
	for _, segment := range found {
		sizes[segment.File] = max(sizes[segment.File], segment.Offset)
	}
	for _, number := range slices.Sorted(maps.Keys(sizes)) {
		segments = append(segments, SpoolPosition{number, sizes[number]})
	}
	return segments
}

// note records that the segments from the one called first have been synced, up to end.
func (w *spoolWitness) note(segments []SpoolPosition, first string, end SpoolPosition) {
	for _, segment := range segments {
		if segment.File == end.File {
			w.synced[end.File] = end.Offset
		} else if segment.File < end.File && spoolFileName(segment.File) >= first {
			w.synced[segment.File] = segment.Offset
		}
	}
	w.write()
}

func (w *spoolWitness) forget(segment int64) {
	if _, found := w.synced[segment]; found {
		delete(w.synced, segment)
		w.write()
	}
}

func (w *spoolWitness) write() {
	var sizes []byte
	for segment, size := range w.synced {
		sizes = binary.AppendVarint(binary.AppendVarint(sizes, segment), size)
	}
	_, _ = w.file.WriteAt(binary.AppendUvarint(record.AppendBytes(nil, sizes), uint64(checksum(sizes))), 0)
}

func (w *spoolWitness) close() error {
	if err := w.file.Close(); !errors.Is(err, os.ErrClosed) {
		return err
	}
	return nil
}
