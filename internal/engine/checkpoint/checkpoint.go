// Package checkpoint says what a job's commits hold, and reads them. A checkpoint is one commit of the job's
// [persistence.Ledger]: a small map whose entries may each name an immutable segment of bulk data.
//
// Nothing here writes to the ledger but [Restore]. The functions that change a checkpoint return the changes, so that
// the caller can put them into one commit with others.
//
// All keys and the JSON of all values are stored, so a change to them needs a new format version and a migration.
package checkpoint

import (
	"encoding/json"
	"fmt"

	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/persistence"
)

// Checkpoint reads one commit. Its entries are in memory, and its segments are read on demand.
type Checkpoint struct {
	*persistence.View
	ledger *persistence.Ledger
}

// Last returns a ledger's last commit. Later commits keep its segments until release is called.
func Last(ledger *persistence.Ledger) (c *Checkpoint, release func()) {
	view, release := ledger.View()
	return &Checkpoint{View: view, ledger: ledger}, release
}

// Segment reads a segment, into buffer if it fits.
func (c *Checkpoint) Segment(name string, buffer []byte) ([]byte, error) {
	return c.ledger.Get(name, buffer)
}

// Has reports whether there is an entry under a key.
func (c *Checkpoint) Has(key string) bool { return c.Get(key).Value != nil }

// RemoveUnder returns the changes that delete every key with a prefix.
func (c *Checkpoint) RemoveUnder(prefix string) []persistence.Change {
	var changes []persistence.Change
	for rest := range c.Under(prefix) {
		changes = append(changes, Remove(prefix+rest))
	}
	return changes
}

// SetBytes returns the change that stores a value as it is.
func SetBytes(key string, value []byte) persistence.Change {
	return persistence.Change{Key: key, Entry: persistence.Entry{Value: value}}
}

// Set returns the change that stores a value as JSON.
func Set(key string, value any) persistence.Change {
	data, err := json.Marshal(value)
	fault.Must(err) // Only the engine's own structs come here.
	return SetBytes(key, data)
}

// SetSegment is [Set] for an entry that describes a segment. The segment lives as long as the entry.
func SetSegment(key, segment string, description any) persistence.Change {
	change := Set(key, description)
	change.Segment = segment
	return change
}

// Flag returns the change that makes [Checkpoint.Has] true for a key.
func Flag(key string) persistence.Change { return Set(key, true) }

// ByteFlag is [Flag] for [SeenKey], [Migrated] and [MarksRemovals], whose stored value is one byte and not JSON.
func ByteFlag(key string) persistence.Change { return SetBytes(key, []byte{1}) }

// Remove returns the change that deletes a key.
func Remove(key string) persistence.Change { return persistence.Change{Key: key, Delete: true} }

// Decode reads what [Set] stored, and gives the zero value for a missing entry. Entries have passed their checksum, so
// bad JSON is rare enough to be a panic for [fault.Guard].
func Decode[T any](entry persistence.Entry) T {
	var value T
	if len(entry.Value) == 0 {
		return value
	}
	if err := json.Unmarshal(entry.Value, &value); err != nil {
		panic(fmt.Errorf("%w: %w", persistence.ErrDamaged, err))
	}
	return value
}
