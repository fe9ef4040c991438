package jobtest

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// oneAtATime guards the clock of expressions, which belongs to the process.
var oneAtATime sync.Mutex

// run is a case under way.
type run struct {
	*Case
	config actors.Config
	// job is the last that was started, and running says that it has not been ended.
	job     *actors.Job
	running bool
	// now moves only between batches, so that every record of one sees the same time.
	now atomic.Pointer[time.Time]
	// checked counts the dead letters that a check has seen, by their text.
	checked map[string]int
}

// Run runs a case, which can be done once. The error is the first check that fails, or else why the job did.
func (c *Case) Run(log *slog.Logger) error {
	oneAtATime.Lock()
	defer oneAtATime.Unlock()
	defer timetext.Freeze(nil)
	dir, err := os.MkdirTemp("", "weir-test-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // it holds nothing that lasts
	r := &run{Case: c, checked: map[string]int{}}
	// One core keeps the order of records, and so of floating-point sums, the same in every run.
	r.config = actors.Config{
		Plan: c.plan, Store: persistence.NewMemory(), Dir: dir, Cores: 1, Log: log, Stepped: true, Now: func() time.Time { return *r.now.Load() },
	}
	r.setClock(c.start)
	defer r.kill()
	if err := r.resume(); err != nil {
		return r.failed(c.Line, "the job does not start: %v", err)
	}
	for _, m := range c.Moves {
		if m.Verb.Checks() {
			if err := r.check(m); err != nil {
				return err
			}
		} else if err := r.act(m); err != nil {
			return r.failed(m.Line, "the job failed: %v", err)
		}
	}
	return r.checkLetters(c.Line, nil, "the job made dead letters that no `dead` lists")
}

// failed describes a failure, with what the job has warned of, which is often the cause.
func (r *run) failed(line int, format string, args ...any) error {
	text := job.Problem{File: r.file, Line: line, Cause: fmt.Sprintf(format, args...)}.String()
	if r.job != nil {
		for _, warning := range r.job.Status().Warnings {
			text += "\nwarning: " + warning
		}
	}
	return errors.New(text)
}

func (r *run) setClock(to time.Time) {
	r.now.Store(&to)
	timetext.Freeze(&to)
}

// resume starts the job from its saved state, unless it is running.
func (r *run) resume() error {
	if r.running {
		return nil
	}
	for _, in := range r.inputs {
		in.setEnded(false)
	}
	started, err := actors.Start(r.config)
	if err != nil {
		return err
	}
	r.job, r.running = started, true
	if err := r.job.Advance(r.config.Now()); err != nil {
		return err
	}
	for _, in := range r.inputs {
		if err := r.feed(in, nil); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) kill() {
	if r.running {
		r.job.Abort()
		<-r.job.Done()
		r.running = false
	}
}

func (r *run) feed(in *input, entries []entry) error {
	select {
	case <-in.give(entries):
		return nil
	case <-r.job.Done():
		return r.job.Wait()
	}
}

func (r *run) act(m jobfile.Move) error {
	if m.Opens {
		for _, out := range r.outputs {
			out.written = nil
		}
	}
	if m.Verb == jobfile.Restart {
		r.kill()
	}
	if err := r.resume(); err != nil {
		return err
	}
	switch m.Verb {
	case jobfile.Input:
		for _, listing := range m.Listings {
			in := find(r.Case, r.inputs, listing, "receiver")
			if err := r.feed(in, in.prepare(listing.Items)); err != nil {
				return err
			}
		}
		return r.advance(r.batchEnd(r.config.Now()))
	case jobfile.Wait:
		return r.wait(r.config.Now().Add(m.Wait))
	case jobfile.Drain:
		for _, in := range r.inputs {
			in.setEnded(true)
		}
		r.running = false
		return r.job.Wait()
	}
	return nil
}

func (r *run) batchEnd(at time.Time) time.Time {
	batches := windows.New(r.plan.Batch, r.plan.Batch, r.plan.Zone)
	return time.Unix(0, batches.PaneSpan(batches.Pane(at.UnixNano())).End)
}

func (r *run) advance(to time.Time) error {
	defer r.setClock(to)
	return r.job.Advance(to)
}

// wait ends each batch up to a time. In a long wait they merge, as those of a job that is behind do, but for the last
// few: a window is dropped only some batches after its time has come.
func (r *run) wait(until time.Time) error {
	const mostStrides, lastSingly = 1000, 5
	stride, merging := until.Sub(r.config.Now())/mostStrides, until.Add(-lastSingly*r.plan.Batch)
	for r.config.Now().Before(until) {
		next := r.config.Now()
		if stride > r.plan.Batch && next.Before(merging) {
			next = next.Add(min(stride, merging.Sub(next)))
		}
		if next = r.batchEnd(next); next.After(until) {
			next = until
		}
		if err := r.advance(next); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) check(m jobfile.Move) error {
	var failures []string
	for _, listing := range m.Listings {
		if m.Verb == jobfile.Dead {
			return r.checkLetters(m.Line, listing.Items, "the dead letters are not as expected")
		}
		out := find(r.Case, r.outputs, listing, "sink")
		got, what := out.written, "the rows written to "+out.handle+" are"
		if m.Verb == jobfile.Table {
			got, what = out.table(), "the table of "+out.handle+" is"
		}
		if difference := compare(listing.Items, got, rowLikeness(r.plan.Zone), r.plan.Zone); difference != "" {
			failures = append(failures, what+" not as expected\n"+difference)
		}
	}
	if len(failures) == 0 {
		return nil
	}
	letters, err := r.newLetters()
	for _, letter := range letters[:min(len(letters), mostShown)] {
		failures = append(failures, "dead letter: "+string(letter.AppendJSON(nil, r.plan.Zone)))
	}
	return errors.Join(r.failed(m.Line, "%s", strings.Join(failures, "\n")), err)
}

func (r *run) checkLetters(line int, want []jobfile.Item, otherwise string) error {
	got, err := r.newLetters()
	if err != nil {
		return err
	}
	if difference := compare(want, got, letterLikeness(r.plan.Zone), r.plan.Zone); difference != "" {
		return r.failed(line, "%s\n%s", otherwise, difference)
	}
	return nil
}

// newLetters returns the dead letters that it has not returned before.
func (r *run) newLetters() (letters []record.Value, err error) {
	snapshot := r.job.Snapshot()
	defer snapshot.Close()
	var text bytes.Buffer
	if err := snapshot.WriteLetters(&text, r.plan.Zone); err != nil {
		return nil, err
	}
	all := map[string]int{}
	for line := range strings.Lines(text.String()) {
		if all[line]++; all[line] <= r.checked[line] {
			continue
		}
		letter, err := record.ParseJSON(strings.TrimSpace(line))
		if err != nil {
			return nil, err
		}
		var shown []record.Field
		for _, name := range []string{"reason", "step", "record", "origin"} {
			shown = append(shown, record.Field{Name: name, Value: letter.Get(name)})
		}
		letters = append(letters, record.Object(shown))
	}
	r.checked = all
	return letters, nil
}
