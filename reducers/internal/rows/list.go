package rows

import (
	"encoding/binary"
	"iter"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// List is some rows of one key, its owner. Each row has a numbered slot, which is an entry of its own in a table, so a
// change costs the same however many rows there are, and a loop over them touches no other key's.
//
// A row must start with its ID as a sized value. If the ID is not empty, an index entry leads from it to the slot.
// A removed row leaves its slot empty until Compact. All entries are in the owner's key group, so they move with it.
type List struct {
	Table keyed.Table
	Owner keyed.Key
	// Side tells apart the lists of one owner.
	Side byte
	// Slots is the number of slots in use, empty or not, and Live the number of rows. The caller stores both.
	Slots, Live int64
	// KeyBuffer is where keys are built, and may be shared between lists. A key is valid until the next one is built.
	KeyBuffer *[]byte
}

// The first byte of the keys in a table of lists. The side, a number, any ID and the owner's key follow.
const (
	slotEntry = iota
	indexEntry
	extraEntry
)

func (l *List) key(kind byte, number int64, id []byte) keyed.Key {
	text := append((*l.KeyBuffer)[:0], kind, l.Side)
	text = binary.AppendVarint(text, number)
	text = append(text, id...)
	text = append(text, l.Owner.Text...)
	*l.KeyBuffer = text
	return keyed.KeyIn(l.Owner.Group(), record.View(text))
}

// SlotKey returns the key of a slot.
func (l *List) SlotKey(slot int64) keyed.Key { return l.key(slotEntry, slot, nil) }

// ExtraKey returns the key of a numbered entry that the list does not use, for the caller's own data about the list.
func (l *List) ExtraKey(number int64) keyed.Key { return l.key(extraEntry, number, nil) }

func (l *List) indexKey(id []byte) keyed.Key { return l.key(indexEntry, int64(len(id)), id) }

// ReadSlotKey undoes [List.SlotKey]. Of the owner's hash, only the key group is right.
func ReadSlotKey(key keyed.Key) (owner keyed.Key, side int, slot int64) {
	slot, width := binary.Varint([]byte(key.Text[2:min(len(key.Text), 2+binary.MaxVarintLen64)]))
	return keyed.Key{Text: key.Text[2+width:], Hash: key.Hash}, int(key.Text[1]), slot
}

// OwnerOf returns the text of the owner's key, given any key in a table of lists.
func OwnerOf(key keyed.Key) string {
	rest, _, number := ReadSlotKey(key)
	if key.Text[0] == indexEntry {
		return rest.Text[number:] // the number is the length of the ID
	}
	return rest.Text
}

// Add puts a row in a new slot.
func (l *List) Add(row []byte) {
	l.put(l.Slots, row)
	l.Slots++
	l.Live++
}

func (l *List) put(slot int64, row []byte) {
	l.Table.Put(l.SlotKey(slot), row)
	if id, _ := codec.CutSized(row); len(id) > 0 {
		key := l.indexKey(id)
		// The value goes after the key, in the same buffer.
		*l.KeyBuffer = binary.AppendVarint(*l.KeyBuffer, slot)
		l.Table.Put(key, (*l.KeyBuffer)[len(key.Text):])
	}
}

// Get returns the row in a slot.
func (l *List) Get(slot int64) (row []byte, found bool) { return l.Table.Get(l.SlotKey(slot)) }

// Find returns the slot of the row that has an ID.
func (l *List) Find(id []byte) (slot int64, found bool) {
	if len(id) == 0 {
		return 0, false
	}
	stored, found := l.Table.Get(l.indexKey(id))
	slot, _ = binary.Varint(stored)
	return slot, found
}

// Remove takes out the row that has an ID, and appends it to dst.
func (l *List) Remove(dst, id []byte) (row []byte, slot int64, found bool) {
	slot, found = l.Find(id)
	if !found {
		return dst, 0, false
	}
	l.Table.Delete(l.indexKey(id))
	l.Live--
	return l.vacate(dst, slot), slot, true
}

// RemoveAt takes out the row in a slot, and returns a copy of it, or nil if the slot is empty.
func (l *List) RemoveAt(slot int64) []byte {
	row := l.vacate(nil, slot)
	if len(row) == 0 {
		return nil
	}
	l.Live--
	if id, _ := codec.CutSized(row); len(id) > 0 {
		l.Table.Delete(l.indexKey(id))
	}
	return row
}

// vacate empties a slot and appends its row to dst. It leaves the index and the counts to the caller.
func (l *List) vacate(dst []byte, slot int64) []byte {
	key := l.SlotKey(slot)
	if row, found := l.Table.Get(key); found {
		dst = append(dst, row...)
		l.Table.Delete(key)
	}
	return dst
}

// Between loops over the rows in the slots [from, to).
func (l *List) Between(from, to int64) iter.Seq2[int64, []byte] {
	return func(yield func(int64, []byte) bool) {
		for slot := from; slot < to; slot++ {
			if row, found := l.Table.Get(l.SlotKey(slot)); found && !yield(slot, row) {
				return
			}
		}
	}
}

// Compact moves the rows to the first slots if most slots are empty, and reports whether it did.
func (l *List) Compact() bool {
	if l.Slots <= 2*l.Live {
		return false
	}
	var row []byte
	for slot, next := int64(0), int64(0); next < l.Live; slot++ {
		row = l.vacate(row[:0], slot)
		if len(row) > 0 {
			l.put(next, row)
			next++
		}
	}
	l.Slots = l.Live
	return true
}
