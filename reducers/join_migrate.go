package reducers

import (
	"bytes"
	"strings"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// Format 1 has a cell for each spelling of a key, and pairs the rows whose keys have nulls. To migrate it, the engine
// first gives each entry to the operator of its [record.MatchKey]. That one merges the cells, and emits what the rules
// now give differently. Rows keep their IDs, so nothing that still holds is emitted again.

// regroup is [operator.ReducerPlan.Regroup]. Timers stay behind, where they find no row.
func (j *joinPlan) regroup(table operator.TableID, key operator.Key) uint8 {
	cell := key.Text
	switch table.Name {
	case rowKeysTable:
	case rowListsTable:
		cell = listOwner(key)
	default:
		return key.Group()
	}
	return j.groupOfKey(j.keyOfCell(cell), key.Group())
}

func (j *joinPlan) keyOfCell(cell string) string {
	if j.near {
		return cell[:len(cell)-joinBucketBytes]
	}
	return cell
}

// migrateCells merges the cells whose keys are spelled otherwise. It returns the merged ones, which are then mixed, and
// those whose keys have nulls, which still pair their rows until flagNull has seen them.
func (s *joinStore) migrateCells() (migrated []joinChanges) {
	var scratch []byte
	for _, pane := range s.panes.spans {
		table := s.panes.table(pane)
		var affected []operator.Key
		for cell := range table.All() {
			key := s.keyOfCell(cell.Text)
			if shared, hasNull := record.MatchKey(key, len(s.by[joinLeft]), &scratch); hasNull || shared != key {
				affected = append(affected, cloneKey(cell))
			}
		}
		changes, seen := joinChanges{pane: pane}, map[operator.Key]bool{}
		for _, cell := range affected {
			key := s.keyOfCell(cell.Text)
			if shared, hasNull := record.MatchKey(key, len(s.by[joinLeft]), &scratch); !hasNull {
				target := operator.KeyIn(cell.Group(), strings.Clone(shared)+cell.Text[len(key):])
				s.merge(pane, cell, target, []byte(key))
				cell = target
			}
			if !seen[cell] {
				seen[cell], changes.keys = true, append(changes.keys, cell)
			}
		}
		migrated = append(migrated, changes)
	}
	return migrated
}

// merge moves the rows of one cell into another. Each stays as fresh, kept or gone as it was.
func (s *joinStore) merge(pane windows.Span, fromKey, intoKey operator.Key, spelling []byte) {
	var from, into joinCell
	s.load(&from, pane, fromKey)
	if !s.load(&into, pane, intoKey) {
		s.attach(&into, intoKey)
	}
	into.flags |= joinMixed
	for side := range into.sides {
		source, target := &from.sides[side], &into.sides[side]
		if target.live == 0 {
			target.earliest, target.latest = source.earliest, source.latest
		} else if source.live > 0 {
			target.earliest, target.latest = min(target.earliest, source.earliest), max(target.latest, source.latest)
		}
		target.blurred |= source.blurred
		target.serials = max(target.serials, source.serials)
		s.mergeRows(source, target, spelling)
	}
	table := s.panes.table(pane)
	table.Delete(fromKey)
	s.save(&into)
	if into.sides[joinLeft].changed() || into.sides[joinRight].changed() {
		table.Mark(intoKey)
		s.panes.noteMarks(pane)
	}
}

func (s *joinStore) mergeRows(source, target *joinSide, spelling []byte) {
	respell := func(stored []byte) []byte {
		row := readJoinRow(stored)
		row.spelling = spelling
		return row.append(nil)
	}
	move := func(from, to int64) {
		for slot := from; slot < to; slot++ {
			if stored := source.takeWithIndex(slot); len(stored) > 0 {
				target.add(respell(stored))
			}
		}
	}
	var fresh [][]byte
	for slot := target.settled; slot < target.slots; slot++ {
		if stored := target.takeWithIndex(slot); len(stored) > 0 {
			fresh = append(fresh, stored)
		}
	}
	move(0, source.settled)
	target.settled, target.kept = target.slots, target.live
	move(source.settled, source.slots)
	for _, stored := range fresh {
		target.add(stored)
	}
	note, _ := source.table.Get(source.noteKey())
	for r := record.NewReader(bytes.Clone(note)); r.Len() > 0; {
		target.table.Append(target.noteKey(), record.AppendBytes(nil, respell(r.Bytes())))
	}
	source.table.Delete(source.noteKey())
	target.gone += source.gone
}

// flagNull makes nothing match in a cell that migrateCells gave, unless that is a merged one.
func (s *joinStore) flagNull(pane windows.Span, key operator.Key) {
	var c joinCell
	s.load(&c, pane, key)
	if c.flags&joinMixed == 0 {
		c.flags |= joinHasNull
		s.save(&c)
	}
}

// Migrate implements [operator.Migrator].
func (o joinOver) Migrate() {
	migrated := o.migrateCells()
	o.eachShownWindow(migrated, func(key operator.Key, window windows.Span) {
		cells := o.gather(key, o.panes.panesOf(window))
		if joinFlags(cells)&joinMixed == 0 {
			o.unpairNulls(key, window, cells)
		} else {
			o.pairSpellings(key, window, cells)
		}
	})
	for _, change := range migrated {
		for _, key := range change.keys {
			o.flagNull(change.pane, key)
		}
	}
	o.rows.flush()
}

func (o joinOver) unpairNulls(key operator.Key, window windows.Span, cells []joinCell) {
	o.cross(joinRows{cells, joinLeft, joinFormer}, joinRows{cells, joinRight, joinFormer}, func(pair joinPair) {
		o.remove(key, window, pair)
	})
	for side, outer := range o.outer {
		if outer && !o.alone(cells, side, joinFormer) {
			joinRows{cells, side, joinKept}.each(func(row joinRow) { o.put(key, window, joinAlone(side, row)) })
		}
	}
}

func (o joinOver) pairSpellings(key operator.Key, window windows.Span, cells []joinCell) {
	o.cross(joinRows{cells, joinLeft, joinKept}, joinRows{cells, joinRight, joinKept}, func(pair joinPair) {
		if !bytes.Equal(pair[joinLeft].spelling, pair[joinRight].spelling) {
			o.put(key, window, pair)
		}
	})
	for side, outer := range o.outer {
		if outer {
			hadPartner := o.partnerTest(joinRows{cells, 1 - side, joinFormer})
			joinRows{cells, side, joinFormer}.each(func(row joinRow) {
				if hadPartner(row) {
					o.remove(key, window, joinAlone(side, row))
				}
			})
		}
	}
}

// Migrate implements [operator.Migrator].
func (o *joinNear) Migrate() {
	migrated := o.migrateCells()
	each := func(visit func(pane windows.Span, cell operator.Key)) {
		for _, change := range migrated {
			for _, cell := range change.keys {
				visit(change.pane, cell)
			}
		}
	}
	each(o.correctPairs)
	each(o.flagNull)
	o.dueBefore = o.panes.watermark
	each(o.correctUnmatched)
	o.rows.flush()
}

// correctPairs removes a cell's pairs of nulls, or emits its pairs of different spellings. Of those, at least one row is
// respelled, and so in a cell that has been migrated.
func (o *joinNear) correctPairs(_ windows.Span, cell operator.Key) {
	key, own, around := o.visit(cell), o.around[1:2], o.around[:]
	if own[0].flags&joinMixed == 0 {
		o.cross(joinRows{own, joinLeft, joinFormer}, joinRows{around, joinRight, joinFormer}, func(pair joinPair) {
			o.remove(key, windows.Span{}, pair)
		})
		return
	}
	o.cross(joinRows{own, joinLeft, joinKept}, joinRows{around, joinRight, joinKept}, func(pair joinPair) {
		if left := pair[joinLeft].spelling; len(left) > 0 && !bytes.Equal(left, pair[joinRight].spelling) {
			o.put(key, windows.Span{}, pair)
		}
	})
	o.cross(joinRows{own, joinRight, joinKept}, joinRows{around, joinLeft, joinKept}, func(pair joinPair) {
		if len(pair[joinLeft].spelling) == 0 && len(pair[joinRight].spelling) > 0 {
			o.put(key, windows.Span{}, pair)
		}
	})
}

func (o *joinNear) correctUnmatched(_ windows.Span, cell operator.Key) {
	key := o.visit(cell)
	for side, outer := range o.outer {
		if outer {
			o.review(key, side, 0, o.around[1].sides[side].settled)
		}
	}
	o.reviewNeighbours(key, o.outer)
}
