package state

import (
	"cmp"
	"maps"
	"slices"
	"unsafe"
)

// Spill is memory that a scratch file backs, which does not count against the budget. Tables have no way to return an
// error, so they panic with one from here, and the job restarts from its last commit.
type Spill interface {
	// Hold returns a copy of data, aligned to 8 bytes, which can be read and written.
	Hold(data []byte) ([]byte, error)
	Free(held []byte)
}

// Paging reports whether some of the state is in the spill.
func (s *State) Paging() bool { return s.spilled > 0 }

func bytesOf(slots []uint64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(slots))), 8*len(slots))
}

// charge counts a page's memory anew, and spills other pages if that breaks the budget. A spilled page is used where it
// is, until it outgrows its arena or its slots.
func (s *State) charge(p *page) {
	if p.heldArena != nil && unsafe.SliceData(p.heldArena) != unsafe.SliceData(p.arena) {
		s.release(&p.heldArena)
	}
	if p.heldSlots != nil && unsafe.SliceData(p.heldSlots) != unsafe.SliceData(bytesOf(p.slots)) {
		s.release(&p.heldSlots)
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

// setCharge keeps the sum of the charges, and the set of the pages that have one.
func (s *State) setCharge(p *page, bytes int64) {
	if bytes == 0 {
		delete(s.inMemory, p)
	} else if p.charged == 0 {
		s.inMemory[p] = struct{}{}
	}
	s.resident += bytes - p.charged
	p.charged = bytes
}

func (s *State) release(held *[]byte) {
	if *held != nil {
		s.released, *held = append(s.released, *held), nil
		s.spilled--
	}
}

// Recycle lets the spill use again what pages have left. Nothing that a table has returned may be in use.
func (s *State) Recycle() {
	for _, held := range s.released {
		s.config.Spill.Free(held)
	}
	s.released = nil
}

// spillColdest frees an eighth of the budget, so that its search is rare.
func (s *State) spillColdest() {
	pages := slices.DeleteFunc(slices.Collect(maps.Keys(s.inMemory)), func(p *page) bool { return p.pins > 0 })
	slices.SortFunc(pages, func(a, b *page) int { return cmp.Compare(a.used, b.used) })
	for _, p := range pages {
		if s.resident <= s.config.Budget-s.config.Budget/8 {
			return
		}
		if p.heldArena == nil {
			p.heldArena = s.hold(p.arena[:cap(p.arena)])
			p.arena = p.heldArena[:len(p.arena)]
		}
		if p.heldSlots == nil {
			p.heldSlots = s.hold(bytesOf(p.slots))
			p.slots = unsafe.Slice((*uint64)(unsafe.Pointer(unsafe.SliceData(p.heldSlots))), len(p.slots))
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
