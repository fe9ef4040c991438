package checkpoint

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/record"
)

// changelog is the state of one operator in format 1 or 2: segments of operations, which start from nothing.
type changelog struct {
	groups         state.Groups
	keys, segments []string
	size           state.Size
}

// Each operation is on the table that the last opTable in its segment has named.
const (
	opTable  = iota + 1 // name, start, end, changed
	opDrop              // no operands
	opUnmark            // no operands
	opDelete            // group, key
	opPut               // group, key, value
	opAppend            // group, key, tail
	opMarked = 0x80     // added to opPut and opAppend
)

// Regroup returns the key group to which an entry of format 1 belongs now.
type Regroup func(keyed.TableID, keyed.Key) uint8

func (c *Checkpoint) changelogs(reducer int) (logs []changelog) {
	prefix := changelogs.Key(reducer)
	for rest, entry := range c.Under(prefix) {
		var from, to int
		if _, err := fmt.Sscanf(rest, "%d-%d/", &from, &to); err != nil {
			panic(fmt.Errorf("%w: %w", persistence.ErrDamaged, err))
		}
		if groups := state.GroupRange(from, to); len(logs) == 0 || logs[len(logs)-1].groups != groups {
			logs = append(logs, changelog{groups: groups})
		}
		log := &logs[len(logs)-1]
		log.keys = append(log.keys, prefix+rest)
		log.segments = append(log.segments, entry.Segment)
		// Keys is what the state had when the segment was written, and Bytes is the segment's own size.
		described := Decode[state.Size](entry)
		log.size = state.Size{Keys: described.Keys, Bytes: log.size.Bytes + described.Bytes}
	}
	return logs
}

// Superseded returns the changes that delete the changelogs of some key groups.
func (s *SavedState) Superseded(groups state.Groups) (changes []persistence.Change) {
	for _, log := range s.changelogs {
		if log.groups.Overlaps(groups) {
			for _, key := range log.keys {
				changes = append(changes, Remove(key))
			}
		}
	}
	return changes
}

// replayChangelogs fills a state. What one changelog drops or unmarks is only its own share of a table, so a first pass
// finds which of its operations still count.
func (s *SavedState) replayChangelogs(into *state.State, regroup Regroup) error {
	logs := slices.DeleteFunc(slices.Clone(s.changelogs), func(log changelog) bool {
		return regroup == nil && !log.groups.Overlaps(into.Groups())
	})
	fates := make([]map[keyed.TableID]*tableFate, len(logs))
	changed := map[keyed.TableID]int64{}
	for i, log := range logs {
		fates[i] = map[keyed.TableID]*tableFate{}
		if err := s.eachOperation(log, func(o *operation) { o.noteIn(fates[i]) }); err != nil {
			return err
		}
		for id, fate := range fates[i] {
			if latest, exists := changed[id]; !exists || fate.changed > latest {
				changed[id] = fate.changed
			}
		}
	}
	for i, log := range logs {
		var fate *tableFate
		var table keyed.Table
		err := s.eachOperation(log, func(o *operation) {
			if o.kind == opTable {
				fate = fates[i][o.table]
				table = nil
			}
			if fate == nil || o.number < fate.madeAt {
				return
			}
			if table == nil {
				into.SetNow(changed[o.table])
				table = into.Table(o.table)
			}
			if regroup != nil && o.kind >= opDelete {
				o.key = keyed.KeyIn(regroup(o.table, o.key), o.key.Text)
			}
			if into.Owns(o.key) {
				o.applyTo(table, o.number > fate.unmarkedAt)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// tableFate is how a table stands at the end of a changelog. It goes by the numbers of the operations.
type tableFate struct {
	madeAt, unmarkedAt int
	changed            int64
}

type operation struct {
	number  int
	kind    byte
	marked  bool
	table   keyed.TableID
	changed int64
	key     keyed.Key
	value   []byte
}

func (o *operation) noteIn(fates map[keyed.TableID]*tableFate) {
	switch o.kind {
	case opTable:
		if fates[o.table] == nil {
			fates[o.table] = &tableFate{madeAt: o.number}
		}
		fates[o.table].changed = o.changed
	case opUnmark:
		fates[o.table].unmarkedAt = o.number
	case opDrop:
		delete(fates, o.table)
	}
}

func (o *operation) applyTo(table keyed.Table, marksCount bool) {
	switch o.kind {
	case opDelete:
		table.Delete(o.key)
	case opPut:
		table.Put(o.key, o.value)
	case opAppend:
		table.Append(o.key, o.value)
	}
	if o.marked && marksCount {
		table.Mark(o.key)
	}
}

func (s *SavedState) eachOperation(log changelog, take func(*operation)) error {
	var data []byte
	var o operation
	for _, name := range log.segments {
		var err error
		data, err = s.Get(name, data)
		if err != nil {
			return err
		}
		hasTable := false
		for r := record.NewReader(data); r.Len() > 0; {
			o.read(&r)
			if r.Err() != nil || o.kind < opTable || o.kind > opAppend || !hasTable && o.kind != opTable {
				return fmt.Errorf("%w: piece %s: %w", persistence.ErrDamaged, name, record.ErrDamaged)
			}
			hasTable = o.kind != opDrop
			take(&o)
		}
	}
	return nil
}

func (o *operation) read(r *record.Reader) {
	op := r.Byte()
	o.number++
	o.kind = op &^ opMarked
	o.marked = op&opMarked != 0
	switch o.kind {
	case opTable:
		o.table = keyed.TableID{Name: strings.Clone(r.Text()), Start: r.Varint(), End: r.Varint()}
		o.changed = r.Varint()
	case opDelete:
		o.key = keyed.KeyIn(r.Byte(), r.Text())
	case opPut, opAppend:
		o.key = keyed.KeyIn(r.Byte(), r.Text())
		o.value = r.Bytes()
	}
}
