package persistence

import (
	"errors"
	"os"
	"sync/atomic"
)

// logFile is one file of the value log.
type logFile struct {
	number     uint32
	size, live int64
	evicted    int64 // how much of the file's map has been taken out of the process's memory
	reader     atomic.Pointer[os.File]
}

const (
	// mostReaders bounds the handles that are kept for reading. Any other file is opened for each read.
	mostReaders = 128
	// leastFileWeight is what even a tiny file counts for. Each open starts a file, so short runs leave many.
	leastFileWeight = logFileBytes / 4
	// The files before the active one may hold garbageSlack, and one part of garbage in liveToGarbage live parts.
	garbageSlack  = 16 << 20
	liveToGarbage = 3
	// retiredSlack is how many retired files Badger may hold however small the log is.
	retiredSlack = 16
)

// hold counts the chunk that ends at a pointer as live.
func (f *logFile) hold(id uint64, at pointer, size int64) chunk {
	f.live += size
	return chunk{id: id, file: f, offset: at.end - checksumBytes - size, size: size}
}

func (f *logFile) weight() int64 { return max(f.size, leastFileWeight) }

func (l *valueLog) readChunk(c chunk, offset int64, buffer []byte) error {
	reader := c.file.reader.Load()
	if reader == nil {
		var err error
		reader, err = os.Open(l.path(c.file.number))
		if err != nil {
			return err
		}
		if l.readers.Load() < mostReaders && c.file.reader.CompareAndSwap(nil, reader) {
			l.readers.Add(1)
		} else {
			defer reader.Close()
		}
	}
	_, err := reader.ReadAt(buffer, c.offset+offset)
	return err
}

func (l *valueLog) closeReader(file *logFile) {
	if reader := file.reader.Swap(nil); reader != nil {
		_ = reader.Close() // Nothing was written through it.
		l.readers.Add(-1)
	}
}

// deadFile returns a file that can be retired, or nil.
func (l *valueLog) deadFile() *logFile {
	for _, file := range l.files {
		if file.live == 0 && file != l.active {
			return file
		}
	}
	return nil
}

// sparseFile returns the file that is cheapest to empty, or nil while the garbage is within its bound. Segments are
// mostly deleted oldest first, so most files empty by themselves.
func (l *valueLog) sparseFile() *logFile {
	var sparsest *logFile
	live := l.active.live
	var garbage int64
	for _, file := range l.files {
		if file == l.active {
			continue
		}
		live += file.live
		garbage += file.weight() - file.live
		if sparsest == nil || file.live*sparsest.weight() < sparsest.live*file.weight() {
			sparsest = file
		}
	}
	if garbage <= garbageSlack+live/liveToGarbage {
		return nil
	}
	return sparsest
}

// retire frees the space of a file with no live chunks. Badger keeps the file open and mapped, but never looks at it,
// since only the store asks for values in the log. Windows refuses to delete such a file until Badger has closed it.
func (l *valueLog) retire(file *logFile) {
	l.closeReader(file)
	delete(l.files, file.number)
	l.retired = append(l.retired, l.path(file.number))
	if deleteOpenFile(l.path(file.number)) != nil {
		l.retiredBytes += file.size
	}
}

// tooManyRetired reports whether Badger should be made to let go of the retired files. The time which that takes grows
// with the number of files in use.
func (l *valueLog) tooManyRetired() bool {
	return len(l.retired) >= retiredSlack+len(l.files)/4 || l.retiredBytes >= logFileBytes
}

// deleteOpenFile frees a file's blocks even though another handle has the file open. The name goes first, because
// Badger fails to open a folder with an empty log.
func deleteOpenFile(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	err = os.Remove(path)
	if err == nil {
		err = file.Truncate(0)
	}
	return errors.Join(err, file.Close())
}

// close is called once Badger has closed.
func (l *valueLog) close() {
	for _, file := range l.files {
		l.closeReader(file)
	}
	for _, path := range l.retired {
		_ = os.Remove(path) // Most are gone already, and the next open finds any that stays.
	}
}
