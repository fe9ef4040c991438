package state

import (
	"cmp"
	"maps"
	"slices"
	"unsafe"
)

// Spill is memory that is backed by a scratch file, and does not count against the budget. A table's methods cannot
// return an error, so they panic with any error from the spill, and the job restarts from its last commit.
type Spill interface {
	// Hold returns a copy of data, aligned to 8 bytes, which can be read and written.
	Hold(data []byte) ([]byte, error)
	// Free takes back a copy that Hold returned.
	Free(held []byte)
}

// Paging reports whether some of the state is in the spill.
func (s *State) Paging() bool { return s.spilled > 0 }

func bytesOf(slots []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(slots))), 8*len(slots))
}

// charge recounts a page's memory, and spills other pages if the state is then over its budget. A spilled page is read
// and written in the spill. Its arena or its slots come back to the heap only when they are reallocated.
func (s *State) charge(p *page) {
	if p.spilledArena != nil && unsafe.SliceData(p.spilledArena) != unsafe.SliceData(p.arena) {
		s.release(&p.spilledArena)
	}
	if p.spilledSlots != nil && unsafe.SliceData(p.spilledSlots) != unsafe.SliceData(bytesOf(p.slots)) {
		s.release(&p.spilledSlots)
	}
	if p.memory() == p.charged {
		return
	}
	s.setCharge(p, p.memory())
	s.clock++
	if s.resident > s.config.Budget {
		p.pins++
		s.spillColdest()
		p.pins--
	}
}

// setCharge sets the memory counted for a page, and keeps resident and inMemory in step.
func (s *State) setCharge(p *page, bytes int64) {
	if bytes == 0 {
		delete(s.inMemory, p)
	} else if p.charged == 0 {
		s.inMemory[p] = struct{}{}
	}
	s.resident += bytes - p.charged
	p.charged = bytes
}

// release sets aside a page's spilled memory, if it has any, for [State.Recycle] to free.
func (s *State) release(held *[]byte) {
	if *held != nil {
		s.released = append(s.released, *held)
		*held = nil
		s.spilled--
	}
}

// Recycle lets the spill reuse the memory that pages have given up. No key or value that a table has returned may still
// be in use.
func (s *State) Recycle() {
	for _, held := range s.released {
		s.config.Spill.Free(held)
	}
	s.released = nil
}

// spillColdest spills the least recently used pages until an eighth of the budget is free. Freeing that much at once
// makes the sort rare.
func (s *State) spillColdest() {
	pages := slices.DeleteFunc(slices.Collect(maps.Keys(s.inMemory)), func(p *page) bool { return p.pins > 0 })
	slices.SortFunc(pages, func(a, b *page) int { return cmp.Compare(a.used, b.used) })
	for _, p := range pages {
		if s.resident <= s.config.Budget-s.config.Budget/8 {
			return
		}
		if p.spilledArena == nil {
			p.spilledArena = s.hold(p.arena[:cap(p.arena)])
			p.arena = p.spilledArena[:len(p.arena)]
		}
		if p.spilledSlots == nil {
			p.spilledSlots = s.hold(bytesOf(p.slots))
			p.slots = unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(p.spilledSlots))), len(p.slots))
		}
		s.setCharge(p, 0)
	}
}

func (s *State) hold(data []byte) []byte {
	held, err := s.config.Spill.Hold(data)
	if err != nil {
		panic(err)
	}
	s.spilled++
	return held
}
