// Package inspect reads a job's results, dead letters and status without holding the job up: from a commit by a
// [Snapshot], or from the memory of running reducers by an [Asker].
package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/state"
	"github.com/weir/weir/internal/suggest"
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

// How keys are spelled in a query.
const (
	nullKey = "null"
	// shownSeparator stands between the values of a key on the dashboard, and shownEmpty stands for empty text.
	shownSeparator = ", "
	shownEmpty     = `""`
)

func (q Query) reducers(plan *job.Plan) ([]*job.Reducer, error) {
	var chosen []*job.Reducer
	var handles []string
	for _, r := range plan.Reducers {
		if r.Handle == q.Step || q.Step == "" && r.IsResult() {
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
		return nil, fmt.Errorf("%w is called %q%s", ErrNoResults, q.Step, suggest.Suggest(q.Step, handles))
	}
	return chosen, nil
}

// labelOf returns the name to put in a reducer's rows, which is needed only among those of others.
func labelOf(r *job.Reducer, chosen []*job.Reducer) string {
	if len(chosen) == 1 {
		return ""
	}
	return r.Handle
}

// hashes returns the ranges, in order, in which a reducer's state has the rows wanted.
func (q Query) hashes(r *job.Reducer) []state.Hashes {
	keys, areWhole := q.wholeKeys(len(r.Output.By))
	if !areWhole || r.Finds == keyed.Anywhere {
		return []state.Hashes{state.AllHashes}
	}
	var ranges []state.Hashes
	for _, values := range keys {
		hash := uint64(keyed.NewKey(string(record.AppendKey(nil, time.UTC, values...))).Hash)
		if r.Finds == keyed.UnderKey {
			ranges = append(ranges, state.Hashes{From: hash, To: hash + 1})
		} else {
			ranges = append(ranges, state.HashesOf(state.GroupAt(hash)))
		}
	}
	slices.SortFunc(ranges, func(a, b state.Hashes) int { return cmp.Compare(a.From, b.From) })
	return slices.Compact(ranges)
}

// wholeKeys returns the keys wanted, if the query spells each of them out in full and in only one way.
func (q Query) wholeKeys(width int) (keys [][]record.Value, areWhole bool) {
	spelled := [][]string{q.Keys}
	if width == 1 || slices.ContainsFunc(q.Keys, func(key string) bool { return strings.Contains(key, ",") }) {
		spelled = nil
		for _, key := range q.Keys {
			spelled = append(spelled, readings(key, width)...)
		}
	}
	for _, texts := range spelled {
		hasNull := slices.Contains(texts, nullKey)
		if len(texts) != width || width > 1 && hasNull {
			return nil, false
		}
		var values []record.Value
		for _, text := range texts {
			values = append(values, record.Text(text))
		}
		keys = append(keys, values)
		if hasNull {
			keys = append(keys, []record.Value{{}})
		}
	}
	return keys, len(q.Keys) > 0
}

// readings returns the lists of values that the text of a whole key may stand for.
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
