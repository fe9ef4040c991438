package reducers

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// topOperator ranks a window's rows from the best of each of its panes. For each window and group it remembers the
// ID and a fingerprint of each row that it has shown, and emits only the difference.
type topOperator struct {
	*topPlan
	panes *rowPanes
	idle  idleKeys
	out   operator.Emitter
	rows  wholeRowWriter

	shape   []byte
	sources []int // nil until there is a shape

	entries            []topEntry
	before             map[string]uint64
	inputs, values     []record.Value
	buffer, old, shown []byte
	run                []byte // changes for the journal of the group in hand
}

func (t *topPlan) open(env *operator.ReducerEnv, state operator.State, out operator.Emitter) operator.Operator {
	o := &topOperator{topPlan: t, panes: openRowPanes(state, out, t.window, env.Progress), out: out, rows: newWholeRowWriter(out, t.output)}
	if t.window.kind == windowAll {
		o.idle = openIdleKeys(state, o.panes.table(windows.Span{}), t.window.ttl)
	}
	return o
}

// Apply reads and writes a group once for all the messages that it gets in a row.
func (o *topOperator) Apply(_ int, messages []operator.Message) {
	var g topGroup
	var pane windows.Span
	changed := false
	for i, m := range messages {
		e, entry := openEnvelope(m.Payload)
		if g.topPlan == nil || e.span != pane || m.Key != messages[i-1].Key || e.letter != nil {
			if changed {
				o.save(pane, &g)
			}
			if g.topPlan, changed = nil, false; !o.panes.admit(e, m.Key, o.out) {
				continue
			}
			o.idle.touch(m.Key)
			g, pane = o.group(e.span, m.Key), e.span
		}
		changed = o.apply(&g, entry) || changed
	}
	if changed {
		o.save(pane, &g)
	}
}

// apply adds, replaces or removes a row, and reports whether that changed the group.
func (o *topOperator) apply(g *topGroup, entry topEntry) bool {
	id, rest := cutSized(entry)
	adds := len(rest) > 0
	leads := adds && g.leads(entry)
	if o.window.retracts {
		var led bool
		if o.old, _, led = g.remove(o.old[:0], id); led && g.leads(o.old) {
			if g.log(topRemoved, o.old, &o.buffer); !leads {
				o.play(g)
				o.old, _, _ = g.remove(o.old[:0], id)
			}
		}
		// A plain record, which has no ID, could not be told from its copy in the list.
		noted := (len(id) > 0 || !leads) && o.note(g, entry, adds && !leads)
		if leads || adds && !noted {
			g.add(entry)
		}
		if g.journal.limit > 0 && g.journal.changes > g.journal.limit {
			o.play(g)
		}
	}
	if leads {
		g.log(topAdded, entry, &o.buffer)
	}
	const leastWorthSorting = 1 << 10
	if g.logged > max(g.sorted, leastWorthSorting) {
		o.entries = g.leaders(o.entries[:0])
		g.store(o.entries, &o.buffer)
	}
	return leads || o.window.retracts
}

func (o *topOperator) save(pane windows.Span, g *topGroup) {
	o.sealRun(g)
	o.buffer = g.appendStored(o.buffer[:0])
	table := o.panes.table(pane)
	table.Put(g.owner, o.buffer)
	table.Mark(g.owner)
	o.panes.noteMarks(pane)
}

// settle sorts a changed group's leaders, and deletes a group that has none.
func (o *topOperator) settle(pane windows.Span, key operator.Key) {
	g := o.group(pane, key)
	o.entries = g.best(o.entries[:0])
	g.store(o.entries, &o.buffer)
	if g.pack(); g.journal.limit == 0 {
		g.journal.limit = 2 * g.journal.changes
	}
	if o.buffer = o.buffer[:0]; len(o.entries) > 0 {
		o.buffer = g.appendStored(o.buffer)
	}
	putOrDelete(o.panes.table(pane), key, o.buffer)
}

func (o *topOperator) Advance(now operator.Progress) {
	o.idle.expire(now.Now, func(key operator.Key) {
		g := o.group(windows.Span{}, key)
		g.store(nil, &o.buffer)
		o.panes.table(windows.Span{}).Put(key, nil)
		o.panes.table(windows.Span{}).Mark(key)
		o.panes.noteMarks(windows.Span{})
	})
	marked := o.panes.takeMarked()
	changed := make([][]operator.Key, len(marked))
	for i, pane := range marked {
		changed[i] = o.panes.takeChanged(pane)
		for _, key := range changed[i] {
			o.settle(pane, key)
		}
	}
	for _, window := range o.dueWhole(now) {
		o.showWindow(window)
	}
	// A group that has been shown in this batch has no difference left.
	for i, pane := range marked {
		for _, window := range o.panes.windowsOver(pane) {
			// A window that a drain has shown is kept up to date, so that an edit finds in the state what was sent.
			if o.window.emit != emitClosed || window.End <= o.panes.watermark || o.isShown(window) {
				for _, key := range changed[i] {
					o.show(window, key, o.panes.panesOf(window), false)
				}
			}
		}
	}
	o.rows.flush()
	o.panes.watermark = now.Watermark
	o.panes.expire(now)
}

func (o *topOperator) isShown(window windows.Span) bool {
	return o.panes.state.Find(tableID(rowsShownTable, window)) != nil
}

// dueWhole returns the windows of which every group is to be shown.
func (o *topOperator) dueWhole(now operator.Progress) []windows.Span {
	switch {
	case o.window.emit == emitChanged:
		return nil
	case o.window.kind == windowAll:
		return o.panes.spans
	case now.Drain || o.window.emit == emitAll:
		return o.panes.windowsEnding(o.panes.watermark, math.MaxInt64)
	}
	return o.panes.windowsEnding(o.panes.watermark, now.Watermark)
}

func (o *topOperator) showWindow(window windows.Span) {
	// A drain may have shown groups that have lost all their rows since.
	var earlier []operator.Key
	if shown := o.panes.state.Find(tableID(rowsShownTable, window)); shown != nil && o.window.emit == emitClosed {
		for key := range shown.All() {
			earlier = append(earlier, cloneKey(key))
		}
	}
	o.panes.eachKey(window, func(key operator.Key, panes []windows.Span) { o.show(window, key, panes, o.window.emit == emitAll) })
	for _, key := range earlier {
		o.show(window, key, o.panes.panesOf(window), false)
	}
}

// topFingerprint is odd, and so never topDoubted, which is that of a row that only some later steps have had.
func topFingerprint(row []byte, rank int) uint64 { return xxh3.HashSeed(row, uint64(rank)) | 1 }

const topDoubted = 2

// recall reads what a group has shown into o.before, and returns it as it is stored. Of two entries for a row, the later
// counts.
func (o *topOperator) recall(shown operator.Table, key operator.Key) []byte {
	stored, _ := shown.Get(key)
	const mostKept = 256 // clearing a map costs its greatest size
	if o.before == nil || len(o.before) > mostKept {
		o.before = map[string]uint64{}
	}
	clear(o.before)
	for r := record.NewReader(stored); r.Len() > 0; {
		id := r.Text()
		o.before[id] = r.Uint64()
	}
	return stored
}

// resend emits a group's rows for the later steps that an edit has changed. After a commit in the middle of a batch,
// some have not been shown yet. They are noted as doubted, so that the batch's end emits or removes each of them.
func (o *topOperator) resend(window windows.Span, key operator.Key, panes []windows.Span) {
	table := o.panes.state.Table(tableID(rowsShownTable, window))
	stored := o.recall(table, key)
	o.shown = append(o.shown[:0], stored...)
	o.rank(window, key, panes, func(id, row []byte, rank int) {
		if o.before[string(id)] != topFingerprint(row, rank) {
			o.shown = binary.LittleEndian.AppendUint64(record.AppendBytes(o.shown, id), topDoubted)
		}
		o.write(window, id, row, rank)
	})
	if len(o.shown) > len(stored) {
		table.Put(key, o.shown)
	}
}

// show emits how a group's rows differ from those last shown and, if asked, the others too.
func (o *topOperator) show(window windows.Span, key operator.Key, panes []windows.Span, unchangedToo bool) {
	table := o.panes.state.Table(tableID(rowsShownTable, window))
	stored := o.recall(table, key)
	o.shown = o.shown[:0]
	o.rank(window, key, panes, func(id, row []byte, rank int) {
		fingerprint := topFingerprint(row, rank)
		was, known := o.before[string(id)]
		if o.shown = binary.LittleEndian.AppendUint64(record.AppendBytes(o.shown, id), fingerprint); known {
			o.before[record.View(o.shown[len(o.shown)-8-len(id):len(o.shown)-8])] = 0
		}
		if was != fingerprint || unchangedToo {
			o.write(window, id, row, rank)
		}
	})
	for r := record.NewReader(stored); r.Len() > 0; r.Uint64() {
		if id := r.Bytes(); o.before[string(id)] != 0 {
			o.rows.withdraw(id, window)
			delete(o.before, string(id))
		}
	}
	if !bytes.Equal(stored, o.shown) {
		putOrDelete(table, key, o.shown)
	}
}

// rank calls visit for a group's first rows in a window.
func (o *topOperator) rank(window windows.Span, key operator.Key, panes []windows.Span, visit func(id, row []byte, rank int)) {
	entries, merged := o.entries[:0], topGroup{topPlan: o.topPlan}
	for _, pane := range panes {
		g, held := o.group(pane, key), len(entries)
		if g.sorted+g.logged == 0 && g.live == 0 {
			continue
		}
		if entries = g.best(entries); held > 0 {
			for len(entries) > held && !merged.leads(entries[len(entries)-1]) {
				entries = entries[:len(entries)-1]
			}
			if len(entries) > held {
				entries = merged.cut(entries, o.n)
			}
		}
	}
	o.entries = entries
	rank, copies := 0, uint64(0)
	for i, entry := range entries {
		if i == 0 || !o.ties || o.compareValues(entries[i-1], entry) != 0 {
			rank = i + 1
		}
		if rank > o.n {
			return
		}
		id, _, row := entry.parts()
		o.buffer = append(append(o.buffer[:0], key.Group()), id...)
		if len(id) == 0 {
			// Plain records are known by their content and, among those that are alike, by their place.
			if copies++; i == 0 || !bytes.Equal(entries[i-1], entry) {
				copies = 0
			}
			hash := xxh3.Hash128(row).Bytes()
			o.buffer = binary.AppendUvarint(append(o.buffer, hash[:]...), copies)
		}
		if o.ownWindow || len(id) == 0 && o.output.Windowed {
			o.buffer = appendSpan(o.buffer, window)
		}
		visit(o.buffer, row, rank)
	}
}

func (o *topOperator) write(window windows.Span, id, row []byte, rank int) {
	shape, encoded := cutSized(row)
	if o.sources == nil || !bytes.Equal(shape, o.shape) {
		var fields []string
		fields, o.sources = o.layout(shapeFields(shape))
		o.shape = append(o.shape[:0], shape...)
		o.rows.turnTo(fields)
	}
	o.inputs = append(o.rows.decode(o.inputs[:0], encoded), record.Int(int64(rank)), record.Time(window.Start), record.Time(window.End))
	o.values = o.values[:0]
	for _, source := range o.sources {
		o.values = append(o.values, o.inputs[source])
	}
	o.rows.write(id, window, o.values)
}

func (o *topOperator) Rows(open bool) {
	for _, window := range o.panes.allWindows() {
		switch shown := o.isShown(window); {
		case shown && !open:
			o.panes.eachKey(window, func(key operator.Key, panes []windows.Span) { o.resend(window, key, panes) })
		case open && (shown || o.window.kind != windowSliding || window.End > o.panes.watermark):
			o.panes.eachKey(window, func(key operator.Key, panes []windows.Span) {
				o.rank(window, key, panes, func(id, row []byte, rank int) { o.write(window, id, row, rank) })
			})
		}
	}
	o.rows.flush()
}

func (o *topOperator) Floor() int64 { return o.panes.floor() }
