package state

import (
	"cmp"
	"maps"
	"slices"
	"unsafe"
)

// memory counts what a state holds against its budget.
type memory struct {
	// budget and held are the pages'. limit is the budget, unless the last eviction could not get below that.
	budget, limit, held int64
	pages               map[*page]struct{}
	// clock ticks when a page's memory changes, and orders the pages by last use.
	clock      uint64
	hasEvicted bool

	indexes, blocks cache
}

func newMemory(budget int64) memory {
	share := budget / 16
	pages := budget - 2*share
	return memory{
		budget:  pages,
		limit:   pages,
		pages:   map[*page]struct{}{},
		indexes: cache{budget: share},
		blocks:  cache{budget: share},
	}
}

// charge sets the memory counted for a page.
func (m *memory) charge(p *page, bytes int64) {
	if bytes == 0 {
		delete(m.pages, p)
	} else if p.charged == 0 {
		m.pages[p] = struct{}{}
	}
	m.held += bytes - p.charged
	p.charged = bytes
	m.clock++
}

func (m *memory) isOverBudget() bool { return m.held > m.limit }

// hasRoomFor leaves a margin, so that what is loaded does not push something else out.
func (m *memory) hasRoomFor(bytes int64) bool { return m.held+bytes <= m.budget-m.budget/4 }

// coldestFirst returns the pages that hold memory, by their last use.
func (m *memory) coldestFirst() []*page {
	return slices.SortedFunc(maps.Keys(m.pages), func(a, b *page) int { return cmp.Compare(a.used, b.used) })
}

// cache keeps what has been read of runs, first in, first out.
type cache struct {
	budget, held int64
	items        []cached
}

type cached interface {
	size() int64
	unload()
}

// add keeps the new item even if it is larger than the budget.
func (c *cache) add(item cached) {
	c.held += item.size()
	for len(c.items) > 0 && c.held > c.budget {
		c.held -= c.items[0].size()
		c.items[0].unload()
		c.items[0] = nil
		c.items = c.items[1:]
	}
	c.items = append(c.items, item)
}

// A cached item keeps its piece or its index from being collected, which the sizes allow for.

func (p *piece) size() int64 {
	return int64(unsafe.Sizeof(*p)) + int64(len(p.blocks))*int64(unsafe.Sizeof(block{}))
}

func (p *piece) unload() { p.blocks = nil }

func (b *block) size() int64 { return int64(unsafe.Sizeof(*b)) + int64(b.length) }

func (b *block) unload() { b.data = nil }
