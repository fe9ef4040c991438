package keyed

import (
	"slices"
	"time"

	"github.com/weir/weir/record"
)

// KeyReader makes the keys of a block's rows from their `by` fields.
type KeyReader struct {
	by   []string
	zone *time.Location
	// Columns has the last block's `by` fields.
	Columns [][]record.Value
	scratch [][]record.Value
	values  []record.Value
	arena   []byte
	keys    []string
	// AllText says that the last block's keys hold nothing but text and nulls.
	AllText bool
}

// NewKeyReader returns a reader of the keys that these fields make.
func NewKeyReader(by []string, zone *time.Location) *KeyReader {
	n := len(by)
	return &KeyReader{
		by: by, zone: zone,
		Columns: make([][]record.Value, n), scratch: make([][]record.Value, n), values: make([]record.Value, n),
	}
}

// Read returns each row's key. The keys may share the block's memory, and are valid until the next call.
func (k *KeyReader) Read(b *record.Block) []string {
	for i, name := range k.by {
		k.Columns[i] = b.Column(name, &k.scratch[i])
	}
	k.keys = slices.Grow(k.keys[:0], b.Len)[:b.Len]
	k.arena = k.arena[:0]
	k.AllText = true
	if len(k.by) != 1 {
		for row := range k.keys {
			k.keys[row] = k.build(row)
		}
		return k.keys
	}
	keys := k.keys
	for row, v := range k.Columns[0][:len(keys)] {
		text, isText := v.AsText()
		if !isText {
			text = k.build(row)
		}
		keys[row] = text
	}
	return keys
}

func (k *KeyReader) build(row int) string {
	for i, column := range k.Columns {
		k.values[i] = column[row]
		k.AllText = k.AllText && KeyKind(column[row]) == record.KindText
	}
	start := len(k.arena)
	k.arena = record.AppendKey(k.arena, k.zone, k.values...)
	return record.View(k.arena[start:])
}

// KeyKind returns the kind that a value has as part of a key.
func KeyKind(v record.Value) record.Kind {
	if v.IsNull() {
		return record.KindText
	}
	return v.Kind()
}

// MergeKind decides how a key is written: in the kind that all its records agree on, and otherwise as text. The result
// does not depend on which record came first. For a, KindNull means that there has been no record yet.
func MergeKind(a, b record.Kind) record.Kind {
	if a == record.KindNull || a == b {
		return b
	}
	return record.KindText
}
