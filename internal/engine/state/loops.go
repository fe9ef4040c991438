package state

import (
	"iter"

	"github.com/weir/weir/internal/engine/keyed"
)

// pages yields every page once, spilled or not, in order of hash.
func (t *table) pages() iter.Seq[*page] {
	return func(yield func(*page) bool) {
		for hash := uint64(0); hash < 1<<32; {
			p := t.directory[hash>>(32-t.depth)]
			hash += 1 << (32 - p.depth)
			if !yield(p) {
				return
			}
		}
	}
}

// visit pins a page while loop runs, so that the page's entries do not move, and returns what loop returned.
func (t *table) visit(p *page, loop func() bool) bool {
	p.used = t.state.clock
	p.pins++
	more := loop()
	p.pins--
	t.tidy(p)
	return more
}

// entries yields the page and ref of every entry, or of every marked entry.
func (t *table) entries(markedOnly bool) iter.Seq2[*page, entryRef] {
	return func(yield func(*page, entryRef) bool) {
		if markedOnly && !t.hasMarks {
			return
		}
		for p := range t.pages() {
			if p.count == 0 || markedOnly && !p.marked.used() {
				continue
			}
			more := t.visit(p, func() bool {
				refs := p.refs()
				if markedOnly {
					refs = p.marked.below(len(p.arena))
				}
				for ref := range refs {
					if !yield(p, ref) {
						return false
					}
				}
				return true
			})
			if !more {
				return
			}
		}
	}
}

func (t *table) values(markedOnly bool) iter.Seq2[keyed.Key, []byte] {
	if t.state.narrowed != nil {
		return t.within(*t.state.narrowed, markedOnly)
	}
	return func(yield func(keyed.Key, []byte) bool) {
		for p, ref := range t.entries(markedOnly) {
			if e := p.at(ref); !yield(e.key(), e.value()) {
				return
			}
		}
	}
}

func (t *table) All() iter.Seq2[keyed.Key, []byte] { return t.values(false) }

func (t *table) Marked() iter.Seq2[keyed.Key, []byte] { return t.values(true) }

// within yields the entries whose hashes are in a range, or only the marked entries in that range.
func (t *table) within(hashes Hashes, markedOnly bool) iter.Seq2[keyed.Key, []byte] {
	return func(yield func(keyed.Key, []byte) bool) {
		for hash := hashes.From; hash < hashes.To; {
			p := t.directory[hash>>(32-t.depth)]
			hash = (hash | (1<<(32-p.depth) - 1)) + 1 // the first hash of the next page
			refs := p.refs()
			if hashes.To == hashes.From+1 {
				refs = p.probed(uint32(hashes.From))
			}
			more := t.visit(p, func() bool {
				for ref := range refs {
					e := p.at(ref)
					inside := hashes.From <= uint64(e.hash()) && uint64(e.hash()) < hashes.To
					if inside && (!markedOnly || p.marked.has(ref)) && !yield(e.key(), e.value()) {
						return false
					}
				}
				return true
			})
			if !more {
				return
			}
		}
	}
}

// probed yields the entries that a probe for a hash would pass, which include every entry with that hash.
func (p *page) probed(hash uint32) iter.Seq[entryRef] {
	return func(yield func(entryRef) bool) {
		mask := len(p.slots) - 1
		for i := int(hash) & mask; p.slots[i] != 0; i = (i + 1) & mask {
			if !yield(entryRef(p.slots[i])) {
				return
			}
		}
	}
}
