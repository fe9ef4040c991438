package state

import (
	"cmp"
	"iter"
	"slices"

	"github.com/weir/weir/record"
)

// cursor goes through changes in the order of a run.
type cursor interface {
	// next returns nil at the end. The change is overwritten by the next call, but its bytes stay valid.
	next() *change
}

// merge yields each key's change from the first cursor that has one.
func merge(cursors []cursor) iter.Seq[*change] {
	return func(yield func(*change) bool) {
		heads := make([]*change, len(cursors))
		for i, c := range cursors {
			heads[i] = c.next()
		}
		for {
			least := -1
			for i, head := range heads {
				if head != nil && (least < 0 || precedes(head, heads[least])) {
					least = i
				}
			}
			if least < 0 || !yield(heads[least]) {
				return
			}
			// The cursors before least are past the key.
			for i := len(heads) - 1; i >= least; i-- {
				if heads[i] != nil && !precedes(heads[least], heads[i]) {
					heads[i] = cursors[i].next()
				}
			}
		}
	}
}

func precedes(a, b *change) bool {
	return a.key.Hash < b.key.Hash || a.key.Hash == b.key.Hash && a.key.Text < b.key.Text
}

// runCursors returns cursors over the changes to some hashes in some runs, newest first.
func (t *table) runCursors(runs []*run, hashes Hashes) []cursor {
	var cursors []cursor
	for _, r := range slices.Backward(runs) {
		cursors = append(cursors, &runCursor{
			state:      t.state,
			hashes:     hashes,
			groups:     r.groups(),
			marksCount: r.marks == t.markEra(),
			pieces:     r.pieces[r.pieceAt(uint32(hashes.From)):],
		})
	}
	return cursors
}

type runCursor struct {
	state      *State
	hashes     Hashes
	groups     Groups
	marksCount bool

	// pieces, blocks and changes are what is left of the run, of piece, and of the last block.
	pieces  []*piece
	piece   *piece
	blocks  []block
	changes record.Reader
	current change
}

func (c *runCursor) next() *change {
	for c.changes.Len() > 0 || c.nextBlock() {
		c.current.read(&c.changes, c.marksCount)
		c.current.rehash()
		hash := uint64(c.current.key.Hash)
		if hash >= c.hashes.To {
			break
		}
		if hash >= c.hashes.From && c.groups.Has(c.current.key.Group()) {
			return &c.current
		}
	}
	return nil
}

func (c *runCursor) nextBlock() bool {
	if len(c.blocks) == 0 {
		if len(c.pieces) == 0 {
			return false
		}
		c.piece = c.pieces[0]
		c.pieces = c.pieces[1:]
		c.blocks = c.state.blocksOf(c.piece)
		c.blocks = c.blocks[blockAt(c.blocks, uint32(c.hashes.From)):]
	}
	changes, _ := splitBlock(c.state.readBlock(c.piece, &c.blocks[0]))
	c.blocks = c.blocks[1:]
	c.changes = record.NewReader(changes)
	return true
}

// memoryCursor goes through the entries that some pages had when it was made. It holds their arenas and not the pages,
// so those may be split or evicted meanwhile.
type memoryCursor struct {
	pages []sortedPage
	// bytes is about what the entries take in a run.
	bytes   int64
	current change
}

type sortedPage struct {
	arena []byte
	// order has hash<<32 | ref<<1 for each entry, plus 1 if it is marked.
	order []uint64
}

func (p *sortedPage) at(item uint64) entry { return p.arena[int(uint32(item)>>1-1)*8:] }

func (t *table) memoryCursor(hashes Hashes, markedOnly bool) *memoryCursor {
	c := &memoryCursor{}
	for p := range t.pages(hashes) {
		sorted := sortedPage{arena: p.arena}
		for ref := range p.within(hashes, markedOnly) {
			e := p.at(ref)
			item := uint64(e.hash())<<32 | uint64(ref)<<1
			if p.marked.has(ref) {
				item++
			}
			sorted.order = append(sorted.order, item)
			c.bytes += int64(e.keyLen() + e.valueLen() + entryOverhead)
		}
		if len(sorted.order) > 0 {
			sorted.sort()
			c.pages = append(c.pages, sorted)
		}
	}
	return c
}

func (p *sortedPage) sort() {
	slices.Sort(p.order)
	for start := 0; start < len(p.order); {
		end := start + 1
		for end < len(p.order) && p.order[end]>>32 == p.order[start]>>32 {
			end++
		}
		if end-start > 1 {
			slices.SortFunc(p.order[start:end], func(a, b uint64) int { return cmp.Compare(p.at(a).text(), p.at(b).text()) })
		}
		start = end
	}
}

func (c *memoryCursor) next() *change {
	if len(c.pages) == 0 {
		return nil
	}
	p := &c.pages[0]
	c.current.set(p.at(p.order[0]), p.order[0]&1 != 0)
	p.order = p.order[1:]
	if len(p.order) == 0 {
		c.pages = c.pages[1:]
	}
	return &c.current
}
