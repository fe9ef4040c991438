package persistence

import (
	"errors"
	"fmt"
	"math/bits"
	"os"

	"github.com/dgraph-io/ristretto/v2/z"
)

// Spill implements state.Spill with scratch files that are mapped into memory. The system then decides what of them to
// keep in its cache, and one key costs one of its pages, not one of a table's.
type Spill struct {
	dir      string
	segments []*spillSegment
	free     map[int][]spillPlace // by the room there
	held     map[*byte]spillPlace
}

type spillSegment struct {
	file   *os.File
	mapped []byte
	used   int
}

type spillPlace struct {
	*spillSegment
	offset int
}

const (
	firstSpillFile      = 1 << 20
	largestSpillSegment = 256 << 20
)

// NewSpill returns a spill in dir, which it makes at the first write.
func NewSpill(dir string) *Spill {
	return &Spill{dir: dir, free: map[int][]spillPlace{}, held: map[*byte]spillPlace{}}
}

// room rounds a size up to a power of two, so that freed places fit later pages. The rest of a place is a hole.
func room(size int) int { return 1 << bits.Len(uint(max(size, 64)-1)) }

// Hold returns a copy of data in a file's memory.
func (s *Spill) Hold(data []byte) ([]byte, error) {
	at, err := s.place(room(len(data)))
	if err == nil {
		// A write reports a full disk, which through the mapping would kill the process.
		_, err = at.file.WriteAt(data, int64(at.offset))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot move state out of memory: %w", err)
	}
	held := at.mapped[at.offset:][:len(data):len(data)]
	s.held[&held[0]] = at
	return held, nil
}

func (s *Spill) place(size int) (spillPlace, error) {
	if free := s.free[size]; len(free) > 0 {
		s.free[size] = free[:len(free)-1]
		return free[len(free)-1], nil
	}
	n := len(s.segments)
	if n == 0 || s.segments[n-1].used+size > len(s.segments[n-1].mapped) {
		if err := s.addSegment(max(size, min(firstSpillFile<<min(n, 16), largestSpillSegment))); err != nil {
			return spillPlace{}, err
		}
	}
	last := s.segments[len(s.segments)-1]
	last.used += size
	return spillPlace{last, last.used - size}, nil
}

func (s *Spill) addSegment(size int) error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	file, err := os.CreateTemp(s.dir, "pages-")
	if err != nil {
		return err
	}
	segment := &spillSegment{file: file}
	s.segments = append(s.segments, segment)
	if err := file.Truncate(int64(size)); err != nil {
		return err
	}
	segment.mapped, err = z.Mmap(file, true, int64(size))
	return err
}

// Free takes back what Hold returned.
func (s *Spill) Free(held []byte) {
	s.free[room(len(held))] = append(s.free[room(len(held))], s.held[&held[0]])
	delete(s.held, &held[0])
}

// Close deletes the files. Nothing that Hold returned may be used afterwards.
func (s *Spill) Close() (err error) {
	for _, segment := range s.segments {
		if segment.mapped != nil {
			err = errors.Join(err, z.Munmap(segment.mapped))
		}
		err = errors.Join(err, segment.file.Close(), os.Remove(segment.file.Name()))
	}
	s.segments = nil
	return err
}
