package reducers

import (
	"encoding/binary"
	"math"
	"time"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
)

// The rows that share a key with the one that stands wait behind it, in case it is removed. None of them is of a newer
// window than it.

func (o *rekeyOperator) listBehind(shelf *rekeyShelf, key operator.Key) rowList {
	list := rowList{table: shelf.behind, owner: key, scratch: &o.listKey}
	if shelf.behind.Len() == 0 {
		return list
	}
	if counts, found := shelf.behind.Get(list.noteKey()); found {
		r := record.NewReader(counts)
		list.slots, list.live = r.Varint(), r.Varint()
	}
	return list
}

func (o *rekeyOperator) saveList(list *rowList) {
	if list.pack(); list.live == 0 {
		list.table.Delete(list.noteKey())
		return
	}
	o.scratch = binary.AppendVarint(binary.AppendVarint(o.scratch[:0], list.slots), list.live)
	list.table.Put(list.noteKey(), o.scratch)
}

// putBehind passes over a plain record, since nothing would ever take that out of the list.
func (o *rekeyOperator) putBehind(shelf *rekeyShelf, key operator.Key, row rekeyRow) {
	if !o.rowsLeave || row.id == "" {
		return
	}
	list := o.listBehind(shelf, key)
	o.scratch = row.append(o.scratch[:0])
	list.add(o.scratch)
	o.saveList(&list)
}

func (o *rekeyOperator) takeFromBehind(shelf *rekeyShelf, key operator.Key, id string) {
	if list := o.listBehind(shelf, key); list.live > 0 {
		o.scratch, _, _ = list.remove(o.scratch[:0], []byte(id))
		o.saveList(&list)
	}
}

// bringForward takes out the row that is to stand in place of one whose window has that end.
func (o *rekeyOperator) bringForward(shelf *rekeyShelf, key operator.Key, end int64) (best rekeyRow, found bool) {
	list := o.listBehind(shelf, key)
	for slot := list.slots - 1; slot >= 0 && (!found || best.end < end); slot-- {
		if stored, filled := shelf.behind.Get(list.slotKey(slot)); filled {
			if row := readRekeyRow(stored); !found || row.end > best.end {
				best, found = row, true
			}
		}
	}
	if !found {
		return best, false
	}
	taken, _, _ := list.remove(nil, []byte(best.id))
	o.saveList(&list)
	return readRekeyRow(taken), true
}

func (o *rekeyOperator) dropBehind(shelf *rekeyShelf, key operator.Key, unwanted func(rekeyRow) bool) {
	list := o.listBehind(shelf, key)
	before := list.live
	for _, stored := range list.between(0, list.slots) {
		if row := readRekeyRow(stored); unwanted(row) {
			o.scratch, _, _ = list.remove(o.scratch[:0], []byte(row.id))
		}
	}
	if list.live < before {
		o.saveList(&list)
	}
}

// prune now and then drops the rows that are behind one which the step before has let go of, and so will never remove.
func (o *rekeyOperator) prune(shelf *rekeyShelf, now operator.Progress) {
	if shelf.behind.Len() == 0 || now.Now-shelf.pruned < int64(max(o.input.Keep, time.Minute)) {
		return
	}
	shelf.pruned = now.Now
	isFinal := func(row rekeyRow) bool { return row.end <= now.Horizon && now.Now-row.came > int64(o.input.Keep) }
	for key, stored := range shelf.table.All() {
		final := int64(math.MinInt64)
		list := o.listBehind(shelf, key)
		for _, other := range list.between(0, list.slots) {
			if row := readRekeyRow(other); isFinal(row) {
				final = max(final, row.end)
			}
		}
		standsForGood := isFinal(readRekeyRow(stored))
		o.dropBehind(shelf, key, func(row rekeyRow) bool { return standsForGood || row.end < final })
	}
}
