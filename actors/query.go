package actors

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/state"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// ErrNoResults means that a query names no reducer.
var ErrNoResults = errors.New("no step that keeps results")

// Query picks rows of a job's state.
type Query struct {
	// Step is the handle of a reducer. By default, those that feed no other are meant.
	Step string
	// Keys, if any, are the keys wanted. For a key of several fields, they are its first values in order, or each is a
	// whole key with commas, which may have a space after each as the dashboard shows them.
	Keys []string
}

// isResult reports whether a reducer's rows are among what the job gives.
func isResult(r *job.Reducer) bool {
	return !r.Derived && slices.ContainsFunc(r.Edges, func(e *job.Edge) bool { return e.Sink != nil || e.Reducer.Derived })
}

func (q Query) reducers(plan *job.Plan) (chosen []*job.Reducer, err error) {
	var handles []string
	for _, r := range plan.Reducers {
		if r.Handle == q.Step || q.Step == "" && isResult(r) {
			chosen = append(chosen, r)
		}
		if !r.Derived {
			handles = append(handles, r.Handle)
		}
	}
	switch {
	case len(handles) == 0:
		return nil, fmt.Errorf("the job has %w", ErrNoResults)
	case len(chosen) == 0:
		return nil, fmt.Errorf("%w is called %q%s", ErrNoResults, q.Step, plugin.Suggest(q.Step, handles))
	}
	return chosen, nil
}

const nullKey = "null"

// hashes returns the ranges, in order, in which a reducer's state has the rows wanted.
func (q Query) hashes(r *job.Reducer) (ranges []state.Hashes) {
	keys, whole := q.wholeKeys(len(r.Output.By))
	if !whole || r.Finds == plugin.Anywhere {
		return []state.Hashes{state.AllGroups.Hashes()}
	}
	for _, values := range keys {
		key := plugin.NewKey(string(record.AppendKey(nil, time.UTC, values...)))
		if r.Finds == plugin.UnderKey {
			ranges = append(ranges, state.Hashes{From: uint64(key.Hash), To: uint64(key.Hash) + 1})
		} else {
			ranges = append(ranges, state.GroupAt(uint64(key.Hash)).Hashes())
		}
	}
	slices.SortFunc(ranges, func(a, b state.Hashes) int { return cmp.Compare(a.From, b.From) })
	return slices.Compact(ranges)
}

// wholeKeys returns the keys wanted, if the query spells each of them out in full and in only one way.
func (q Query) wholeKeys(width int) (keys [][]record.Value, whole bool) {
	spelled := [][]string{q.Keys}
	if width == 1 || slices.ContainsFunc(q.Keys, func(key string) bool { return strings.Contains(key, ",") }) {
		spelled = nil
		for _, key := range q.Keys {
			spelled = append(spelled, readings(key, width)...)
		}
	}
	for _, texts := range spelled {
		if len(texts) != width || width > 1 && slices.Contains(texts, nullKey) {
			return nil, false
		}
		var values []record.Value
		for _, text := range texts {
			values = append(values, record.Text(text))
		}
		if keys = append(keys, values); slices.Contains(texts, nullKey) {
			keys = append(keys, []record.Value{{}})
		}
	}
	return keys, len(q.Keys) > 0
}

// shownSeparator stands between the values of a key on the dashboard, where shownEmpty stands for empty text.
const shownSeparator, shownEmpty = ", ", `""`

// readings returns the values that the text of a whole key may stand for.
func readings(key string, width int) [][]string {
	switch {
	case width == 1 && key == shownEmpty:
		return [][]string{{key}, {""}}
	case width == 1:
		return [][]string{{key}}
	case strings.Contains(key, shownSeparator):
		return [][]string{strings.Split(key, ","), strings.Split(key, shownSeparator)}
	}
	return [][]string{strings.Split(key, ",")}
}

// rowPicker is the [plugin.Emitter] of an operator that is only asked for its rows.
type rowPicker struct {
	onlyRows
	zone     *time.Location
	by, keys []string
	take     func(block *record.Block, row int)

	texts   []string
	columns [][]record.Value
	scratch [][]record.Value
}

func newRowPicker(plan *job.Plan, r *job.Reducer, keys []string, take func(block *record.Block, row int)) *rowPicker {
	n := len(r.Output.By)
	return &rowPicker{onlyRows{}, plan.Zone, r.Output.By, keys, take, make([]string, n), make([][]record.Value, n), make([][]record.Value, n)}
}

func (p *rowPicker) Emit(block *record.Block) {
	if block.Removed {
		return
	}
	for i, field := range p.by {
		p.columns[i] = block.Column(field, &p.scratch[i])
	}
	for row := range block.Len {
		if len(p.keys) == 0 || p.wanted(row) {
			p.take(block, row)
		}
	}
}

func (p *rowPicker) wanted(row int) bool {
	for i, column := range p.columns {
		if text, isText := column[row].AsText(); isText {
			p.texts[i] = text
		} else if p.texts[i] = nullKey; !column[row].IsNull() {
			p.texts[i] = string(column[row].AppendKeyText(nil, p.zone))
		}
	}
	if len(p.keys) <= len(p.texts) && slices.Equal(p.texts[:len(p.keys)], p.keys) {
		return true
	}
	return slices.ContainsFunc(p.keys, func(key string) bool {
		isEmpty := key == shownEmpty && len(p.texts) == 1 && p.texts[0] == ""
		return isEmpty || spells(key, p.texts, ",") || spells(key, p.texts, shownSeparator)
	})
}

// spells reports whether key is the values with a separator between them.
func spells(key string, values []string, separator string) bool {
	for i, value := range values {
		found := true
		if i > 0 {
			key, found = strings.CutPrefix(key, separator)
		}
		if !found || !strings.HasPrefix(key, value) {
			return false
		}
		key = key[len(value):]
	}
	return key == ""
}

// onlyRows has the methods of a [plugin.Emitter] that [plugin.Operator.Rows] has no use for.
type onlyRows struct{}

func (onlyRows) Forget(string, int64) {}
func (onlyRows) Reject([]byte, error) {}
func (onlyRows) Filtered(int)         {}

// appendRow appends a row as JSON, with the step that it is from unless that is empty.
func appendRow(dst []byte, block *record.Block, row int, step string, zone *time.Location) []byte {
	fields := block.Record(row).Fields()
	if step != "" {
		fields = append(fields, record.Field{Name: "_step", Value: record.Text(step)})
	}
	return record.Object(fields).AppendJSON(dst, zone)
}
