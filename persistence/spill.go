package persistence

import (
	"errors"
	"fmt"
	"math/bits"
	"os"

	"github.com/weir/weir/internal/state"
)

// Spill is a scratch file for the pages of one [state.State]. It is made at the first write.
type Spill struct {
	dir  string
	file *os.File
	end  int64
	free map[int64][]int64 // offsets, by the room there
}

// NewSpill returns a spill in dir.
func NewSpill(dir string) *Spill { return &Spill{dir: dir, free: map[int64][]int64{}} }

// room rounds a page's size up to a power of two, so that freed places fit later pages. The rest of a place is a hole.
func room(size int64) int64 { return 1 << bits.Len64(uint64(size-1)) }

// Write implements [state.Spill].
func (s *Spill) Write(page []byte) (state.Extent, error) {
	var err error
	if s.file == nil {
		if err = os.MkdirAll(s.dir, 0o700); err == nil {
			s.file, err = os.CreateTemp(s.dir, "pages-")
		}
	}
	extent := state.Extent{Offset: s.end, Len: int64(len(page))}
	if free := s.free[room(extent.Len)]; len(free) > 0 {
		extent.Offset, s.free[room(extent.Len)] = free[len(free)-1], free[:len(free)-1]
	} else {
		s.end += room(extent.Len)
	}
	if err == nil {
		_, err = s.file.WriteAt(page, extent.Offset)
	}
	if err != nil {
		return extent, fmt.Errorf("cannot move state out of memory: %w", err)
	}
	return extent, nil
}

// Read implements [state.Spill].
func (s *Spill) Read(extent state.Extent) ([]byte, error) {
	page := make([]byte, extent.Len, extent.Len+extent.Len/8)
	_, err := s.file.ReadAt(page, extent.Offset)
	return page, err
}

// Free implements [state.Spill].
func (s *Spill) Free(extent state.Extent) {
	s.free[room(extent.Len)] = append(s.free[room(extent.Len)], extent.Offset)
}

// Close deletes the file.
func (s *Spill) Close() error {
	if s.file == nil {
		return nil
	}
	return errors.Join(s.file.Close(), os.Remove(s.file.Name()))
}
