package join

import (
	"bytes"
	"encoding/binary"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

// row is a row of one side.
type row struct {
	present bool
	// A plain record has no id. It is known by its serial number in its cell, together with its time.
	id           []byte
	serial, time int64
	status       status
	// spelling is the row's key, if that differs from its cell's.
	spelling []byte
	// data is the row's shape and values.
	data []byte
	// isOld is true for the form that a row had before this batch. successor is its stored new form, if it has one.
	isOld     bool
	successor []byte
}

// hasSpelling is added to a stored row's status if a spelling follows its time.
const hasSpelling = 0x80

func (r *row) append(dst []byte) []byte {
	dst = record.AppendBytes(dst, r.id)
	statusAt := len(dst)
	dst = append(dst, byte(r.status))
	dst = binary.AppendVarint(dst, r.serial)
	dst = binary.AppendVarint(dst, r.time)
	if len(r.spelling) > 0 {
		dst[statusAt] |= hasSpelling
		dst = record.AppendBytes(dst, r.spelling)
	}
	return append(dst, r.data...)
}

func readRow(stored []byte) row {
	in := record.NewReader(stored)
	r := row{present: true, id: in.Bytes(), status: status(in.Byte()), serial: in.Varint(), time: in.Varint()}
	if r.status&hasSpelling != 0 {
		r.status &^= hasSpelling
		r.spelling = in.Bytes()
	}
	r.data = in.Rest()
	return r
}

// current returns a row as it stands now. It reports false if the row has been removed, or has come back with its key
// spelled otherwise, which gives its pairs other IDs.
func (r row) current() (now row, stays bool) {
	if !r.isOld {
		return r, true
	}
	if r.successor == nil {
		return row{}, false
	}
	now = readRow(r.successor)
	return now, bytes.Equal(now.spelling, r.spelling)
}

// cell is one key's rows in a pane or, in an interval join, in a bucket. Its header is stored under the key in the
// pane's table: the counters of both sides, and then the flags unless they are 0.
type cell struct {
	pane  windows.Span
	sides [2]sideList
	flags int64
}

// sideList is the rows of one side of a cell.
//
// A join emits the difference that a batch makes, so the list tells its rows apart by [age]. A new row always takes a
// new slot, so the slots before firstAdded hold the kept rows, and the others the added ones. A kept row that is
// retracted or replaced moves to the list of old rows. When the batch ends, the old rows go and all the others count as
// kept.
//
//	slots     | kept | (empty) | kept | added | added |
//	                                  ^ firstAdded
//	old rows  [ the row that was in the empty slot ]
type sideList struct {
	rows.List
	firstAdded int64
	kept, old  int64 // numbers of rows
	serials    int64 // plain records so far
	// An interval join keeps the extreme times of the rows. They are too wide if staleTimes is 1, because a row that
	// had one of them has been retracted.
	earliest, latest, staleTimes int64
}

// counters lists what the cell's header stores, in order.
func (s *sideList) counters() [9]*int64 {
	return [...]*int64{
		&s.Slots, &s.Live, &s.firstAdded, &s.kept, &s.old, &s.serials, &s.earliest, &s.latest, &s.staleTimes,
	}
}

// oldKey is the key of the entry that has the old rows, each as a sized value.
func (s *sideList) oldKey() keyed.Key { return s.ExtraKey(0) }

func (s *sideList) changed() bool { return s.old > 0 || s.Live > s.kept }

// keepAll makes all present rows count as kept.
func (s *sideList) keepAll() {
	s.firstAdded = s.Slots
	s.kept = s.Live
}

// coverTimes widens the extreme times.
func (s *sideList) coverTimes(earliest, latest int64) {
	s.earliest = min(s.earliest, earliest)
	s.latest = max(s.latest, latest)
}

// An age says how a row has changed in this batch. Ages are bits, so that they can be combined.
type age uint8

const (
	kept  age = 1 << iota // unchanged
	added                 // new, or the new form of a replaced row
	// replaced is the old form of a row that has a new one, and removed that of a row which has none.
	replaced
	removed

	live     = kept | added       // the rows as they are now
	old      = replaced | removed // the rows that the batch has retracted
	previous = kept | old         // the rows as they were before the batch
)

// selection is the rows of some ages on one side of some cells.
type selection struct {
	cells []cell
	side  int
	ages  age
}

// atMost returns the number of rows, or more than that if only one of the two old ages is selected.
func (sel selection) atMost() (n int64) {
	for i := range sel.cells {
		s := &sel.cells[i].sides[sel.side]
		if sel.ages&kept != 0 {
			n += s.kept
		}
		if sel.ages&added != 0 {
			n += s.Live - s.kept
		}
		if sel.ages&old != 0 {
			n += s.old
		}
	}
	return n
}

// each calls visit for each row. visit must not write to the rows' tables.
func (sel selection) each(visit func(row)) {
	sel.while(func(r row) bool {
		visit(r)
		return true
	})
}

// while is like each, but stops when visit returns false.
func (sel selection) while(visit func(row) bool) {
	for i := range sel.cells {
		s := &sel.cells[i].sides[sel.side]
		from, to := s.firstAdded, s.firstAdded
		if sel.ages&kept != 0 {
			from = 0
		}
		if sel.ages&added != 0 {
			to = s.Slots
		}
		for _, stored := range s.Between(from, to) {
			if !visit(readRow(stored)) {
				return
			}
		}
		if sel.ages&old == 0 || s.old == 0 {
			continue
		}
		oldRows, _ := s.Table.Get(s.oldKey())
		for in := record.NewReader(oldRows); in.Len() > 0; {
			r := readRow(in.Bytes())
			r.isOld = true
			its := removed
			if slot, isBack := s.Find(r.id); isBack {
				its = replaced
				r.successor, _ = s.Get(slot)
			}
			if sel.ages&its != 0 && !visit(r) {
				return
			}
		}
	}
}
