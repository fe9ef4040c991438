package sinks

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	_ "github.com/weir/weir/formats" // the jobs read JSON
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	_ "github.com/weir/weir/reducers"   // and count
	_ "github.com/weir/weir/transforms" // and filter
)

// rig is what outlives the runs of one case: its input, its state and its destination.
type rig struct {
	Destination
	t      testing.TB
	target Target
	job    testJob
	name   string
	dir    string

	in, labels *feed
	store      *persistence.Memory
	// clockOffset is added to the time of later runs.
	clockOffset time.Duration
	journal     journal
	// sink is the plan of the last run, and status how that ended.
	sink   spi.SinkPlan
	status status.Status
	// mayRepeat says that there has been a fault after which a sink that writes at least once may repeat rows.
	mayRepeat bool
	// id is the sink's, if it has one.
	id    string
	story story
}

// story is the engine's log and the case's faults, which are shown if it fails.
type story struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (s *story) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(line)
}

func newRig(t testing.TB, target Target, j testJob) *rig {
	r := &rig{t: t, target: target, job: j, name: testserver.Name(), dir: t.TempDir(), in: &feed{}, labels: &feed{}, store: persistence.NewMemory()}
	r.Destination = target.New(t, j.shape)
	t.Cleanup(func() {
		r.story.mu.Lock()
		defer r.story.mu.Unlock()
		if t.Failed() && r.story.text.Len() > 0 {
			t.Logf("steps: %s\n%s", strings.Join(j.steps, " | "), &r.story.text)
		}
	})
	return r
}

func (r *rig) note(format string, args ...any) { fmt.Fprintf(&r.story, format+"\n", args...) }

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatalf("%v", err)
	}
}

func (r *rig) plan(once bool) *job.Plan {
	r.t.Helper()
	options := map[string]any{}
	if maps.Copy(options, r.Options); r.job.shape.Keyed {
		options["key"] = r.job.shape.Identity
	}
	if r.id != "" {
		options["id"] = r.id
	}
	encoded, err := json.Marshal(options)
	r.must(err)
	text := fmt.Sprintf("name: %s\nbatch: 20ms\nsteps:\n  - sink_suite_feed: in\n", r.name)
	for _, step := range r.job.steps {
		text += "  - " + step + "\n"
	}
	text += fmt.Sprintf("  - %s: %s\n", r.target.Step, strings.ReplaceAll(string(encoded), "$", "$$"))
	spec, err := jobfile.Parse("suite.yaml", []byte(text), r.dir, spi.Default, func(string) (string, bool) { return "", false })
	r.must(err)
	plan, err := job.NewPlan(spec, spi.Default, once)
	r.must(err)
	return plan
}

// how says what is special about a run.
type how struct {
	reset []string
	// at returns the fault that is to happen at a stage, if any.
	at func(stage) error
	// forgetful keeps the engine from hearing that anything is durable.
	forgetful bool
	// outlives keeps the writer open when the run is killed.
	outlives bool
	// lookPause is how long the sink is idle before each look, if not the default.
	lookPause time.Duration
}

// run is one run of a rig's job.
type run struct {
	*rig
	how
	engine   *actors.Job
	sinkStep int
	// mu is held while at is called.
	mu              sync.Mutex
	killed, hasRead atomic.Bool
	stale           chan *spy
	// looks counts those that have ended.
	looks atomic.Int64
}

func (r *rig) start(mode spi.Mode, h how) *run {
	r.t.Helper()
	running := &run{rig: r, how: h, stale: make(chan *spy, 1)}
	plan, store, offset := r.plan(mode == spi.Once), r.store, r.clockOffset
	if mode == spi.Once {
		store = persistence.NewMemory()
	}
	r.note("a run with %d records so far", len(r.in.all()))
	r.sink, r.mayRepeat = plan.Sinks[0].SinkPlan, r.mayRepeat || h.at != nil
	plan.Sinks[0].Open, running.sinkStep = running.spyOn(r.sink.Open), plan.Sinks[0].Index
	for _, receiver := range plan.Receivers {
		f := map[string]*feed{"in": r.in, "labels": r.labels}[receiver.Source]
		receiver.Open = func(_ context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
			return f.open(env, func() { running.hasRead.Store(true) }), nil
		}
	}
	var err error
	running.engine, err = actors.Start(actors.Config{
		Plan: plan, Store: mortalStore{store, running}, Dir: r.dir, Mode: mode, Reset: h.reset, Cores: 2,
		StopPatience: testserver.Patience, LookPause: h.lookPause, Now: func() time.Time { return time.Now().Add(offset) },
		Log: slog.New(slog.NewTextHandler(&r.story, nil)), Stdout: cmp.Or(r.Stdout, io.Discard),
	})
	r.must(err)
	r.t.Cleanup(func() {
		running.engine.Abort()
		<-running.engine.Done()
	})
	return running
}

// end waits for a run to end by itself, and reports whether it was killed.
func (r *run) end() (killed bool) {
	r.t.Helper()
	select {
	case <-r.engine.Done():
	case <-time.After(testserver.Patience):
		r.t.Fatalf("the job does not end: %+v", r.engine.Status())
	}
	if r.status = r.engine.Status(); !r.killed.Load() {
		r.must(r.engine.Wait())
	}
	return r.killed.Load()
}

func (r *run) stop() {
	r.t.Helper()
	r.engine.Stop()
	r.end()
}

// drain adds records, and runs the job until they are durable.
func (r *rig) drain(records ...string) {
	r.t.Helper()
	r.in.add(records...)
	r.start(spi.Drain, how{}).end()
}

// await waits for something to be true of a running job's status.
func (r *run) await(what string, done func(status status.Status, sink status.StepStatus) bool) {
	r.t.Helper()
	testserver.Wait(r.t, what, func() bool {
		status := r.engine.Status()
		if done(status, status.Steps[r.sinkStep]) {
			return true
		}
		if status.State != "running" {
			r.must(errors.Join(fmt.Errorf("the job has %s before %s", status.State, what), r.engine.Wait()))
		}
		return false
	})
}

// send adds records, and waits until they and all that follows from them are committed.
func (r *run) send(records ...string) {
	r.t.Helper()
	r.in.add(records...)
	r.await("the input to be read", func(s status.Status, _ status.StepStatus) bool { return s.Steps[0].In == int64(len(r.in.all())) })
	batch := r.engine.Status().Batch + 2
	r.await("a batch to end", func(s status.Status, _ status.StepStatus) bool { return s.Batch >= batch })
}

// deliver is send, for a sink that makes rows durable without a flush, and also waits for that.
func (r *run) deliver(records ...string) {
	r.t.Helper()
	r.send(records...)
	r.await("the output to be durable", func(_ status.Status, sink status.StepStatus) bool { return sink.Backlog == 0 })
}

// first returns a fault that happens the first time that a run comes to a stage.
func first(wanted stage, fault func() error) func(stage) error {
	done := false
	return func(s stage) error {
		if done || s != wanted {
			return nil
		}
		done = true
		return fault()
	}
}

func kill() error { return errKilled }
