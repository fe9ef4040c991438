package sinks

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// journal holds each row that the engine has given to the sink, once, in order.
type journal struct {
	mu sync.Mutex
	// last has each instance's highest sequence.
	last map[string]uint64
	rows []Row
}

func (j *journal) add(instance string, d *spi.Delivery) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.last == nil {
		j.last = map[string]uint64{}
	}
	if d.Sequence <= j.last[instance] {
		return
	}
	j.last[instance] = d.Sequence
	for _, block := range d.Blocks {
		for i := range block.Len {
			row := Row{}
			for column, name := range block.Fields {
				if v := block.Columns[column][i]; !v.IsNull() {
					row[strings.Clone(name)] = string(v.AppendText(nil, time.UTC))
				}
			}
			if block.Removed {
				row[Deleted] = "true"
			}
			j.rows = append(j.rows, row)
		}
	}
}

// forgetIfLost drops the rows so far if the sink says that its destination has lost them.
func (j *journal) forgetIfLost(err error) {
	if spi.LossOf(err) != spi.NoLoss {
		j.forget()
	}
}

func (j *journal) forget() {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.rows = nil
}

func (j *journal) all() []Row {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.rows)
}

// spell writes each row as the values of the shape's fields, but for times, with a space between them and a leading
// "-" for a removal.
func (r *rig) spell(rows ...Row) []string {
	spelled := make([]string, len(rows))
	for i, row := range rows {
		spelled[i] = spell(row, slices.DeleteFunc(slices.Clone(r.job.shape.Fields), isTime))
		if row[Deleted] == "true" {
			spelled[i] = "-" + spelled[i]
		}
	}
	return spelled
}

func isTime(field string) bool { return strings.HasPrefix(field, "window_") }

func spell(row Row, fields []string) string {
	var values []string
	for _, field := range fields {
		value, present := row[field]
		if !present {
			value = "(null)"
		}
		values = append(values, value)
	}
	return strings.Join(values, " ")
}

// holds fails the case unless the destination has these results. A log must have every row that led to them.
func (r *rig) holds(want ...string) {
	r.t.Helper()
	given := r.given()
	if amiss := differ(r.spell(r.replay(given)...), want); !r.sink.Table && amiss != "" {
		r.t.Fatalf("the engine, not the sink, is at fault: %s", amiss)
	}
	for deadline := time.Now().Add(testserver.Patience); ; time.Sleep(20 * time.Millisecond) {
		rows, err := r.Read()
		r.must(err)
		amiss := differ(r.spell(rows...), want)
		if !r.sink.Table {
			amiss = r.differAsLogs(r.spell(rows...), r.spell(given...))
		}
		if amiss == "" {
			break
		}
		if !r.target.Lags || time.Now().After(deadline) {
			r.t.Fatalf("the destination is wrong: %s", amiss)
		}
	}
	if !r.job.shape.Refuses {
		r.hasLetters(0)
	}
}

func (r *rig) hasLetters(want int) {
	r.t.Helper()
	if r.status.DeadLetters != int64(want) {
		r.t.Fatalf("there are %d dead letters, want %d: %q", r.status.DeadLetters, want, r.status.Run.FirstDead)
	}
}

// given returns the journal without the rows that the destination cannot take.
func (r *rig) given() []Row {
	unfit, err := JSONRows([]byte(r.target.Unfit))
	r.must(err)
	return slices.DeleteFunc(r.journal.all(), func(row Row) bool {
		return r.job.shape.Refuses && slices.Equal(r.spell(row), r.spell(unfit...))
	})
}

// replay returns what is left of a log once its replacements and removals are applied.
func (r *rig) replay(log []Row) []Row {
	if r.job.shape.Identity == nil {
		return log
	}
	table := map[string]Row{}
	for _, row := range log {
		name := spell(row, r.job.shape.Identity)
		if table[name] = row; row[Deleted] != "" {
			delete(table, name)
		}
	}
	return slices.Collect(maps.Values(table))
}

func (r *rig) differAsLogs(got, want []string) string {
	amiss := differ(got, want)
	if r.mayRepeat && r.sink.Promise == spi.AtLeastOnce {
		set := func(rows []string) []string { return slices.Compact(slices.Sorted(slices.Values(rows))) }
		amiss = differ(set(got), set(want))
	}
	if amiss != "" || r.target.Lacks&Order != 0 {
		return amiss
	}
	for _, row := range want {
		at := slices.Index(got, row)
		if at < 0 {
			return fmt.Sprintf("%q is out of order", row)
		}
		got = got[at+1:]
	}
	return ""
}

// differ compares rows in any order, and returns "" if they are alike.
func differ(got, want []string) string {
	surplus := map[string]int{}
	for _, row := range got {
		surplus[row]++
	}
	for _, row := range want {
		surplus[row]--
	}
	var missing, extra []string
	for _, row := range slices.Sorted(maps.Keys(surplus)) {
		if surplus[row] < 0 {
			missing = append(missing, row)
		} else if surplus[row] > 0 {
			extra = append(extra, row)
		}
	}
	if missing == nil && extra == nil {
		return ""
	}
	const shown = 10
	return fmt.Sprintf("it has %d rows and should have %d; it lacks %q, and has too many of %q",
		len(got), len(want), missing[:min(shown, len(missing))], extra[:min(shown, len(extra))])
}
