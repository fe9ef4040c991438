package lawtest

import (
	"maps"
	"slices"
	"time"
)

// history is all that the model carries from batch to batch: the memory of each step by its id, and of each sink by its
// name. Every batch works out each reducer's rows afresh, from the records that the reducer remembers and the live rows
// that it is given. So an edit applies to live rows, and to no record that has already passed.
type history map[string]*memory

type memory struct {
	// receives and sinks say what kind of step remembers this.
	receives, sinks bool
	// The status counts both the lines that a receiver has read since its last reset, and those before.
	linesRead, linesBeforeReset int
	// held has the rows of each input that are not live.
	held [2][]row
	// follows has the ids of the reducers whose live rows the step is given.
	follows []string

	// ttl is as in the last batch, and has been in force since ttlSince.
	ttl      time.Duration
	ttlSince time.Time

	// The windows up to watermark have closed, and those up to dropped are gone.
	watermark, dropped time.Time
	// waits is as in the last batch. Rows that are due by early may have been emitted before that.
	waits, begun bool
	early        time.Time
	// reemits says that `emit` has been edited since a batch last ended.
	reemits bool

	clock *eventClock
}

func (h history) of(id string) *memory {
	if h[id] == nil {
		h[id] = &memory{}
	}
	return h[id]
}

func (h history) clone() history {
	copied := history{}
	for id, own := range h {
		twin := *own
		if own.clock != nil {
			twin.clock = own.clock.clone()
		}
		copied[id] = &twin
	}
	return copied
}

// reset forgets a step, and the reducers that hold its rows in a job of some outline.
func (h history) reset(id string, outline history) {
	delete(h, id)
	for other, own := range outline {
		if slices.Contains(own.follows, id) {
			h.reset(other, outline)
		}
	}
}

// memory returns that of the running step.
func (m *model) memory() *memory {
	if m.step == "" {
		return &memory{}
	}
	return m.history.of(m.step)
}

// take remembers the rows of an input that will not come again, and returns all of those and the live ones.
func (own *memory) take(input int, rows []row) []row {
	held, live := slices.Clip(own.held[input]), []row(nil)
	for _, r := range rows {
		if r.live {
			live = append(live, r)
		} else {
			held = append(held, r)
		}
	}
	own.held[input] = held
	return slices.Concat(held, live)
}

// hold returns all the rows that a reducer's results cover, of one of its inputs.
func (m *model) hold(input int, rows []row) []row {
	all := m.memory().take(input, rows)
	for i := range all {
		if all[i].time.Location() != m.zone {
			all[i] = all[i].in(m.zone)
		}
	}
	return all
}

// in gives a row's times in a zone, and its hours too. The engine cannot do that to a record that has passed, and so must
// refuse a new zone if that would leave two in one result.
func (r row) in(zone *time.Location) row {
	r.time, r.arrived = r.time.In(zone), r.arrived.In(zone)
	if r.window != (span{}) {
		r.window = span{r.window.start.In(zone), r.window.end.In(zone)}
	}
	r.fields = maps.Clone(r.fields)
	for name, v := range r.fields {
		if at, isTime := v.(time.Time); isTime {
			r.fields[name] = at.In(zone)
		}
	}
	for _, hour := range r.hours {
		if _, kept := r.fields[hour.name]; kept {
			r.fields[hour.name] = hour.at.In(zone).Format(dayAndHour)
		}
	}
	return r
}

// holdKeys is hold for a step that may have a ttl, and then forgets the keys that have had no record for that long.
func (m *model) holdKeys(rows []row, by []string, ttl time.Duration) []row {
	all, own := m.hold(0, rows), m.memory()
	if own.ttl != ttl {
		own.ttl, own.ttlSince = ttl, m.began
	}
	if ttl == 0 || m.cut {
		return all
	}
	alive := map[string]bool{}
	for _, r := range all {
		if m.now.Sub(latest(r.arrived, own.ttlSince)) < ttl {
			alive[keyOf(r.fields, by)] = true
		}
	}
	own.held[0] = slices.DeleteFunc(all, func(r row) bool { return !alive[keyOf(r.fields, by)] })
	return own.held[0]
}

// emit ends a reducer's batch. Of all its results, it passes on those that are due and have not been dropped. The rows
// of a window that is dropped in this batch go on for the last time, and so are not live.
func (m *model) emit(t tally, w window) stream {
	t.keepsRows = true
	m.tallies = append(m.tallies, t)
	out := stream{
		revised: true, producers: []string{m.step}, reducers: []string{m.step},
		clocks: t.in.clocks, lag: t.in.lag, repeats: w.emit == "all" || t.in.repeats,
	}
	switch {
	case w.all:
		out.clocks, out.lag = nil, 0
	case w.perBatch:
		out.clocks = arrivalClock
	}
	own := m.memory()
	own.follows = t.in.reducers
	watermark := m.watermark(out.clocks).Add(-out.lag)
	own.reemits = own.reemits || own.begun && own.waits != w.waits()
	own.begun, own.waits = true, w.waits()
	if m.cut {
		return out
	}
	own.watermark = latest(own.watermark, watermark)
	drops := m.forgetful || slices.ContainsFunc(out.clocks, clockUse.isArrival)
	// An edit of `emit` applies to what changes from then on.
	edited := own.reemits
	own.reemits = false
	// The model lacks the rows that have come early, and so does not know which windows they have opened.
	if edited && t.in.unsettled {
		own.early = m.now.Add(week)
	}
	for _, r := range t.out {
		if w.waits() {
			r.due = r.window.end
		}
		if edited {
			own.early = latest(own.early, r.window.end)
		}
		if m.drain {
			own.early = latest(own.early, r.due)
		}
		windowed := r.window != (span{})
		gone := windowed && !r.window.end.After(own.dropped)
		goes := windowed && drops && !r.window.end.After(own.watermark)
		if !gone && (m.drain || !r.due.After(own.watermark)) {
			r.live, r.producer, r.due = !goes, m.step, time.Time{}
			out.rows = append(out.rows, r)
		}
	}
	if drops {
		own.dropped = own.watermark
	}
	out.unsettled = t.in.unsettled || own.early.After(own.watermark)
	return out
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
