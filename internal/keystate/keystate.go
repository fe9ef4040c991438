// Package keystate holds what every operator needs around a [keyed.Table]: small helpers, and a time to live for keys.
package keystate

import (
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
)

// PrefetchRun is how many messages to give [keyed.Table.Prefetch] at once. That many entries stay in the processor's
// first cache between being fetched and being used.
const PrefetchRun = 128

// CloneKey returns a key that outlives the message or the table that key came from.
func CloneKey(key keyed.Key) keyed.Key {
	return keyed.Key{Text: strings.Clone(key.Text), Hash: key.Hash}
}

// PutOrDelete stores a value, or deletes the entry if the value is empty.
func PutOrDelete(table keyed.Table, key keyed.Key, value []byte) {
	if len(value) == 0 {
		table.Delete(key)
	} else {
		table.Put(key, value)
	}
}
