package lawtest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

const (
	day  = 24 * time.Hour
	week = 7 * day
)

// span is a window. The zero span is that of running totals.
type span struct{ start, end time.Time }

// window is a step's window options. With none set, rows keep the window that they have.
type window struct {
	all              bool
	over, every, gap time.Duration
	emit             string
	ttl              time.Duration
	// perBatch says that over is the job's batch, and is not written.
	perBatch bool
}

// waits reports whether a window's rows come only when it closes.
func (w window) waits() bool { return w.emit == "" && (w.over > 0 || w.gap > 0) }

func (w window) options() []string {
	options := ttlOption(w.ttl)
	if w.all {
		options = append(options, "over: all")
	}
	for name, length := range map[string]time.Duration{"over": w.over, "every": w.every, "gap": w.gap} {
		if length > 0 && !w.perBatch {
			options = append(options, fmt.Sprintf("%s: %s", name, length))
		}
	}
	if w.emit != "" {
		options = append(options, "emit: "+w.emit)
	}
	slices.Sort(options)
	return options
}

// holding returns the windows that hold a row, for every kind but sessions.
func (w window) holding(r row) []span {
	switch {
	case w.all:
		return []span{{}}
	case w.over == 0:
		return []span{r.window}
	case w.perBatch:
		return []span{{r.arrived, r.arrived.Add(w.over)}}
	}
	// The reckoning is done on the wall clock, written as UTC.
	zone, every := r.time.Location(), cmp.Or(w.every, w.over)
	_, seconds := r.time.Zone()
	offset := time.Duration(seconds) * time.Second
	instant := func(wall time.Time) time.Time {
		if every <= time.Hour {
			return wall.Add(-offset).In(zone)
		}
		return time.Date(wall.Year(), wall.Month(), wall.Day(), wall.Hour(), 0, 0, 0, zone)
	}
	monday, wall := time.Date(2001, 1, 1, 0, 0, 0, 0, time.UTC), r.time.UTC().Add(offset)
	var spans []span
	for start := wall.Add(-(wall.Sub(monday) % every)); start.Add(w.over).After(wall); start = start.Add(-every) {
		spans = append(spans, span{instant(start), instant(start.Add(w.over))})
	}
	return spans
}

// group is the rows of one key in one window, in the order read.
type group struct {
	key    string
	window span
	rows   []row
}

func (w window) groups(rows []row, by []string) []group {
	type place struct {
		key    string
		window span
	}
	holding := w.holding
	if w.gap > 0 {
		sessions := w.sessions(rows, by)
		holding = func(r row) []span {
			own := sessions[keyOf(r.fields, by)]
			return []span{own[slices.IndexFunc(own, func(s span) bool { return s.end.After(r.time) })]}
		}
	}
	var groups []group
	places := map[place]int{}
	for _, r := range rows {
		for _, s := range holding(r) {
			p := place{keyOf(r.fields, by), s}
			if _, known := places[p]; !known {
				places[p], groups = len(groups), append(groups, group{key: p.key, window: s})
			}
			groups[places[p]].rows = append(groups[places[p]].rows, r)
		}
	}
	return groups
}

func (w window) sessions(rows []row, by []string) map[string][]span {
	sessions := map[string][]span{}
	for _, r := range inTimeOrder(rows) {
		key := keyOf(r.fields, by)
		if own := sessions[key]; len(own) > 0 && r.time.Before(own[len(own)-1].end) {
			own[len(own)-1].end = r.time.Add(w.gap)
		} else {
			sessions[key] = append(own, span{r.time, r.time.Add(w.gap)})
		}
	}
	return sessions
}

func inTimeOrder(rows []row) []row {
	return slices.SortedStableFunc(slices.Values(rows), func(a, b row) int { return a.time.Compare(b.time) })
}

// result makes a row of the window, with the window's fields if it has any.
func (s span) result(fields object) row {
	if s == (span{}) {
		return row{fields: fields}
	}
	fields = maps.Clone(fields)
	fields["window_start"], fields["window_end"] = s.start, s.end
	return row{fields: fields, window: s, time: s.end.Add(-1)}
}
