package state

import (
	"encoding/binary"
	"sort"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// run is changes in order of hash and then of key, with at most one for each key. One key can be found in it by reading
// a single block.
//
// It is stored as pieces. A piece is blocks followed by their index, and a block is changes followed by its restarts:
//
//	index    for each block: its first hash, length and checksum, as uint32s
//	restarts for about every eighth change: its hash as a uint32 and its offset as a uint16; then their number as a uint16
//
// Changes with the same hash are never parted by a restart, a block or a piece.
type run struct {
	pieces []*piece
	bytes  int64
	// marks is as in [slice].
	marks uint32
}

type piece struct {
	first uint32 // the lowest hash
	bytes int64
	index slice
	// blocks is nil unless the index is in the cache.
	blocks []block
}

type block struct {
	first, length, checksum uint32
	offset                  int
	// data is nil unless the block is in the cache.
	data []byte
}

const (
	blockBytes      = 8 << 10
	indexEntryBytes = 12
	restartBytes    = 6
	restartEvery    = 8
)

// groups returns the key groups for which the run holds.
func (r *run) groups() Groups { return r.pieces[0].index.segment.groups }

// pieceAt returns the index of the piece that would have a hash.
func (r *run) pieceAt(hash uint32) int {
	return sort.Search(len(r.pieces)-1, func(i int) bool { return r.pieces[i+1].first > hash })
}

func blockAt(blocks []block, hash uint32) int {
	return sort.Search(len(blocks)-1, func(i int) bool { return blocks[i+1].first > hash })
}

// blocksOf returns a piece's index, by way of the cache.
func (s *State) blocksOf(p *piece) []block {
	if p.blocks != nil {
		return p.blocks
	}
	index := s.segments.read(&p.index)
	blocks := make([]block, len(index)/indexEntryBytes)
	offset := p.index.offset + p.index.length - int(p.bytes)
	for i := range blocks {
		entry := index[i*indexEntryBytes:]
		blocks[i] = block{
			first:    binary.LittleEndian.Uint32(entry),
			length:   binary.LittleEndian.Uint32(entry[4:]),
			checksum: binary.LittleEndian.Uint32(entry[8:]),
			offset:   offset,
		}
		offset += int(blocks[i].length)
	}
	p.blocks = blocks
	s.memory.indexes.add(p)
	return blocks
}

// readBlock returns a block's bytes. Only a search puts them in the cache, since a loop would push everything else out.
func (s *State) readBlock(p *piece, b *block) []byte {
	if b.data != nil {
		return b.data
	}
	return s.segments.read(&slice{segment: p.index.segment, offset: b.offset, length: int(b.length), checksum: b.checksum})
}

// splitBlock returns a block's changes and its restarts.
func splitBlock(data []byte) (changes, restarts []byte) {
	end := len(data) - 2
	start := end - restartBytes*int(binary.LittleEndian.Uint16(data[end:]))
	return data[:start], data[start:end]
}

// changesAround returns the few changes of a block among which any with a hash must be.
func changesAround(data []byte, hash uint32) []byte {
	changes, restarts := splitBlock(data)
	count := len(restarts) / restartBytes
	at := sort.Search(count-1, func(i int) bool { return binary.LittleEndian.Uint32(restarts[(i+1)*restartBytes:]) > hash })
	if at+1 < count {
		changes = changes[:binary.LittleEndian.Uint16(restarts[(at+1)*restartBytes+4:])]
	}
	return changes[binary.LittleEndian.Uint16(restarts[at*restartBytes+4:]):]
}

// search returns the newest change to a key that a part's runs have.
func (t *table) search(p *part, key keyed.Key) (c change) {
	s := t.state
	for i := len(p.runs) - 1; i >= 0; i-- {
		r := p.runs[i]
		if !r.groups().Has(key.Group()) {
			continue
		}
		piece := r.pieces[r.pieceAt(key.Hash)]
		blocks := s.blocksOf(piece)
		b := &blocks[blockAt(blocks, key.Hash)]
		data := b.data
		if data == nil {
			data = s.readBlock(piece, b)
			b.data = data
			s.memory.blocks.add(b)
		}
		for changes := record.NewReader(changesAround(data, key.Hash)); changes.Len() > 0; {
			c.read(&changes, r.marks == t.markEra())
			if c.key.Text == key.Text && c.key.Group() == key.Group() {
				c.key = key
				return c
			}
		}
	}
	return change{}
}

// runWriter makes a run of changes that come in order.
type runWriter struct {
	segments *segments
	run      *run
	// data is the piece so far, whose last block begins at blockStart and has no restarts yet.
	data, index, restarts []byte
	blockStart            int
	sinceRestart          int
	lastHash              uint32
	hasMarks              bool
}

func (w *runWriter) begin(s *segments) {
	w.segments = s
	w.run = &run{}
	w.hasMarks = false
}

func (w *runWriter) add(c *change) {
	if c.key.Hash != w.lastHash && len(w.data)-w.blockStart >= blockBytes {
		w.endBlock()
		if len(w.data) >= sliceBytes {
			w.endPiece()
		}
	}
	if len(w.restarts) == 0 || c.key.Hash != w.lastHash && w.sinceRestart >= restartEvery {
		w.restarts = binary.LittleEndian.AppendUint32(w.restarts, c.key.Hash)
		w.restarts = binary.LittleEndian.AppendUint16(w.restarts, uint16(len(w.data)-w.blockStart))
		w.sinceRestart = 0
	}
	w.data = c.appendTo(w.data)
	w.sinceRestart++
	w.lastHash = c.key.Hash
	w.hasMarks = w.hasMarks || c.marked
}

func (w *runWriter) endBlock() {
	if len(w.restarts) == 0 {
		return
	}
	w.data = append(w.data, w.restarts...)
	w.data = binary.LittleEndian.AppendUint16(w.data, uint16(len(w.restarts)/restartBytes))
	written := w.data[w.blockStart:]
	w.index = append(w.index, w.restarts[:4]...)
	w.index = binary.LittleEndian.AppendUint32(w.index, uint32(len(written)))
	w.index = binary.LittleEndian.AppendUint32(w.index, checksumOf(written))
	w.restarts = w.restarts[:0]
	w.blockStart = len(w.data)
}

func (w *runWriter) endPiece() {
	if len(w.index) == 0 {
		return
	}
	w.data = append(w.data, w.index...)
	w.run.add(&piece{
		first: binary.LittleEndian.Uint32(w.index),
		bytes: int64(len(w.data)),
		index: w.segments.write(w.data, w.blockStart),
	})
	w.data = reuse(w.data)
	w.index = w.index[:0]
	w.blockStart = 0
}

// end returns the run, which has no pieces if it has no changes.
func (w *runWriter) end() *run {
	w.endBlock()
	w.endPiece()
	return w.run
}

func (r *run) add(p *piece) {
	r.pieces = append(r.pieces, p)
	r.bytes += p.bytes
}
