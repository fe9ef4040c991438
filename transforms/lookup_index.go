package transforms

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/record"
)

// noMatch is the row of a table that holds nulls, and so is what a key that is not there finds.
const noMatch = 0

// lookupIndex finds the row of a table whose key is [record.Equal] to a record's.
type lookupIndex struct {
	rows map[string]int32
	// kinds has those of each row's key, from row 1 on. The text "1" is not equal to "1.0", and the number 1 is.
	kinds []record.Kind
	// respelled has the keys that differ from their [record.MatchKey], such as 1.0, by that.
	respelled map[string][]string
}

func newLookupIndex() lookupIndex {
	return lookupIndex{rows: map[string]int32{}, respelled: map[string][]string{}}
}

// add returns the row of the key in hand, and whether that was there before.
func (x *lookupIndex) add(keys *keyMaker) (row int32, known bool) {
	key, width := string(keys.bytes), len(keys.values)
	if row, known = x.rows[key]; !known {
		row = int32(len(x.rows) + 1)
		x.rows[key] = row
		x.kinds = append(x.kinds, slices.Repeat([]record.Kind{record.KindText}, width)...)
		if shared, _ := record.MatchKey(key, width, &keys.shared); shared != key {
			shared = strings.Clone(shared)
			x.respelled[shared] = append(x.respelled[shared], key)
		}
	}
	for i, v := range keys.values {
		if v.Kind() != record.KindText {
			x.kinds[int(row-1)*width+i] = v.Kind()
		}
	}
	return row, known
}

var errAmbiguousKey = errors.New("the table spells that key in several ways, with different values; spell it in one, or look it up as text")

// find returns the row of the key in hand. It prefers the one that is spelled as the record's is.
func (t *lookupTable) find(keys *keyMaker, zone *time.Location) (int32, error) {
	key := record.View(keys.bytes)
	exact := t.rows[key]
	if exact != noMatch && len(t.respelled) == 0 {
		return exact, nil
	}
	shared, _ := record.MatchKey(key, len(keys.values), &keys.shared)
	others := t.respelled[shared]
	if len(others) == 0 && (exact != noMatch || shared == key) {
		return exact, nil
	}
	if written := t.rows[keys.asWritten()]; written != noMatch {
		return written, nil
	}
	if exact != noMatch {
		return exact, nil
	}
	found := t.equalRow(shared, keys, zone)
	for _, other := range others {
		switch row := t.equalRow(other, keys, zone); {
		case found == noMatch:
			found = row
		case row != noMatch && !t.sameValues(found, row, zone):
			return noMatch, errAmbiguousKey
		}
	}
	return found, nil
}

// equalRow returns the row of one of the table's keys, if that is equal to the key in hand.
func (x *lookupIndex) equalRow(key string, keys *keyMaker, zone *time.Location) int32 {
	row, width := x.rows[key], len(keys.values)
	if row == noMatch {
		return noMatch
	}
	keys.other = record.KeyValues(keys.other[:0], key, x.kinds[int(row-1)*width:][:width])
	if !slices.EqualFunc(keys.values, keys.other, func(a, b record.Value) bool { return record.Equal(a, b, zone) }) {
		return noMatch
	}
	return row
}

func (t *lookupTable) sameValues(a, b int32, zone *time.Location) bool {
	return !slices.ContainsFunc(t.columns, func(column []record.Value) bool { return !record.SameKey(column[a], column[b], zone) })
}

// keyMaker spells the keys of a block's rows.
type keyMaker struct {
	paths            []string
	zone             *time.Location
	columns, scratch [][]record.Value
	// values and bytes are the key in hand.
	values []record.Value
	bytes  []byte

	other           []record.Value
	shared, written []byte
}

func newKeyMaker(paths []string, zone *time.Location) *keyMaker {
	n := len(paths)
	return &keyMaker{
		paths: paths, zone: zone,
		columns: make([][]record.Value, n), scratch: make([][]record.Value, n), values: make([]record.Value, n),
	}
}

func (k *keyMaker) start(b *record.Block) {
	for i, path := range k.paths {
		k.columns[i] = b.Column(path, &k.scratch[i])
	}
}

// take makes a row's key the one in hand. It reports false for a key with a null in it, which matches nothing.
func (k *keyMaker) take(row int) bool {
	for i, column := range k.columns {
		k.values[i] = column[row]
		if column[row].IsNull() {
			return false
		}
	}
	k.bytes = record.AppendKey(k.bytes[:0], k.zone, k.values...)
	return true
}

// asWritten returns the key in hand with the digits that its numbers came with, so that 1.10 is not 1.1.
func (k *keyMaker) asWritten() string {
	k.other, k.written = k.other[:0], k.written[:0]
	for _, v := range k.values {
		if v.Kind() == record.KindNumber {
			start := len(k.written)
			k.written = v.AppendText(k.written, k.zone)
			v = record.Text(record.View(k.written[start:]))
		}
		k.other = append(k.other, v)
	}
	start := len(k.written)
	k.written = record.AppendKey(k.written, k.zone, k.other...)
	return record.View(k.written[start:])
}
