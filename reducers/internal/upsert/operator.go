package upsert

import (
	"math"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

// operator picks each key's winner, and emits the winners that a batch has changed.
type operator struct {
	*plan
	state      keyed.State
	out        keyed.Emitter
	writer     *rows.Writer
	partitions map[keyed.TableID]*partition
	isResumed  bool

	// A batch looks only at the partitions that have changed, and at those that an agenda names.
	changed []*partition
	// awaitingClose goes by the watermark, and has the partitions whose rows the close of a newer window will delete.
	awaitingClose keyed.Agenda
	// Each partition of windows is on one of these two. They go by arrival time, and by the expiry watermark.
	awaitingQuiet, awaitingExpiry keyed.Agenda

	shape  codec.LastShape
	id     []byte
	values []record.Value
}

func (u *plan) newOperator(_ *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
	o := &operator{
		plan:       u,
		state:      state,
		out:        out,
		writer:     rows.NewWriter(out, spi.Stream{Time: spi.NoTime}),
		partitions: map[keyed.TableID]*partition{},

		awaitingClose:  keyed.NewAgenda(),
		awaitingQuiet:  keyed.NewAgenda(),
		awaitingExpiry: keyed.NewAgenda(),
	}
	for _, id := range state.Tables(winnersTable) {
		o.partition(id)
	}
	return o
}

// resume finds out which windows the saved partitions have. That may write to the state, so it is left until the first
// call of Apply or Advance.
func (o *operator) resume() {
	if o.isResumed {
		return
	}
	o.isResumed = true
	for _, id := range o.state.Tables(newestTable) {
		// A rescale may leave several for one partition. They come in order, so each replaces the one before.
		o.partition(o.partitionID(id.Start, id.End)).sawWindow(o.state, id.End)
	}
	for _, p := range o.partitions {
		o.noteChanged(p)
		switch {
		case o.NewestOnly:
			o.sampleWinners(p)
		case o.input.Windowed && o.Section != nil && p.newestRow == math.MinInt64:
			// Earlier formats did not save the newest window.
			for _, stored := range p.winners.All() {
				p.sawWindow(o.state, readRow(stored).end)
			}
		}
	}
}

// sampleWinners finds the windows of a partition's winners under NewestOnly. A batch leaves only winners of one window,
// so one of those stands for all that are not marked.
func (o *operator) sampleWinners(p *partition) {
	for _, stored := range p.winners.Marked() {
		p.sawWinner(o.state, readRow(stored).end)
	}
	for key, stored := range p.winners.All() {
		if !p.winners.IsMarked(key) {
			p.sawWinner(o.state, readRow(stored).end)
			return
		}
	}
}

func (o *operator) partition(id keyed.TableID) *partition {
	p := o.partitions[id]
	if p == nil {
		p = openPartition(o.state, id)
		o.partitions[id] = p
		if o.input.Windowed {
			o.awaitingQuiet.Add(math.MinInt64, id.Start, id.End)
		}
	}
	return p
}

func (o *operator) noteChanged(p *partition) {
	if !p.isChanged {
		p.isChanged = true
		o.changed = append(o.changed, p)
	}
}

func (o *operator) Apply(_ int, messages []keyed.Message) {
	o.resume()
	var p *partition
	for _, m := range messages {
		r := readRow(m.Payload)
		if id := o.partitionID(hashOfSection(r.section), r.end); p == nil || p.id != id {
			p = o.partition(id)
			o.noteChanged(p)
		}
		if r.isNotice {
			o.takeNotice(p, m.Key, r)
			continue
		}
		winner := row{retracted: true, end: math.MinInt64}
		if stored, found := p.winners.Get(m.Key); found {
			winner = readRow(stored)
		}
		r.emitted = winner.emitted
		r.arrived = o.state.Now()
		switch {
		case r.retracted && (winner.retracted || winner.id != r.id):
			p.removeStandby(m.Key, r.id)
			continue
		case r.retracted: // the retraction takes the winner's place, and Advance looks for a standby
		case o.NewestOnly && r.end < p.newest:
			o.out.Filtered(1)
			continue
		case r.end < winner.end && (o.needsStandbys || !winner.retracted):
			o.demote(p, m.Key, r)
			continue
		case !winner.retracted && (!o.NewestOnly || winner.end == r.end):
			o.demote(p, m.Key, winner)
		}
		p.sawWinner(o.state, r.end)
		p.setWinner(m.Key, r)
		p.winners.Mark(m.Key)
	}
}

// demote keeps a row that has lost as a standby, if it may be needed. A plain record is not kept: it has no ID, so
// nothing would ever take it out of the list.
func (o *operator) demote(p *partition, key keyed.Key, r row) {
	if o.needsStandbys && r.id != "" {
		p.addStandby(key, r)
	}
}

func (o *operator) Advance(now keyed.Progress) {
	o.resume()
	for start, end := range o.awaitingClose.TakeDue(now.Watermark) {
		if p := o.partitions[winnersID(start, end)]; p != nil {
			o.noteChanged(p)
		}
	}
	for _, p := range o.changed {
		if o.NewestOnly {
			o.deleteOlderWindows(p, now.Watermark)
		}
		for key, stored := range p.winners.Marked() {
			o.emitChange(p, key, readRow(stored))
		}
		p.winners.Unmark()
		p.isChanged = false
	}
	o.changed = nil
	o.writer.Flush()
	if now.MayDrop && o.input.Windowed {
		o.expire(now)
	}
}

// emitChange emits a key's new winner. If the winner was retracted, that is the best standby, or else a delete.
func (o *operator) emitChange(p *partition, key keyed.Key, winner row) {
	isStored := winner.emitted
	if winner.retracted {
		standby, found := p.takeBestStandby(key, winner.end)
		if !found {
			o.delete(p, key, winner)
			return
		}
		winner = standby
		isStored = false
	}
	o.write(p, key, winner)
	if !isStored {
		winner.emitted = true
		p.setWinner(key, winner)
	}
}

// deleteOlderWindows deletes the rows that a newer window has overtaken, which may be one that closed with no rows.
func (o *operator) deleteOlderWindows(p *partition, watermark int64) {
	if p.oldest == math.MaxInt64 {
		return
	}
	next := o.nextEnd(p.newest)
	switch {
	case o.once || !o.inSection(p, next-1):
	case watermark >= next:
		p.newest = next
	default:
		o.awaitingClose.Add(next, p.id.Start, p.id.End)
	}
	if p.oldest == p.newest {
		return
	}
	p.oldest = math.MaxInt64
	isOlder := func(r row) bool { return r.end < p.newest }
	for key, stored := range p.winners.All() {
		winner := readRow(stored)
		p.dropStandbys(key, isOlder)
		if isOlder(winner) {
			o.delete(p, key, winner)
		} else {
			p.oldest = winner.end
		}
	}
}

// nextEnd returns a time by which the next window has ended, given the end of one. Windows longer than an hour follow
// the wall clock, and so last longer when it is set back.
func (o *operator) nextEnd(end int64) int64 {
	next := end + int64(o.input.Every)
	_, before := time.Unix(0, end).In(o.zone).Zone()
	_, after := time.Unix(0, next).In(o.zone).Zone()
	if o.input.Every > time.Hour && after < before {
		next += int64(before-after) * int64(time.Second)
	}
	return next
}

// inSection reports whether a row at time t would go to the partition's section.
func (o *operator) inSection(p *partition, t int64) bool {
	return o.Section == nil || hashOfSection(o.Section(t)) == p.id.Start
}

// rowID returns the ID of a key's output row, which is stored. It is valid until the next call.
func (o *operator) rowID(p *partition, key keyed.Key) []byte {
	o.id = append(o.id[:0], key.Group())
	o.id = append(o.id, key.Text...)
	o.id = p.span().Append(o.id)
	return o.id
}

// delete takes a key out of the state and, if the sink has had it, out of the sink.
func (o *operator) delete(p *partition, key keyed.Key, winner row) {
	if winner.emitted {
		o.writer.Retract(o.rowID(p, key), windows.Span{})
	}
	p.winners.Delete(key)
}

func (o *operator) write(p *partition, key keyed.Key, r row) {
	shape, values := codec.CutRow(r.data)
	if o.shape.Update(shape) {
		o.writer.SetFields(codec.ReadShape(shape))
	}
	o.values = o.writer.Decode(o.values[:0], values)
	o.writer.Put(o.rowID(p, key), windows.Span{}, o.values)
}

func (o *operator) Rows(bool) {
	for _, p := range o.partitions {
		for key, stored := range p.winners.All() {
			if r := readRow(stored); r.emitted && !r.retracted {
				o.write(p, key, r)
			}
		}
	}
	o.writer.Flush()
}

func (*operator) Floor() int64 { return math.MinInt64 }
