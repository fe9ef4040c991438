package top

import (
	"bytes"
	"cmp"

	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// An entry is a row as it is sent and stored: its ID and its sort values, each as a sized value, and then the row. A
// plain record has an empty ID. The entry of a retraction has only the ID.
type entry []byte

func (e entry) parts() (id, sortValues, row []byte) {
	id, rest := codec.CutSized(e)
	sortValues, row = codec.CutSized(rest)
	return id, sortValues, row
}

// compareValue puts nulls last in either direction.
func (t *plan) compareValue(x, y record.Value, descending bool) int {
	if descending || x.IsNull() || y.IsNull() {
		return record.Compare(y, x, t.zone)
	}
	return record.Compare(x, y, t.zone)
}

// compareSortValues goes by the `order` option alone.
func (t *plan) compareSortValues(a, b entry) int {
	_, aValues, _ := a.parts()
	_, bValues, _ := b.parts()
	left, right := record.NewReader(aValues), record.NewReader(bValues)
	for _, descending := range t.descending {
		if order := t.compareValue(left.Value(), right.Value(), descending); order != 0 {
			return order
		}
	}
	return 0
}

// compare is the full order. It breaks ties by the input's key, then by content, and only then by ID, since an ID that
// is no key may depend on the order of arrival. It gives 0 only for the same row, or for plain records that are alike.
func (t *plan) compare(a, b entry) int {
	if order := t.compareSortValues(a, b); order != 0 {
		return order
	}
	aID, _, aRow := a.parts()
	bID, _, bRow := b.parts()
	if order := compareKeys(aID, bID, len(t.output.By)); order != 0 {
		return order
	}
	return cmp.Or(t.compareContent(aRow, bRow), bytes.Compare(aID, bID))
}

// compareKeys compares, as text, the fields of the keys with which two IDs start.
func compareKeys(a, b []byte, fields int) int {
	for ; fields > 0; fields-- {
		var x, y []byte
		x, a = cutKeyField(a, fields == 1)
		y, b = cutKeyField(b, fields == 1)
		if order := bytes.Compare(x, y); order != 0 {
			return order
		}
	}
	return 0
}

// cutKeyField splits off the first field of a key. An ID that is not laid out as a key, such as a join's, is all one
// field.
func cutKeyField(id []byte, isLast bool) (field, rest []byte) {
	r := record.NewReader(id)
	field = r.Bytes()
	if isLast || r.Err() != nil {
		return id, nil
	}
	return field, r.Rest()
}

func (t *plan) compareContent(a, b []byte) int {
	_, aValues := codec.CutRow(a)
	_, bValues := codec.CutRow(b)
	left, right := record.NewReader(aValues), record.NewReader(bValues)
	for left.Len() > 0 && right.Len() > 0 {
		if order := record.Compare(left.Value(), right.Value(), t.zone); order != 0 {
			return order
		}
	}
	return cmp.Or(cmp.Compare(left.Len(), right.Len()), bytes.Compare(a, b))
}
