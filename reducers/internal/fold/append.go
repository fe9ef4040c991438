package fold

import (
	"strings"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// This file is for an update that only appends to the state. Decoding and rewriting a list for each record would take
// quadratic time. So the update of a long list runs on a stand-in of one item, and the items that the update adds are
// appended to the entry, behind the encoded list.

// longList is the size in bytes from which an entry is appended to.
const longList = 256

var (
	// placeholder is known by its address, so no value from a record can pass for it.
	placeholder = []record.Value{record.Null()}
	standIn     = record.List([]record.Value{record.List(placeholder)})
	// listTag is the first byte of an encoded list.
	listTag = record.AppendValue(nil, standIn)[0]
	// mostUncounted is the size in bytes up to which no entry has too many values, since each takes at least a byte.
	mostUncounted = expr.SpareValues(record.Null())
)

// readState decodes the state in an entry, from after its kinds. The value shares the entry's memory.
func readState(encoded []byte) record.Value {
	r := record.NewReader(encoded)
	state := r.Value()
	if r.Len() == 0 {
		return state
	}
	return record.List(codec.ReadValues(state.Items(), r.Rest()))
}

// appendItems applies the inputs in o.values to a long list. It returns false, and has changed nothing, if the update
// must run on the whole state.
func (o *operator) appendItems(key keyed.Key, stored, kinds []byte) (done bool, err error) {
	if !o.onlyAppends || len(stored) < longList || stored[len(kinds)] != listTag {
		return false, nil
	}
	for i, kind := range kinds {
		if keyed.MergeKind(record.Kind(stored[i]), record.Kind(kind)) != record.Kind(stored[i]) {
			return false, nil
		}
	}
	o.values[0] = standIn
	o.err = nil
	next := o.updates.Column(&o.block, o.fail)[0]
	if o.err != nil {
		return true, o.err
	}
	items := next.Items()
	if len(items) == 0 || len(items[0].Items()) != 1 || &items[0].Items()[0] != &placeholder[0] {
		return false, nil
	}
	o.entry = o.entry[:0]
	for _, item := range items[1:] {
		o.entry = record.AppendValue(o.entry, item)
	}
	size := len(stored) + len(o.entry)
	switch {
	case size > mostStateBytes:
		return true, errTooLarge
	case size > mostUncounted && size > o.safeSizes[key.Text]:
		return false, nil
	case len(o.entry) >= record.MaxDepth && isDeeperThan(next, record.MaxDepth):
		return true, errTooDeep
	}
	o.states.Append(key, o.entry)
	return true, nil
}

// countValues notes how far the entry that was just made for a state can grow before its values must be counted again.
func (o *operator) countValues(key keyed.Key, state record.Value) {
	if o.onlyAppends && len(o.entry) > mostUncounted {
		o.safeSizes[strings.Clone(key.Text)] = len(o.entry) + expr.SpareValues(state)
	} else if len(o.safeSizes) > 0 {
		delete(o.safeSizes, key.Text)
	}
}
