package lawtest

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// join pairs two streams.
type join struct {
	with chain
	// left and right are the fields that stand in, as nulls, for a side that has no match.
	left, right       []string
	leftKey, rightKey string
	kind              string
	window            window
	within            time.Duration
	// maxRows is 0 for no limit. The model has one only for sides of plain records in windows that do not overlap.
	maxRows int
}

// rightName is what a field of the right side is called in a pair. It is empty for one that is left out.
func (j join) rightName(name string, left, right []string) string {
	if name == j.rightKey || j.window.over > 0 && strings.HasPrefix(name, "window_") {
		return ""
	}
	if slices.Contains(left, name) {
		for slices.Contains(left, name) || slices.Contains(right, name) {
			name += "_right"
		}
	}
	return name
}

func orNulls(fields object, names []string) object {
	if fields != nil {
		return fields
	}
	fields = object{}
	for _, name := range names {
		fields[name] = nil
	}
	return fields
}

// pair takes the zero row for a side that has no match.
func (j join) pair(left, right row, s span) row {
	fields, rights := maps.Clone(orNulls(left.fields, j.left)), orNulls(right.fields, j.right)
	if left.fields == nil {
		fields[j.leftKey] = rights[j.rightKey]
	}
	leftNames, rightNames := slices.Collect(maps.Keys(fields)), slices.Collect(maps.Keys(rights))
	for name, v := range rights {
		if name = j.rightName(name, leftNames, rightNames); name != "" {
			fields[name] = v
		}
	}
	joined := s.result(fields)
	if j.within == 0 {
		return joined
	}
	joined.time = left.time
	if left.fields == nil {
		joined.time = right.time
	}
	if left.fields == nil || right.fields == nil {
		joined.due = joined.time.Add(j.within + 1)
	}
	return joined
}

func (j join) options() []string {
	options := append(j.window.options(), fmt.Sprintf("by: {%s: %s}", j.leftKey, j.rightKey), "kind: "+j.kind)
	if j.within > 0 {
		options = append(options, fmt.Sprint("within: ", j.within))
	}
	if j.maxRows > 0 {
		options = append(options, fmt.Sprint("max_rows: ", j.maxRows))
	}
	return append(options, nest("with", j.with.text()))
}

// side groups the rows of one side, and counts those that it has no use or no room for.
func (j join) side(t *tally, rows []row, key string, outer bool) []group {
	w := j.window
	w.all = w.all || j.within > 0
	groups := w.groups(rows, []string{key})
	for i, g := range groups {
		if j.maxRows > 0 && len(g.rows) > j.maxRows && g.rows[0].fields[key] != nil {
			t.dead += len(g.rows) - j.maxRows
			groups[i].rows = g.rows[:j.maxRows]
		}
	}
	for _, r := range rows {
		if r.fields[key] == nil && !outer {
			t.filtered++
		}
	}
	return groups
}

func (j join) partners(r row, g group, others []group) []row {
	at := slices.IndexFunc(others, func(other group) bool { return other.key == g.key && other.window == g.window })
	if at < 0 || g.key == keyOf(nil, []string{j.leftKey}) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(others[at].rows), func(other row) bool {
		return j.within > 0 && r.time.Sub(other.time).Abs() > j.within
	})
}

func joinStep(j join) step {
	keepsLeft, keepsRight := j.kind == "left" || j.kind == "full", j.kind == "right" || j.kind == "full"
	return step{text: nest("join", j.options()...), run: func(m *model, in stream) stream {
		second := j.with.run(m, stream{})
		t := tally{in: in.plus(second)}
		lefts := j.side(&t, m.hold(0, in.rows), j.leftKey, keepsLeft)
		rights := j.side(&t, m.hold(1, second.rows), j.rightKey, keepsRight)
		for _, g := range lefts {
			for _, left := range g.rows {
				found := j.partners(left, g, rights)
				for _, right := range found {
					t.out = append(t.out, j.pair(left, right, g.window))
				}
				if len(found) == 0 && keepsLeft {
					t.out = append(t.out, j.pair(left, row{}, g.window))
				}
			}
		}
		for _, g := range rights {
			for _, right := range g.rows {
				if keepsRight && len(j.partners(right, g, lefts)) == 0 {
					t.out = append(t.out, j.pair(row{}, right, g.window))
				}
			}
		}
		// A drain also shows the windows that have no row yet, and later rows of those come at once.
		if m.drain {
			own := m.memory()
			for _, g := range slices.Concat(lefts, rights) {
				own.early = latest(own.early, g.window.end)
			}
		}
		out := m.emit(t, j.window)
		out.lag += j.within
		return out
	}}
}
