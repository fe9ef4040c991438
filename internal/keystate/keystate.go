// Package keystate holds what every operator needs around a [plugin.Table]: small helpers, and a time to live for keys.
package keystate

import (
	"strings"

	"github.com/weir/weir/plugin"
)

// PrefetchRun is how many messages to give [plugin.Table.Prefetch] at once. That many entries stay in the processor's
// first cache between being fetched and being used.
const PrefetchRun = 128

// CloneKey returns a key that outlives the message or the table that key came from.
func CloneKey(key plugin.Key) plugin.Key {
	return plugin.Key{Text: strings.Clone(key.Text), Hash: key.Hash}
}

// PutOrDelete stores a value, or deletes the entry if the value is empty.
func PutOrDelete(table plugin.Table, key plugin.Key, value []byte) {
	if len(value) == 0 {
		table.Delete(key)
	} else {
		table.Put(key, value)
	}
}
