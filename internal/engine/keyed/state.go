package keyed

import (
	"iter"

	"github.com/zeebo/xxh3"
)

// KeyGroups is the number of groups that keys fall into. Like the hash, it is part of the stored format.
const KeyGroups = 128

const groupShift = 25

// Key is a key with its hash, whose top bits are its key group.
type Key struct {
	Text string
	Hash uint32
}

// NewKey returns the key with these bytes, which it shares.
func NewKey(text string) Key { return Key{text, uint32(xxh3.HashString(text))} }

// KeyIn returns a key in the given group, whatever its bytes. It is for further entries that belong to another key,
// and must move with that key when the job is rescaled.
func KeyIn(group uint8, text string) Key {
	key := NewKey(text)
	key.Hash = key.Hash&(1<<groupShift-1) | uint32(group)<<groupShift
	return key
}

// Group returns the key's group.
func (k Key) Group() uint8 { return uint8(k.Hash >> groupShift) }

// TableID names a table: what it is for and, for a table in a series, the span of time that it covers.
type TableID struct {
	Name       string
	Start, End int64
}

// State is an operator's tables. The engine commits what changes in them, and evicts them to stay within its
// memory. When the number of operators changes, the engine redistributes the entries by key group. Each new operator
// then has every table that any of its predecessors had, even an empty table. Names that start with "@" are reserved
// for the engine.
type State interface {
	// Table returns a table, and makes the table if need be. An empty table costs about 200 bytes.
	Table(id TableID) Table
	// Find returns a table, or nil if there is none.
	Find(id TableID) Table
	// Tables lists the tables of a name by End, then Start. Its cost grows with the number of all tables.
	Tables(name string) []TableID
	// Drop deletes a table, which must not be used afterwards.
	Drop(id TableID)
	// Owns reports whether key is in one of this operator's key groups.
	Owns(key Key) bool
	// Now returns the arrival time of what is being applied.
	Now() int64
}

// Table maps keys to bytes. A table copies the keys and values that it is given. The bytes that it returns must not be
// changed, and are valid until the next write to that table. A loop over a table may change or delete the current
// entry, and use other tables freely.
type Table interface {
	Get(key Key) (value []byte, ok bool)
	Put(key Key, value []byte)
	// Append adds to the end of a value. A commit then writes only the added bytes.
	Append(key Key, tail []byte)
	Delete(key Key)
	// Len returns the number of entries.
	Len() int
	// All loops over the entries.
	All() iter.Seq2[Key, []byte]

	// Mark notes that an entry, which must exist, needs attention, such as being emitted. Marks are committed too.
	Mark(key Key)
	// IsMarked reports whether the key has an entry, and that entry is marked.
	IsMarked(key Key) bool
	// Marked loops over the marked entries, at a cost in proportion to their number.
	Marked() iter.Seq2[Key, []byte]
	// Unmark takes off every mark.
	Unmark()

	// Changed returns the arrival time of the last write, or of the table's making.
	Changed() int64
	// Prefetch starts to bring the entries for these messages into the processor's cache.
	Prefetch(messages []Message)
}
