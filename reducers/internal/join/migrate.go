package join

import (
	"bytes"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

// Format 1 has a cell for each spelling of a key, and pairs the rows whose keys have nulls. To migrate it, the engine
// first gives each entry to the operator of its [record.MatchKey]. That operator merges the cells, and emits what the
// present rules give differently. Rows keep their IDs, so nothing that still holds is emitted again.

// regroup is [keyed.ReducerPlan.Regroup]. Timers stay behind, where they find no row.
func (j *plan) regroup(table keyed.TableID, key keyed.Key) uint8 {
	var cellKey string
	switch table.Name {
	case rows.KeysTable:
		cellKey = key.Text
	case rows.ListsTable:
		cellKey = rows.OwnerOf(key)
	default:
		return key.Group()
	}
	return j.groupOfKey(j.joinKeyOf(cellKey), key.Group())
}

// joinKeyOf returns the join's key, given a cell's.
func (j *plan) joinKeyOf(cellKey string) string {
	if j.isInterval {
		return cellKey[:len(cellKey)-bucketBytes]
	}
	return cellKey
}

// migrateCells merges the cells whose keys are spelled otherwise. It returns the merged cells, which are then mixed,
// and the cells whose keys have nulls, which still pair their rows until setNullFlag has seen them.
func (s *store) migrateCells() (migrated []windows.Change) {
	var scratch []byte
	for _, pane := range s.panes.Spans() {
		var affected []keyed.Key
		for cellKey := range s.panes.Table(pane).All() {
			key := s.joinKeyOf(cellKey.Text)
			if matchKey, hasNull := record.MatchKey(key, len(s.by[left]), &scratch); hasNull || matchKey != key {
				affected = append(affected, keystate.CloneKey(cellKey))
			}
		}
		change := windows.Change{Pane: pane}
		listed := map[keyed.Key]bool{}
		for _, cellKey := range affected {
			key := s.joinKeyOf(cellKey.Text)
			if matchKey, hasNull := record.MatchKey(key, len(s.by[left]), &scratch); !hasNull {
				target := keyed.KeyIn(cellKey.Group(), strings.Clone(matchKey)+cellKey.Text[len(key):])
				s.mergeCell(pane, cellKey, target, []byte(key))
				cellKey = target
			}
			if !listed[cellKey] {
				listed[cellKey] = true
				change.Keys = append(change.Keys, cellKey)
			}
		}
		migrated = append(migrated, change)
	}
	return migrated
}

// mergeCell moves the rows of one cell into another. Each row keeps its age.
func (s *store) mergeCell(pane windows.Span, fromKey, intoKey keyed.Key, spelling []byte) {
	var from, into cell
	s.load(&from, pane, fromKey)
	if !s.load(&into, pane, intoKey) {
		s.attach(&into, intoKey)
	}
	into.flags |= flagMixed
	for side := range into.sides {
		source, target := &from.sides[side], &into.sides[side]
		if target.Live == 0 {
			target.earliest = source.earliest
			target.latest = source.latest
		} else if source.Live > 0 {
			target.coverTimes(source.earliest, source.latest)
		}
		target.staleTimes |= source.staleTimes
		target.serials = max(target.serials, source.serials)
		mergeRows(source, target, spelling)
	}
	s.panes.Table(pane).Delete(fromKey)
	s.save(&into)
	if into.sides[left].changed() || into.sides[right].changed() {
		s.panes.Mark(pane, intoKey)
	}
}

// mergeRows moves all rows of source to target, and gives them a spelling.
func mergeRows(source, target *sideList, spelling []byte) {
	respell := func(stored []byte) []byte {
		r := readRow(stored)
		r.spelling = spelling
		return r.append(nil)
	}
	move := func(from, to int64) {
		for slot := from; slot < to; slot++ {
			if stored := source.RemoveAt(slot); len(stored) > 0 {
				target.Add(respell(stored))
			}
		}
	}
	// Kept rows must come before added ones, so the target's added rows make way for the source's kept ones.
	var setAside [][]byte
	for slot := target.firstAdded; slot < target.Slots; slot++ {
		if stored := target.RemoveAt(slot); len(stored) > 0 {
			setAside = append(setAside, stored)
		}
	}
	move(0, source.firstAdded)
	target.keepAll()
	move(source.firstAdded, source.Slots)
	for _, stored := range setAside {
		target.Add(stored)
	}
	oldRows, _ := source.Table.Get(source.oldKey())
	for r := record.NewReader(bytes.Clone(oldRows)); r.Len() > 0; {
		target.Table.Append(target.oldKey(), record.AppendBytes(nil, respell(r.Bytes())))
	}
	source.Table.Delete(source.oldKey())
	target.old += source.old
}

// setNullFlag makes nothing match in a cell that migrateCells returned, unless that is a merged cell.
func (s *store) setNullFlag(pane windows.Span, key keyed.Key) {
	var c cell
	s.load(&c, pane, key)
	if c.flags&flagMixed == 0 {
		c.flags |= flagNull
		s.save(&c)
	}
}

// Migrate implements [keyed.Migrator].
func (o *windowJoin) Migrate() {
	migrated := o.migrateCells()
	o.eachEmittedWindow(migrated, func(key keyed.Key, window windows.Span, panes []windows.Span) {
		cells := o.gather(key, panes)
		if flagsOf(cells)&flagMixed == 0 {
			o.unpairNulls(key, window, cells)
		} else {
			o.pairSpellings(key, window, cells)
		}
	})
	eachChange(migrated, o.setNullFlag)
	o.rows.Flush()
}

// unpairNulls retracts the pairs of a key that has a null, and emits their outer rows as unmatched.
func (o *windowJoin) unpairNulls(key keyed.Key, window windows.Span, cells []cell) {
	o.cross(selection{cells, left, previous}, selection{cells, right, previous}, func(p pair) {
		o.retract(key, window, p)
	})
	for side, outer := range o.outer {
		if outer && !o.allUnmatched(cells, side, previous) {
			selection{cells, side, kept}.each(func(r row) { o.put(key, window, unmatched(side, r)) })
		}
	}
}

// pairSpellings emits the pairs of different spellings, and retracts the unmatched rows that now have a partner.
func (o *windowJoin) pairSpellings(key keyed.Key, window windows.Span, cells []cell) {
	o.cross(selection{cells, left, kept}, selection{cells, right, kept}, func(p pair) {
		if !bytes.Equal(p[left].spelling, p[right].spelling) {
			o.put(key, window, p)
		}
	})
	for side, outer := range o.outer {
		if !outer {
			continue
		}
		hadPartner := o.partnerTest(selection{cells, 1 - side, previous})
		selection{cells, side, previous}.each(func(r row) {
			if hadPartner(r) {
				o.retract(key, window, unmatched(side, r))
			}
		})
	}
}

// Migrate implements [keyed.Migrator].
func (o *intervalJoin) Migrate() {
	migrated := o.migrateCells()
	eachChange(migrated, o.correctPairs)
	eachChange(migrated, o.setNullFlag)
	o.dueBefore = o.panes.Watermark()
	eachChange(migrated, o.correctUnmatched)
	o.rows.Flush()
}

// correctPairs retracts a cell's pairs of nulls, or emits its pairs of different spellings. In such a pair at least one
// row has a spelling, and so is in a cell that has been migrated. The pair is emitted for the first row that has one.
func (o *intervalJoin) correctPairs(_ windows.Span, cellKey keyed.Key) {
	key := o.visit(cellKey)
	own, around := o.own(), o.around[:]
	if own[0].flags&flagMixed == 0 {
		o.cross(selection{own, left, previous}, selection{around, right, previous}, func(p pair) {
			o.retract(key, windows.Span{}, p)
		})
		return
	}
	o.cross(selection{own, left, kept}, selection{around, right, kept}, func(p pair) {
		if len(p[left].spelling) > 0 && !bytes.Equal(p[left].spelling, p[right].spelling) {
			o.put(key, windows.Span{}, p)
		}
	})
	o.cross(selection{own, right, kept}, selection{around, left, kept}, func(p pair) {
		if len(p[left].spelling) == 0 && len(p[right].spelling) > 0 {
			o.put(key, windows.Span{}, p)
		}
	})
}

func (o *intervalJoin) correctUnmatched(_ windows.Span, cellKey keyed.Key) {
	key := o.visit(cellKey)
	o.reviewKept(key, o.outer)
	o.reviewNeighbours(key, o.outer)
}
