package reducers

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// cell is one key's aggregates over some records, decoded.
//
// Its stored form is a frame: a length, then the kinds of the key's values, the number of rows and the typed counts if
// rows can be taken back, and each accumulator's state behind its length, by slot. A frame from before an aggregate was
// added just ends early. Frames that follow each other stand for their merge.
type cell struct {
	kinds    []record.Kind
	rows     int64
	retracts bool
	bySlot   []operator.Accumulator
	spacers  []*cell
	// typed counts, for each of the key's values, the rows in which it was not text; kinds then says what it was in
	// those. It is empty unless rows can be taken back.
	typed []int64
}

// newScratchCell returns a cell for a hot loop. Its parts are tiny, and would share cache lines with those of another
// core's cell, which made the loop several times slower; so it is the middle one of many that are made in a row.
func newScratchCell(a *aggregation, slots []int) *cell {
	cells := make([]*cell, 33)
	for i := range cells {
		cells[i] = newCell(a, slots)
	}
	c := cells[len(cells)/2]
	c.kinds, c.spacers = make([]record.Kind, len(a.by), len(a.by)+128), cells
	return c
}

func newCell(a *aggregation, slots []int) *cell {
	c := &cell{kinds: make([]record.Kind, len(a.by)), retracts: a.window.retracts, bySlot: make([]operator.Accumulator, len(slots))}
	if c.retracts {
		c.typed = make([]int64, len(a.by))
	}
	for i, m := range a.measures {
		c.bySlot[slots[i]] = m.New()
	}
	return c
}

func (c *cell) reset() {
	clear(c.kinds)
	clear(c.typed)
	c.rows = 0
	for _, accumulator := range c.bySlot {
		accumulator.Reset()
	}
}

// empty reports whether every row was taken back.
func (c *cell) empty() bool { return c.retracts && c.rows == 0 }

func (c *cell) merge(frames []byte) {
	for len(frames) > 0 {
		var frame []byte
		frame, frames = cutSized(frames)
		for i := range c.kinds {
			if c.retracts {
				c.kinds[i] = typedKind(c.kinds[i], record.Kind(frame[i]))
			} else {
				c.kinds[i] = operator.MergeKind(c.kinds[i], record.Kind(frame[i]))
			}
		}
		frame = frame[len(c.kinds):]
		if c.retracts {
			rows, width := binary.Varint(frame)
			c.rows, frame = c.rows+rows, frame[width:]
		}
		for i := range c.typed {
			rows, width := binary.Varint(frame)
			c.typed[i], frame = c.typed[i]+rows, frame[width:]
		}
		for slot := 0; len(frame) > 0; slot++ {
			var state []byte
			if state, frame = cutSized(frame); len(state) > 0 {
				c.bySlot[slot].Merge(state)
			}
		}
	}
}

// load makes c the merge of the frames in both.
func (c *cell) load(frames, more []byte) {
	c.reset()
	c.merge(frames)
	c.merge(more)
}

func (c *cell) appendFrame(dst []byte) []byte {
	start := len(dst)
	dst = append(dst, 0)
	for _, kind := range c.kinds {
		dst = append(dst, byte(kind))
	}
	if c.retracts {
		dst = binary.AppendVarint(dst, c.rows)
	}
	for _, rows := range c.typed {
		dst = binary.AppendVarint(dst, rows)
	}
	for _, accumulator := range c.bySlot {
		at := len(dst)
		dst = sealSized(accumulator.Append(append(dst, 0)), at)
	}
	return sealSized(dst, start)
}

// sealSized writes the length of what follows dst[at] there, making room if one byte is too little.
func sealSized(dst []byte, at int) []byte {
	size := len(dst) - at - 1
	if size < 0x80 {
		dst[at] = byte(size)
		return dst
	}
	return slices.Replace(dst, at, at+1, binary.AppendUvarint(nil, uint64(size))...)
}

func cutSized(b []byte) (first, rest []byte) {
	size, width := uint64(b[0]), 1
	if size >= 0x80 {
		size, width = binary.Uvarint(b)
	}
	return b[width : width+int(size)], b[width+int(size):]
}

// cellStore is how an operator merges frames into its tables and turns them into rows.
type cellStore struct {
	*aggregation
	slots   []int
	out     operator.Emitter
	rows    *rowWriter
	scratch *cell
	frame   []byte
	values  []record.Value
	kinds   []record.Kind

	// decoded keeps large entries that are emitted again and again, so that only their new frames need merging.
	decoded      map[decodedKey]*decodedCell
	decodedBytes int

	watched    windows.Span
	sawWatched bool // a row of the watched window was emitted
}

type decodedKey struct {
	table operator.Table
	key   string
}

type decodedCell struct {
	*cell
	merged int // bytes of the entry
}

const (
	// A larger entry, such as a set of distinct values, is appended to, and rewritten only once it has doubled.
	largeEntry       = 1 << 10
	mostDecodedBytes = 32 << 20
)

func newCellStore(a *aggregation, slots []int, out operator.Emitter) *cellStore {
	return &cellStore{
		aggregation: a, slots: slots, out: out, rows: newRowWriter(out, a.fields(), a.window),
		scratch: newScratchCell(a, slots), decoded: map[decodedKey]*decodedCell{},
	}
}

// mergeable reports whether it pays to write frames and more as one frame, rather than one after the other.
func mergeable(frames, more []byte) bool {
	if len(frames) <= largeEntry {
		return true
	}
	first, rest := cutSized(frames)
	return len(rest)+len(more) >= len(first)
}

// absorb merges a frame into a table's entry.
func (s *cellStore) absorb(table operator.Table, key operator.Key, frame []byte) {
	stored, found := table.Get(key)
	if !found {
		table.Put(key, frame)
		return
	}
	if !mergeable(stored, frame) {
		table.Append(key, frame)
		return
	}
	if len(stored) > largeEntry {
		s.forget(table, key)
	}
	s.scratch.load(stored, frame)
	s.frame = s.scratch.appendFrame(s.frame[:0])
	table.Put(key, s.frame)
}

// decode returns an entry's cell, valid until the next call.
func (s *cellStore) decode(table operator.Table, key operator.Key, stored []byte) *cell {
	if len(stored) <= largeEntry || s.window.emit == emitClosed {
		s.scratch.load(stored, nil)
		return s.scratch
	}
	kept := s.decoded[decodedKey{table, key.Text}]
	if kept == nil {
		if s.decodedBytes > mostDecodedBytes {
			s.forgetAll()
		}
		kept = &decodedCell{cell: newCell(s.aggregation, s.slots)}
		s.decoded[decodedKey{table, strings.Clone(key.Text)}] = kept
	}
	kept.merge(stored[kept.merged:])
	s.decodedBytes += len(stored) - kept.merged
	kept.merged = len(stored)
	return kept.cell
}

func (s *cellStore) forget(table operator.Table, key operator.Key) {
	if kept := s.decoded[decodedKey{table, key.Text}]; kept != nil {
		s.decodedBytes -= kept.merged
		delete(s.decoded, decodedKey{table, key.Text})
	}
}

func (s *cellStore) forgetAll() {
	clear(s.decoded)
	s.decodedBytes = 0
}

// emit writes a key's row, or its removal if the cell is empty.
func (s *cellStore) emit(key operator.Key, window windows.Span, c *cell) {
	s.sawWatched = s.sawWatched || window == s.watched
	if c.empty() {
		s.rows.remove(key, window)
		return
	}
	s.values = s.values[:0]
	for _, r := range s.results {
		s.values = append(s.values, c.bySlot[s.slots[r.measure]].Result())
	}
	if s.wholeRecord {
		s.spreadRecord()
	}
	s.kinds = append(s.kinds[:0], c.kinds...)
	for i, typed := range c.typed {
		if typed != c.rows {
			s.kinds[i] = record.KindText
		}
	}
	s.rows.put(key, s.kinds, window, s.values)
}

// spreadRecord puts the fields of the one result in its place, starting a new block where they differ from the last.
func (s *cellStore) spreadRecord() {
	whole, names := s.values[0], slices.Clone(s.by)
	s.values = s.values[:0]
	for _, field := range whole.Fields() {
		ofWindow := s.rows.windowed && (field.Name == windows.StartField || field.Name == windows.EndField)
		if !ofWindow && !slices.Contains(s.by, field.Name) {
			names, s.values = append(names, field.Name), append(s.values, field.Value)
		}
	}
	if names = s.window.fields(names); !slices.Equal(names, s.rows.puts.Fields) {
		s.flush()
		s.rows.puts.Reset(names)
	}
}

func (s *cellStore) flush() { s.rows.flush() }
