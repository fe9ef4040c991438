package reducers

import (
	"bytes"
	"math"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

const (
	// rekeyTable has the row that stands for each key, or that has been removed in this batch.
	rekeyTable = "rows"
	// rekeyBehind has a list of the other rows of each key.
	rekeyBehind = "behind"
)

// rekeyOperator has a shelf for each section. Where the key holds the window, it has one for each stretch of time as
// well, so that rows which can no longer change are let go.
type rekeyOperator struct {
	*rekeyPlan
	state   operator.State
	out     operator.Emitter
	writer  wholeRowWriter
	shelves map[operator.TableID]*rekeyShelf

	shape, scratch, listKey []byte
	values                  []record.Value
}

type rekeyShelf struct {
	id            operator.TableID
	table, behind operator.Table
	// newest is the end of the newest window that has had a row, and under NewestOnly oldest that of the oldest whose
	// rows may be there.
	newest, oldest int64
	// pruned is the arrival time at which the lists were last looked through.
	pruned int64
}

func (p *rekeyPlan) open(_ *operator.ReducerEnv, state operator.State, out operator.Emitter) operator.Operator {
	o := &rekeyOperator{
		rekeyPlan: p, state: state, out: out, shelves: map[operator.TableID]*rekeyShelf{},
		writer: newWholeRowWriter(out, spi.Stream{Time: spi.NoTime}),
	}
	for _, id := range state.Tables(rekeyTable) {
		if shelf := o.shelf(id); p.input.Windowed {
			for _, stored := range shelf.table.All() {
				shelf.saw(readRekeyRow(stored).end)
			}
		}
	}
	return o
}

func (o *rekeyOperator) shelf(id operator.TableID) *rekeyShelf {
	shelf := o.shelves[id]
	if shelf == nil {
		shelf = &rekeyShelf{id: id, table: o.state.Table(id), behind: o.state.Table(behindID(id)), newest: math.MinInt64, oldest: math.MaxInt64}
		o.shelves[id] = shelf
	}
	return shelf
}

func behindID(shelf operator.TableID) operator.TableID {
	shelf.Name = rekeyBehind
	return shelf
}

func (s *rekeyShelf) saw(end int64) { s.newest, s.oldest = max(s.newest, end), min(s.oldest, end) }

func (o *rekeyOperator) shelfID(section string, end int64) operator.TableID {
	id := operator.TableID{Name: rekeyTable, Start: int64(xxh3.HashString(section)), End: math.MaxInt64}
	if o.keyHasWindow {
		const stretch = int64(time.Hour)
		id.End = end - end%stretch + stretch
	}
	return id
}

func (o *rekeyOperator) Apply(_ int, messages []operator.Message) {
	var shelf *rekeyShelf
	for _, m := range messages {
		row := readRekeyRow(m.Payload)
		if id := o.shelfID(row.section, row.end); shelf == nil || shelf.id != id {
			shelf = o.shelf(id)
		}
		held := rekeyRow{removed: true, end: math.MinInt64}
		if stored, found := shelf.table.Get(m.Key); found {
			held = readRekeyRow(stored)
		}
		row.shown, row.came = held.shown, o.state.Now()
		switch {
		case row.removed && (held.removed || held.id != row.id):
			o.takeFromBehind(shelf, m.Key, row.id)
			continue
		case row.removed:
		case o.NewestOnly && row.end < shelf.newest:
			o.out.Filtered(1)
			continue
		case row.end < held.end && (o.rowsLeave || !held.removed):
			o.putBehind(shelf, m.Key, row)
			continue
		case !held.removed && (!o.NewestOnly || held.end == row.end):
			o.putBehind(shelf, m.Key, held)
		}
		shelf.saw(row.end)
		o.store(shelf, m.Key, row)
		shelf.table.Mark(m.Key)
	}
}

func (o *rekeyOperator) store(shelf *rekeyShelf, key operator.Key, row rekeyRow) {
	o.scratch = row.append(o.scratch[:0])
	shelf.table.Put(key, o.scratch)
}

func (o *rekeyOperator) Advance(now operator.Progress) {
	for _, shelf := range o.shelves {
		if o.NewestOnly {
			o.sweep(shelf, now.Watermark)
		}
		for key, stored := range shelf.table.Marked() {
			o.show(shelf, key, readRekeyRow(stored))
		}
		shelf.table.Unmark()
		o.writer.flush()
		if !now.MayDrop || !o.input.Windowed {
			continue
		}
		if o.isSettled(shelf, now) {
			o.drop(shelf)
		} else if !o.NewestOnly {
			o.prune(shelf, now)
		}
	}
}

// show emits what has become of a key.
func (o *rekeyOperator) show(shelf *rekeyShelf, key operator.Key, row rekeyRow) {
	mustStore := !row.shown
	if row.removed {
		next, found := o.bringForward(shelf, key, row.end)
		if !found {
			o.remove(shelf, key, row)
			return
		}
		row, mustStore = next, true
	}
	if o.write(shelf, key, row); mustStore {
		row.shown = true
		o.store(shelf, key, row)
	}
}

// sweep removes the rows that a newer window has overtaken, which may be one that closed with no rows.
func (o *rekeyOperator) sweep(shelf *rekeyShelf, watermark int64) {
	if shelf.oldest == math.MaxInt64 {
		return
	}
	if next := o.nextEnd(shelf.newest); !o.once && watermark >= next && o.inSection(shelf, next-1) {
		shelf.newest = next
	}
	if shelf.oldest == shelf.newest {
		return
	}
	shelf.oldest = math.MaxInt64
	for key, stored := range shelf.table.All() {
		row := readRekeyRow(stored)
		o.dropBehind(shelf, key, func(other rekeyRow) bool { return other.end < shelf.newest })
		if row.end < shelf.newest {
			o.remove(shelf, key, row)
		} else {
			shelf.oldest = row.end
		}
	}
}

// nextEnd returns a time by which the window after one has ended. Long windows may follow the wall clock.
func (o *rekeyOperator) nextEnd(end int64) int64 {
	next := end + int64(o.input.Every)
	_, before := time.Unix(0, end).In(o.zone).Zone()
	_, after := time.Unix(0, next).In(o.zone).Zone()
	if o.input.Every > time.Hour && after < before {
		next += int64(before-after) * int64(time.Second)
	}
	return next
}

func (o *rekeyOperator) inSection(shelf *rekeyShelf, time int64) bool {
	return o.Section == nil || o.shelfID(o.Section(time), 0).Start == shelf.id.Start
}

// isSettled reports whether the step before has let go of a shelf's windows, and no others will come to it.
func (o *rekeyOperator) isSettled(shelf *rekeyShelf, now operator.Progress) bool {
	if now.Now-max(shelf.table.Changed(), shelf.behind.Changed()) <= int64(o.input.Keep) {
		return false
	}
	return shelf.id.End <= now.Horizon || shelf.newest <= now.Horizon && !o.inSection(shelf, now.Horizon)
}

// drop forgets a shelf, whose rows stay in the sink.
func (o *rekeyOperator) drop(shelf *rekeyShelf) {
	for key := range shelf.table.All() {
		o.out.Forget(record.View(o.identity(shelf, key)), 0)
	}
	o.state.Drop(shelf.id)
	o.state.Drop(behindID(shelf.id))
	delete(o.shelves, shelf.id)
}

func (o *rekeyOperator) identity(shelf *rekeyShelf, key operator.Key) []byte {
	o.scratch = appendSpan(append(append(o.scratch[:0], key.Group()), key.Text...), windows.Span{Start: shelf.id.Start, End: shelf.id.End})
	return o.scratch
}

func (o *rekeyOperator) remove(shelf *rekeyShelf, key operator.Key, row rekeyRow) {
	if row.shown {
		o.writer.withdraw(o.identity(shelf, key), windows.Span{})
	}
	shelf.table.Delete(key)
}

func (o *rekeyOperator) write(shelf *rekeyShelf, key operator.Key, row rekeyRow) {
	shape, values := cutSized(row.whole)
	if !bytes.Equal(shape, o.shape) {
		o.shape = append(o.shape[:0], shape...)
		o.writer.turnTo(shapeFields(shape))
	}
	o.values = o.writer.decode(o.values[:0], values)
	o.writer.write(o.identity(shelf, key), windows.Span{}, o.values)
}

func (o *rekeyOperator) Rows(bool) {
	for _, shelf := range o.shelves {
		for key, stored := range shelf.table.All() {
			if row := readRekeyRow(stored); row.shown && !row.removed {
				o.write(shelf, key, row)
			}
		}
	}
	o.writer.flush()
}

func (*rekeyOperator) Floor() int64 { return math.MinInt64 }
