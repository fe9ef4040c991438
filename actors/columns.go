package actors

import (
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/job"
)

// requireColumns tells each step under a header which columns it needs, as far down as the header decides the fields.
// One file may lack a column that another had, and its rows must not pass for rows of empty cells.
func (n *node) requireColumns(above []*job.Watch) {
	for _, w := range above {
		if w.Step == n.Step {
			n.columns = append(n.columns, w.Field)
		}
	}
	if t := n.Transform; t != nil && !t.Known && !t.Uniform {
		return
	}
	for _, next := range n.next {
		next.requireColumns(slices.Concat(above, n.Watches))
	}
}

// refusesHeader makes dead letters of all the rows in hand, if they lack a column that the step needs.
func (n *node) refusesHeader() bool {
	for _, column := range n.columns {
		holds := func(name string) bool {
			rest, found := strings.CutPrefix(column, name)
			return found && (rest == "" || rest[0] == '.')
		}
		if slices.ContainsFunc(n.in.Fields, holds) {
			continue
		}
		reason := fmt.Errorf("the header has no column %q; if it may be absent, fill it in with `set` and `??`; "+
			"if the file has no header, its first row was taken for one, and it needs `columns`", column)
		n.p.tally.count(n.Step).In += int64(n.in.Len)
		for row := range n.in.Len {
			n.Reject(row, reason)
		}
		return true
	}
	return false
}
