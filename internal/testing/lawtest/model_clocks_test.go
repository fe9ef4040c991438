package lawtest

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// clockUse is a clock that a stream follows. The zero time stands for a watermark that has not begun to move.
type clockUse struct {
	// step is the id of a time step, unless this is the arrival clock.
	step    string
	arrival bool
}

var arrivalClock = []clockUse{{arrival: true}}

func (c clockUse) isArrival() bool { return c.arrival }

// watermark is that of the slowest clock that is not idle or, if all are, of the one that has run on furthest.
func (m *model) watermark(clocks []clockUse) time.Time {
	var busy, idle []time.Time
	for _, use := range clocks {
		clock := &eventClock{watermark: m.now}
		if !use.arrival {
			clock = m.history.clockOf(use.step)
			clock.followed = true
		}
		if clock.allIdle {
			idle = append(idle, clock.watermark)
		} else {
			busy = append(busy, clock.watermark)
		}
	}
	if len(busy) > 0 {
		return slices.MinFunc(busy, time.Time.Compare)
	}
	return slices.MaxFunc(append(idle, time.Time{}), time.Time.Compare)
}

// timing is the options of a time step.
type timing struct{ disorder, idle, keep time.Duration }

// eventClock is where a time step stands.
type eventClock struct {
	timing
	watermark time.Time
	// newest is the latest time that each input has given, and heard when it last gave any, or else when the job started.
	newest, heard map[string]time.Time
	// While all inputs are idle, the watermark runs on from where it stood at the last record or start.
	stood, stoodAt   time.Time
	allIdle, anyIdle bool
	// capped says that the watermark is as high as the arrival clock allows.
	capped bool
	// followed says that some reducer went by the clock in the last batch. Any other clock is not kept.
	followed bool
	// afterReducer says that a reducer is among its inputs. Which rows then pass the step at an edit is the engine's
	// affair, as it is while they are unsettled, and from then on the model is unsure of the watermark.
	afterReducer, unsure bool
}

func (h history) clockOf(step string) *eventClock {
	own := h.of(step)
	if own.clock == nil {
		own.clock = &eventClock{newest: map[string]time.Time{}, heard: map[string]time.Time{}}
	}
	return own.clock
}

func (c *eventClock) clone() *eventClock {
	twin := *c
	twin.newest, twin.heard = maps.Clone(c.newest), maps.Clone(c.heard)
	return &twin
}

// restart begins every input's silence anew.
func (c *eventClock) restart() {
	clear(c.heard)
	c.stoodAt = time.Time{}
}

// forget drops what an input has given. The watermark lasts as long as that of any other input is known.
func (c *eventClock) forget(input string) {
	delete(c.newest, input)
	if len(c.newest) == 0 {
		c.watermark = time.Time{}
	}
}

func (c *eventClock) stand(now time.Time) {
	c.stood, c.stoodAt = c.watermark, now
	for _, newest := range c.newest {
		c.stood = latest(c.stood, newest.Add(-c.disorder))
	}
}

func (c *eventClock) advance(m *model, in stream) {
	c.followed = false
	if c.stoodAt.IsZero() {
		// A longer disorder can lower the watermark, and the manual does not say what becomes of closed windows then.
		c.unsure = c.unsure || c.watermark.After(m.began.Add(-c.disorder))
		c.stand(m.began)
	}
	for _, r := range in.rows {
		c.newest[r.producer], c.heard[r.producer] = latest(c.newest[r.producer], r.time), m.now
	}
	var busy []time.Time
	for _, input := range in.producers {
		if c.heard[input].IsZero() {
			c.heard[input] = m.began
		}
		if m.now.Sub(c.heard[input]) < c.idle {
			busy = append(busy, c.newest[input].Add(-c.disorder))
		}
		c.afterReducer = c.afterReducer || !m.history.of(input).receives
	}
	c.allIdle, c.anyIdle = len(busy) == 0, len(busy) < len(in.producers)
	if !c.allIdle {
		c.watermark = latest(c.watermark, slices.MinFunc(busy, time.Time.Compare))
	} else if !c.stood.IsZero() {
		c.watermark = latest(c.watermark, c.stood.Add(m.now.Sub(c.stoodAt)))
	}
	ceiling := m.now.Add(-c.disorder)
	c.capped = !c.watermark.Before(ceiling)
	if c.capped {
		c.watermark = ceiling
	}
	if len(in.rows) > 0 {
		c.stand(m.now)
	}
	c.unsure = c.unsure || in.unsettled
}

func timeStep(field string, t timing) step {
	text := fmt.Sprintf("time: {field: %s, disorder: %s, idle: %s, keep: %s}", field, t.disorder, t.idle, t.keep)
	stamp := eachRow(text, func(m *model, r row) ([]row, error) {
		at, err := asTime(r.fields[field])
		if at.After(m.began.Add(day)) {
			err = errBadValue
		}
		if r.live && at.After(m.born.Add(day)) && !at.After(m.now.Add(day)) {
			m.undecided = true
		}
		r.time, r.window = at.In(m.zone), span{}
		return []row{r}, err
	})
	return step{text: text, run: func(m *model, in stream) stream {
		out, clock := stamp.run(m, in), m.history.clockOf(m.step)
		clock.timing = t
		clock.advance(m, out)
		out.clocks, out.lag = []clockUse{{step: m.step}}, 0
		out.unsettled = clock.unsure
		return out
	}}
}
