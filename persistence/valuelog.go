package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"

	"github.com/weir/weir/record"
)

// valueLog is the index of the large segments in Badger's value log. In the tree, a segment is
//
//	large/NAME -> its size, and the ids of its chunks
//	chunk/ID   -> a value, of which the tree holds only a pointer into the log
//
// Badger writes the log, but the store reads and frees it by those pointers, because Badger does both badly:
//
//   - It reads through a map of the file, so every page that was read counts against the process's memory, and a
//     failed read kills the process or gives an empty value.
//   - Its collector knows of garbage only from compactions, which a few large values never cause. It then reads a file
//     whole even if nothing in the file is live.
//
// Invariants:
//   - A file's live bytes are those of the chunks that a segment lists, or that a durable record may still list.
//   - Only a file with no live bytes is retired, and never the active file.
//
// The store's mu guards segments, and its writing guards everything else.
type valueLog struct {
	dir      string
	segments map[string]*largeSegment
	files    map[uint32]*logFile
	active   *logFile // the file that Badger appends to
	nextID   uint64
	unsynced []uint32 // the files that were written since the last flush

	// dying has the chunks that stay live until the next flush has written the records that no longer list them.
	dying      []chunk
	dyingBytes int64
	// released has the ids of chunks that are no longer live, and whose keys the next flush deletes.
	released []uint64
	// firstUnrecorded is the lowest id that no durable record can list.
	firstUnrecorded uint64

	// retired has the files that are out of use and that Badger still has open, and retiredBytes the space they take.
	retired      []string
	retiredBytes int64
	readers      atomic.Int32 // how many files keep a handle for reading
}

// largeSegment is a segment in the value log. Its chunks have the same size, except that the last may be shorter.
type largeSegment struct {
	size   int64
	chunks []chunk
}

// chunk is one value in the log.
type chunk struct {
	id           uint64
	file         *logFile
	offset, size int64
}

const (
	// logFileBytes is the size at which Badger starts a new file. Each open reads the last file whole, and each file
	// takes a handle.
	logFileBytes = 16 << 20
	// appendBytes is the most that one transaction appends, unless a single chunk is larger.
	appendBytes = 4 << 20
	// chunkBytes keeps the buffer that Badger copies each value through within a core's cache.
	chunkBytes = 256 << 10
	// mostChunks keeps the record of any segment small enough for the tree.
	mostChunks = 512

	logExtension = ".vlog"
	// A header starts each file, and a checksum follows each value.
	logHeaderBytes = 20
	checksumBytes  = 4
)

func chunkKey(id uint64) []byte { return binary.BigEndian.AppendUint64([]byte(chunkPrefix), id) }

func divideUp(a, b int64) int64 { return (a + b - 1) / b }

// splitIntoChunks cuts evenly, so that the last chunk is not small enough for Badger to keep in the tree.
func splitIntoChunks(data []byte) [][]byte {
	size := int64(len(data))
	count := min(divideUp(size, chunkBytes), mostChunks)
	return slices.Collect(slices.Chunk(data, int(divideUp(size, count))))
}

func (s *largeSegment) record() []byte {
	data := binary.AppendUvarint(nil, uint64(s.size))
	for _, chunk := range s.chunks {
		data = binary.AppendUvarint(data, chunk.id)
	}
	return data
}

// loadValueLog builds the index from the keys of a database that has just opened. It reads no chunk.
func loadValueLog(db *badger.DB) (*valueLog, error) {
	l := &valueLog{dir: db.Opts().Dir, segments: map[string]*largeSegment{}, files: map[uint32]*logFile{}}
	if err := l.findFiles(); err != nil {
		return nil, err
	}
	if l.active != nil && !db.Opts().ReadOnly {
		l.active.size = logHeaderBytes // Badger has just made the file, and given it a size in advance.
	}
	unlisted := map[uint64]pointer{}
	err := scan(db, chunkPrefix, func(key []byte, item *badger.Item) (err error) {
		id := binary.BigEndian.Uint64(key)
		l.nextID = id + 1
		unlisted[id], err = pointerOf(item)
		return err
	})
	if err != nil {
		return nil, err
	}
	l.firstUnrecorded = l.nextID
	err = scan(db, recordPrefix, func(name []byte, item *badger.Item) error {
		return item.Value(func(data []byte) error { return l.loadSegment(string(name), data, unlisted) })
	})
	for id := range unlisted {
		l.released = append(l.released, id)
	}
	return l, err
}

// findFiles takes the file with the highest number as the active file.
func (l *valueLog) findFiles() error {
	entries, err := os.ReadDir(l.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		stem, isLog := strings.CutSuffix(entry.Name(), logExtension)
		number, err := strconv.ParseUint(stem, 10, 32)
		if !isLog || err != nil {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file := &logFile{number: uint32(number), size: info.Size()}
		l.files[file.number] = file
		if l.active == nil || file.number > l.active.number {
			l.active = file
		}
	}
	return nil
}

// loadSegment adds the segment of a record, and takes its chunks out of unlisted. Badger silently cuts its last file
// short at the first damage and ignores a missing file, so every chunk must be checked to lie within a file.
func (l *valueLog) loadSegment(name string, data []byte, unlisted map[uint64]pointer) error {
	r := record.NewReader(data)
	segment := &largeSegment{size: int64(r.Uvarint())}
	for r.Len() > 0 {
		segment.chunks = append(segment.chunks, chunk{id: r.Uvarint()})
	}
	left := segment.size
	for i, listed := range segment.chunks {
		at := unlisted[listed.id]
		file := l.files[at.file]
		if file == nil || at.end > file.size {
			return damaged(l.dir, fmt.Sprintf("the value log has lost piece %s", name))
		}
		size := min(left, divideUp(segment.size, int64(len(segment.chunks))))
		left -= size
		segment.chunks[i] = file.hold(listed.id, at, size)
		delete(unlisted, listed.id)
	}
	l.segments[name] = segment
	return nil
}

// pointer says where an entry of the log ends.
type pointer struct {
	file uint32
	end  int64
}

// pointerOf returns the pointer that the tree holds for a value in the log. Its layout is part of Badger's stored
// format, but Badger has no method that gives it.
func pointerOf(item *badger.Item) (pointer, error) {
	field := reflect.ValueOf(item).Elem().FieldByName("vptr")
	if field.Kind() != reflect.Slice || field.Len() != 12 {
		return pointer{}, errors.New("this version of Badger does not show where a value is in its log")
	}
	encoded := field.Bytes()
	length := binary.NativeEndian.Uint32(encoded[4:])
	offset := binary.NativeEndian.Uint32(encoded[8:])
	return pointer{file: binary.NativeEndian.Uint32(encoded), end: int64(offset) + int64(length)}, nil
}

func (l *valueLog) path(number uint32) string {
	return filepath.Join(l.dir, fmt.Sprintf("%06d%s", number, logExtension))
}

// reserve claims the disk's blocks for an append, so that the disk cannot fill up under Badger's map of the file.
func (l *valueLog) reserve(values [][]byte) error {
	const overhead = 128 // more than an entry's header, key and checksum
	return prepareRange(l.path(l.active.number), l.active.size, int64(len(values)*(len(values[0])+overhead)))
}

// append writes values as new chunks, in one transaction and without a sync.
func (l *valueLog) append(db *badger.DB, values [][]byte) (chunks []chunk, err error) {
	first := l.nextID
	l.nextID += uint64(len(values))
	err = db.Update(func(txn *badger.Txn) error {
		for i, value := range values {
			if err := txn.Set(chunkKey(first+uint64(i)), value); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	err = db.View(func(txn *badger.Txn) error {
		for i, value := range values {
			chunk, err := l.locate(txn, first+uint64(i), int64(len(value)))
			if err != nil {
				return err
			}
			chunks = append(chunks, chunk)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if !slices.Contains(l.unsynced, l.active.number) {
		l.unsynced = append(l.unsynced, l.active.number)
	}
	if l.active.size > logFileBytes {
		l.active = &logFile{number: l.active.number + 1, size: logHeaderBytes}
		l.files[l.active.number] = l.active
		_, err = os.Stat(l.path(l.active.number)) // Badger must have moved on before the last file may be retired.
	}
	return chunks, err
}

// locate returns a chunk that was just appended. Now and then it takes the pages that Badger has written out of the
// process's memory.
func (l *valueLog) locate(txn *badger.Txn, id uint64, size int64) (chunk, error) {
	item, err := txn.Get(chunkKey(id))
	if err != nil {
		return chunk{}, err
	}
	at, err := pointerOf(item)
	if err != nil {
		return chunk{}, err
	}
	if at.file != l.active.number {
		return chunk{}, fmt.Errorf("file %d of the value log was written in place of file %d", at.file, l.active.number)
	}
	chunk := l.active.hold(id, at, size)
	l.active.size = max(l.active.size, at.end)
	if at.end-l.active.evicted < appendBytes && at.end <= logFileBytes {
		return chunk, nil
	}
	l.active.evicted = max(l.active.evicted, at.end)
	return chunk, item.Value(func(value []byte) error {
		evictUpTo(value, chunk.offset)
		return nil
	})
}

// readAt fills buffer from a segment, or returns [io.EOF] if the segment is too short.
func (l *valueLog) readAt(segment *largeSegment, offset int64, buffer []byte) error {
	if offset+int64(len(buffer)) > segment.size {
		return io.EOF
	}
	for each := segment.chunks[0].size; len(buffer) > 0; {
		chunk := segment.chunks[offset/each]
		length := min(int64(len(buffer)), chunk.size-offset%each)
		if err := l.readChunk(chunk, offset%each, buffer[:length]); err != nil {
			return err
		}
		buffer = buffer[length:]
		offset += length
	}
	return nil
}

// remove takes a segment out of the index, and reports whether it was there.
func (l *valueLog) remove(name string) bool {
	segment := l.segments[name]
	if segment == nil {
		return false
	}
	delete(l.segments, name)
	for _, chunk := range segment.chunks {
		l.doom(chunk)
	}
	return true
}

// doom releases a chunk that its segment no longer lists, as soon as no durable record can list it either.
func (l *valueLog) doom(c chunk) {
	if c.id >= l.firstUnrecorded {
		l.release([]chunk{c})
		return
	}
	l.dying = append(l.dying, c)
	l.dyingBytes += c.size
}

// release frees chunks that nothing lists.
func (l *valueLog) release(chunks []chunk) {
	for _, chunk := range chunks {
		chunk.file.live -= chunk.size
		l.released = append(l.released, chunk.id)
	}
}

// deadIDs returns the chunks whose keys the next flush deletes.
func (l *valueLog) deadIDs() []uint64 {
	ids := slices.Clone(l.released)
	for _, chunk := range l.dying {
		ids = append(ids, chunk.id)
	}
	return ids
}

// flushed notes that the durable records are now those of the index.
func (l *valueLog) flushed() {
	l.release(l.dying)
	l.dying = nil
	l.dyingBytes = 0
	l.released = nil
	l.unsynced = nil
	l.firstUnrecorded = l.nextID
}
