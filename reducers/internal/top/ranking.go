package top

import (
	"bytes"
	"encoding/binary"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

// ranker ranks a window's rows from the best of each of its panes, and emits them.
//
// For each window and group it stores what it has emitted, as a list of rows: the ID as a sized value, and a
// fingerprint of the content and the rank. A new ranking is compared with that list, and only the difference is
// emitted. If the list has an ID twice, the later item counts.
type ranker struct {
	*plan
	panes  *rows.Panes
	writer *rows.Writer

	// before is the current group's stored list, by ID, and emitted is the list that will replace it.
	before  map[string]uint64
	emitted []byte

	shape          codec.LastShape
	sources        []int // the layout for that shape; nil until there is one
	entries        []entry
	id             []byte
	inputs, values []record.Value
}

// A real fingerprint is odd, so it is neither of these.
const (
	// stillRanked marks, in ranker.before, a row that is in the new ranking too.
	stillRanked = 0
	// inDoubt is stored for a row that only some of the later steps have been sent.
	inDoubt = 2
)

func fingerprintOf(row []byte, rank int) uint64 { return xxh3.HashSeed(row, uint64(rank)) | 1 }

// emitWindow emits the difference for every group of a window.
func (r *ranker) emitWindow(window windows.Span) {
	// A drain may have emitted groups that have lost all their rows since, and so are in no pane.
	var drained []keyed.Key
	if r.window.Emit == windows.EmitClosed && r.panes.HasEmitted(window) {
		for key := range r.panes.Emitted(window).All() {
			drained = append(drained, keystate.CloneKey(key))
		}
	}
	r.panes.EachKey(window, func(key keyed.Key, panes []windows.Span) {
		r.emitGroup(window, key, panes, r.window.Emit == windows.EmitAll)
	})
	panes := r.panes.PanesOf(window)
	for _, key := range drained {
		r.emitGroup(window, key, panes, false)
	}
}

// emitGroup emits how a group's ranking differs from the last one that was emitted and, if asked, its other rows too.
func (r *ranker) emitGroup(window windows.Span, key keyed.Key, panes []windows.Span, unchangedToo bool) {
	table := r.panes.Emitted(window)
	stored := r.loadBefore(table, key)
	r.emitted = r.emitted[:0]
	r.rank(window, key, panes, func(id, row []byte, rank int) {
		fingerprint := fingerprintOf(row, rank)
		lastingID := r.addEmitted(id, fingerprint)
		was, known := r.before[lastingID]
		if known {
			r.before[lastingID] = stillRanked
		}
		if was != fingerprint || unchangedToo {
			r.write(window, id, row, rank)
		}
	})
	for list := record.NewReader(stored); list.Len() > 0; {
		id := list.Bytes()
		list.Uint64()
		if r.before[string(id)] != stillRanked {
			r.writer.Retract(id, window)
			delete(r.before, string(id))
		}
	}
	if !bytes.Equal(stored, r.emitted) {
		keystate.PutOrDelete(table, key, r.emitted)
	}
}

// resendWindow emits a window's rows for the later steps that an edit has changed. After a commit in the middle of a
// batch, some rows have not been emitted to the other steps yet. Those are stored as in doubt, so that the end of the
// batch emits or retracts each of them.
func (r *ranker) resendWindow(window windows.Span) {
	table := r.panes.Emitted(window)
	r.panes.EachKey(window, func(key keyed.Key, panes []windows.Span) {
		stored := r.loadBefore(table, key)
		r.emitted = append(r.emitted[:0], stored...)
		r.rank(window, key, panes, func(id, row []byte, rank int) {
			if r.before[string(id)] != fingerprintOf(row, rank) {
				r.addEmitted(id, inDoubt)
			}
			r.write(window, id, row, rank)
		})
		if len(r.emitted) > len(stored) {
			table.Put(key, r.emitted)
		}
	})
}

// listWindow emits all of a window's rows, and does not store that it has.
func (r *ranker) listWindow(window windows.Span) {
	r.panes.EachKey(window, func(key keyed.Key, panes []windows.Span) {
		r.rank(window, key, panes, func(id, row []byte, rank int) { r.write(window, id, row, rank) })
	})
}

// loadBefore reads a group's stored list into r.before, and returns it as it is stored.
func (r *ranker) loadBefore(table keyed.Table, key keyed.Key) []byte {
	const mostKept = 256 // clearing a map costs its greatest size
	if r.before == nil || len(r.before) > mostKept {
		r.before = map[string]uint64{}
	}
	clear(r.before)
	stored, _ := table.Get(key)
	for list := record.NewReader(stored); list.Len() > 0; {
		id := list.Text()
		r.before[id] = list.Uint64()
	}
	return stored
}

// addEmitted adds a row to r.emitted. It returns the list's copy of the ID, which lasts long enough to be a map's key.
func (r *ranker) addEmitted(id []byte, fingerprint uint64) string {
	r.emitted = record.AppendBytes(r.emitted, id)
	copied := record.View(r.emitted[len(r.emitted)-len(id):])
	r.emitted = binary.LittleEndian.AppendUint64(r.emitted, fingerprint)
	return copied
}

// merge returns a key's best rows in some panes, in order. They are valid until the next call.
func (r *ranker) merge(key keyed.Key, panes []windows.Span) []entry {
	entries := r.entries[:0]
	merged := group{plan: r.plan} // only its boundary is used
	for _, pane := range panes {
		g := r.loadGroup(r.panes, pane, key)
		if g.sortedBytes+g.loggedBytes == 0 && g.Live == 0 {
			continue
		}
		before := len(entries)
		entries = g.best(entries)
		if before == 0 {
			continue
		}
		// Dropping the pane's rows that are past the boundary often spares the sort.
		for len(entries) > before && !merged.leads(entries[len(entries)-1]) {
			entries = entries[:len(entries)-1]
		}
		if len(entries) > before {
			entries = merged.trim(entries, r.n)
		}
	}
	r.entries = entries
	return entries
}

// rank calls visit for each of a group's first rows in a window, with the ID of its output row, which is stored.
func (r *ranker) rank(window windows.Span, key keyed.Key, panes []windows.Span, visit func(id, row []byte, rank int)) {
	entries := r.merge(key, panes)
	rank := 0
	copies := uint64(0)
	for i, e := range entries {
		if i == 0 || !r.ties || r.compareSortValues(entries[i-1], e) != 0 {
			rank = i + 1
		}
		if rank > r.n {
			return
		}
		inputID, _, row := e.parts()
		r.id = append(r.id[:0], key.Group())
		r.id = append(r.id, inputID...)
		if len(inputID) == 0 {
			// A plain record is known by its content and, among those that are alike, by its place.
			if i > 0 && bytes.Equal(entries[i-1], e) {
				copies++
			} else {
				copies = 0
			}
			hash := xxh3.Hash128(row).Bytes()
			r.id = append(r.id, hash[:]...)
			r.id = binary.AppendUvarint(r.id, copies)
		}
		if r.window.OnGrid() || len(inputID) == 0 && r.output.Windowed {
			r.id = window.Append(r.id)
		}
		visit(r.id, row, rank)
	}
}

func (r *ranker) write(window windows.Span, id, row []byte, rank int) {
	shape, encoded := codec.CutRow(row)
	isNewShape := r.shape.Update(shape)
	if isNewShape || r.sources == nil {
		var fields []string
		fields, r.sources = r.layout(codec.ReadShape(shape))
		r.writer.SetFields(fields)
	}
	r.inputs = r.writer.Decode(r.inputs[:0], encoded)
	r.inputs = append(r.inputs, record.Int(int64(rank)), record.Time(window.Start), record.Time(window.End))
	r.values = r.values[:0]
	for _, source := range r.sources {
		r.values = append(r.values, r.inputs[source])
	}
	r.writer.Put(id, window, r.values)
}
