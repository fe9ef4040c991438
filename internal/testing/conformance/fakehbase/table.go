package fakehbase

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// Cell is the newest version of a column in a row.
type Cell struct {
	Row, Column, Value string
	Timestamp          int64
}

type place struct{ row, name string }

// table keeps one version of each cell, and never compacts its tombstones away.
type table struct {
	families []string
	// region is the ID of its oldest region.
	region int
	// ttl has the seconds for which the cells of some families last.
	ttl   map[string]int
	cells map[place]Cell
	// tombstones has, for a row's family, the timestamp up to which its cells are hidden, even those that come later.
	tombstones map[place]int64
}

func (g *Gateway) newTable(families []string) *table {
	g.made++
	return &table{families, g.made, map[string]int{}, map[place]Cell{}, map[place]int64{}}
}

func familyOf(column string) string {
	family, _, _ := strings.Cut(column, ":")
	return family
}

func (t *table) put(c Cell) {
	if at := (place{c.Row, c.Column}); c.Timestamp >= t.cells[at].Timestamp {
		t.cells[at] = c
	}
}

func (t *table) delete(row, family string, upTo int64) {
	t.tombstones[place{row, family}] = max(t.tombstones[place{row, family}], upTo)
}

func (t *table) shows(c Cell) bool {
	if ttl := t.ttl[familyOf(c.Column)]; ttl > 0 && time.Since(time.UnixMilli(c.Timestamp)).Seconds() > float64(ttl) {
		return false
	}
	return c.Timestamp > t.tombstones[place{c.Row, familyOf(c.Column)}]
}

// visible returns cells in the order of a scan.
func (t *table) visible() []Cell {
	cells := slices.DeleteFunc(slices.Collect(maps.Values(t.cells)), func(c Cell) bool { return !t.shows(c) })
	slices.SortFunc(cells, func(a, b Cell) int { return slices.Compare([]string{a.Row, a.Column}, []string{b.Row, b.Column}) })
	return cells
}
