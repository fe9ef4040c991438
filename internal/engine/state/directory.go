package state

import "iter"

// pages yields the pages that hold some hashes, in order of hash.
func (t *table) pages(hashes Hashes) iter.Seq[*page] {
	return func(yield func(*page) bool) {
		for hash := hashes.From; hash < hashes.To; {
			p := t.directory[hash>>(32-t.depth)]
			hash = p.hashes().To
			if !yield(p) {
				return
			}
		}
	}
}

// tidy splits, compacts or grows a page that needs it, and counts its memory.
func (t *table) tidy(p *page) {
	const (
		minWaste   = 1 << 10 // bytes that make a page worth compacting
		minToSplit = 64      // entries, so that a few huge values do not split a page again and again
	)
	full := p.crowded() && len(p.slots) >= maxSlots || len(p.arena)-p.waste > maxArena && p.count >= minToSplit
	switch {
	case p.pins > 0:
		// The loop that has pinned the page tidies it afterwards.
	case full && p.depth < maxDepth:
		t.split(p)
	case p.waste > max(minWaste, len(p.arena)/2):
		p.refill(*p, Groups{})
	case p.crowded():
		p.index(p.count)
	}
	if bytes := p.memory(); bytes != p.charged {
		t.state.memory.charge(p, bytes)
	}
}

// split moves the entries whose next bit of the hash is 1 to a new page.
func (t *table) split(p *page) {
	if p.depth == t.depth {
		doubled := make([]*page, 2*len(t.directory))
		for i := range doubled {
			doubled[i] = t.directory[i/2]
		}
		t.directory = doubled
		t.depth++
	}
	old := *p
	p.depth++
	upper := &page{table: t, first: uint32(p.hashes().To), depth: p.depth, used: p.used}
	first := int(uint64(upper.first) >> (32 - t.depth))
	for i := range 1 << (t.depth - p.depth) {
		t.directory[first+i] = upper
	}
	upper.refill(old, Groups{})
	p.refill(old, Groups{})
	t.state.memory.charge(upper, upper.memory())
}

// forget takes the entries of some key groups out of the pages that hold some hashes.
func (t *table) forget(hashes Hashes, groups Groups) {
	for p := range t.pages(hashes) {
		switch held := p.hashes().Groups(); {
		case groups.Covers(held):
			p.refill(page{}, groups)
		case groups.Overlaps(held):
			p.refill(*p, groups)
		}
		t.state.memory.charge(p, p.memory())
	}
}
