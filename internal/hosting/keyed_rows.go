package hosting

import (
	"bytes"
	"iter"
	"math/bits"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// keyedRows keeps the current rows of a keyed actor, and emits their changes once in a batch.
//
// The table rows has an entry for each row, under the key and the row's name. The entry holds the kinds of the key's
// values and then the row's fields. A changed entry is marked, and an empty entry is a removal that has yet to be
// emitted. The table names lists each key's named rows, so that deleting the key can remove them. A list may still
// name rows that are gone.
type keyedRows struct {
	*keyedPlan
	rows, names keyed.Table
	out         keyed.Emitter

	// puts and ids are the block that is being gathered. arena holds the bytes that they refer to.
	puts  rowBuffer
	ids   []string
	arena []byte

	// The remaining fields are scratch space.
	entry, named []byte
	kinds        []record.Kind
	values       []record.Value
	leading      []record.Field
}

func openKeyedRows(k *keyedPlan, state keyed.State, out keyed.Emitter) keyedRows {
	return keyedRows{
		keyedPlan: k,
		rows:      state.Table(keyed.TableID{Name: "rows"}),
		names:     state.Table(keyed.TableID{Name: "names"}),
		out:       out,
	}
}

func (w *keyedRows) rowKey(key keyed.Key, name string) keyed.Key {
	w.named = append(record.AppendBytes(w.named[:0], key.Text), name...)
	return keyed.KeyIn(key.Group(), record.View(w.named))
}

func (w *keyedRows) put(key keyed.Key, kinds []record.Kind, name string, fields []byte) {
	if w.Events {
		w.write(key.Text, kinds, fields)
		return
	}
	row := w.rowKey(key, name)
	stored, _ := w.rows.Get(row)
	w.entry = append(appendKinds(w.entry[:0], kinds), fields...)
	if bytes.Equal(stored, w.entry) {
		return
	}
	w.rows.Put(row, w.entry)
	w.rows.Mark(row)
	if len(stored) == 0 && name != "" {
		w.list(key, name)
	}
}

// list adds a name to a key's list. Each time the list doubles in size, the rows that are gone are pruned.
func (w *keyedRows) list(key keyed.Key, name string) {
	listed, _ := w.names.Get(key)
	w.entry = record.AppendBytes(w.entry[:0], name)
	if bits.Len(uint(len(listed)+len(w.entry))) > bits.Len(uint(len(listed))) {
		standing := bytes.Clone(w.entry)
		seen := map[string]bool{name: true}
		for r := record.NewReader(bytes.Clone(listed)); r.Len() > 0; {
			name := r.Text()
			if stored, _ := w.rows.Get(w.rowKey(key, name)); len(stored) > 0 && !seen[name] {
				standing = record.AppendBytes(standing, name)
				seen[name] = true
			}
		}
		if len(listed) == 0 || len(standing) <= len(listed)*3/4 {
			w.names.Put(key, standing)
			return
		}
	}
	w.names.Append(key, w.entry)
}

func (w *keyedRows) remove(key keyed.Key, name string) {
	row := w.rowKey(key, name)
	if _, found := w.rows.Get(row); found {
		w.rows.Put(row, nil)
		w.rows.Mark(row)
	}
}

func (w *keyedRows) removeAll(key keyed.Key) {
	w.remove(key, "")
	listed, _ := w.names.Get(key)
	for r := record.NewReader(bytes.Clone(listed)); r.Len() > 0; {
		w.remove(key, r.Text())
	}
	w.names.Delete(key)
}

func (w *keyedRows) emitChanges() {
	hasRemovals := w.emit(w.rows.Marked())
	if hasRemovals {
		w.emitRemovals()
	}
	w.rows.Unmark()
}

// emitRemovals deletes the empty entries. A batch job never removes a row, and so emits nothing here.
func (w *keyedRows) emitRemovals() {
	for row, stored := range w.rows.Marked() {
		if len(stored) > 0 {
			continue
		}
		if !w.once {
			w.identify(row)
		}
		w.rows.Delete(row)
		if len(w.ids) == record.BlockRows {
			w.flush()
		}
	}
	w.flush()
}

func (w *keyedRows) emitAll() { w.emit(w.rows.All()) }

// emit emits the entries that hold a row, and reports whether any entry was a removal.
func (w *keyedRows) emit(entries iter.Seq2[keyed.Key, []byte]) (removed bool) {
	for row, stored := range entries {
		if len(stored) == 0 {
			removed = true
			continue
		}
		w.kinds = w.kinds[:0]
		for _, kind := range stored[:len(w.by)] {
			w.kinds = append(w.kinds, record.Kind(kind))
		}
		// The block refers to the entry until it is full, and a table's bytes are valid only until its next write.
		start := len(w.arena)
		w.arena = append(append(w.arena, row.Text...), stored[len(w.by):]...)
		r := record.NewReader(w.arena[start:])
		key := r.Text()
		w.write(key, w.kinds, w.arena[start+len(row.Text):])
		w.identify(row)
	}
	w.flush()
	return removed
}

func (w *keyedRows) keyFields(key string, kinds []record.Kind) []record.Field {
	w.values = record.KeyValues(w.values[:0], key, kinds)
	w.leading = w.leading[:0]
	for i, name := range w.by {
		w.leading = append(w.leading, record.Field{Name: name, Value: w.values[i]})
	}
	return w.leading
}

func (w *keyedRows) write(key string, kinds []record.Kind, fields []byte) {
	r := record.NewReader(fields)
	w.puts.read(w.keyFields(key, kinds), &r)
	if !w.puts.fits() {
		w.flush()
		w.arena = nil // The row that was just read still refers to the old arena.
	}
	w.puts.add()
}

// identify adds a row's ID to the block.
func (w *keyedRows) identify(row keyed.Key) {
	start := len(w.arena)
	w.arena = append(append(w.arena, row.Group()), row.Text...)
	w.ids = append(w.ids, record.View(w.arena[start:]))
}

// flush emits the gathered rows. IDs that were gathered without rows are emitted as removals.
func (w *keyedRows) flush() {
	switch {
	case w.puts.Len > 0:
		w.puts.IDs = w.ids
		w.out.Emit(&w.puts.Block)
		w.puts.Reset(w.puts.Fields)
	case len(w.ids) > 0:
		w.out.Emit(&record.Block{Len: len(w.ids), IDs: w.ids, Removed: true})
	}
	w.ids = w.ids[:0]
	w.arena = w.arena[:0]
}
