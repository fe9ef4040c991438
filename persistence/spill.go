package persistence

import (
	"errors"
	"fmt"
	"math/bits"
	"os"

	"github.com/dgraph-io/ristretto/v2/z"
)

// Spill implements state.Spill with scratch files that are mapped into memory. The operating system then decides what
// to keep in its cache, and reading one key loads one page of the system's, not a whole page of a table.
type Spill struct {
	dir   string
	files []*spillFile
	free  map[int][]spillExtent // by size
	held  map[*byte]spillExtent // by the address that Hold returned
}

type spillFile struct {
	file   *os.File
	mapped []byte
	used   int
}

// spillExtent is the part of a file that holds one copy. Its size is given by [extentSize].
type spillExtent struct {
	*spillFile
	offset int
}

const (
	firstSpillFile   = 1 << 20
	largestSpillFile = 256 << 20
)

// NewSpill returns a spill that keeps its files in dir. The folder is created at the first write.
func NewSpill(dir string) *Spill {
	return &Spill{dir: dir, free: map[int][]spillExtent{}, held: map[*byte]spillExtent{}}
}

// extentSize rounds a size up to a power of two, so that freed extents fit later pages. The unwritten rest of an extent
// is a hole in the file.
func extentSize(size int) int { return 1 << bits.Len(uint(max(size, 64)-1)) }

// Hold returns a copy of data in a file's memory.
func (s *Spill) Hold(data []byte) ([]byte, error) {
	at, err := s.allocate(extentSize(len(data)))
	if err == nil {
		// WriteAt reports a full disk as an error. A write through the mapping would kill the process.
		_, err = at.file.WriteAt(data, int64(at.offset))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot move state out of memory: %w", err)
	}
	held := at.mapped[at.offset:][:len(data):len(data)]
	s.held[&held[0]] = at
	return held, nil
}

func (s *Spill) allocate(size int) (spillExtent, error) {
	if free := s.free[size]; len(free) > 0 {
		s.free[size] = free[:len(free)-1]
		return free[len(free)-1], nil
	}
	n := len(s.files)
	if n == 0 || s.files[n-1].used+size > len(s.files[n-1].mapped) {
		doubled := min(firstSpillFile<<min(n, 16), largestSpillFile)
		if err := s.addFile(max(size, doubled)); err != nil {
			return spillExtent{}, err
		}
	}
	last := s.files[len(s.files)-1]
	extent := spillExtent{last, last.used}
	last.used += size
	return extent, nil
}

func (s *Spill) addFile(size int) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.dir, "pages-")
	if err != nil {
		return err
	}
	scratch := &spillFile{file: file}
	s.files = append(s.files, scratch)
	if err := file.Truncate(int64(size)); err != nil {
		return err
	}
	scratch.mapped, err = z.Mmap(file, true, int64(size))
	return err
}

// Free takes back a copy that Hold returned.
func (s *Spill) Free(held []byte) {
	size := extentSize(len(held))
	s.free[size] = append(s.free[size], s.held[&held[0]])
	delete(s.held, &held[0])
}

// Close deletes the files. Nothing that Hold returned may be used afterwards.
func (s *Spill) Close() (err error) {
	for _, scratch := range s.files {
		if scratch.mapped != nil {
			err = errors.Join(err, z.Munmap(scratch.mapped))
		}
		err = errors.Join(err, scratch.file.Close(), os.Remove(scratch.file.Name()))
	}
	s.files = nil
	return err
}
