package lawtest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/weir/weir/actors"
	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	_ "github.com/weir/weir/reducers"
	_ "github.com/weir/weir/sinks"
	_ "github.com/weir/weir/transforms"
)

// patience is how long anything may take on a very busy machine.
const patience = time.Minute

// rig is what outlives the runs of one job: its input, its output, its data folder and its clock. In a job file,
// $RIG/NAME names one of its feeds or tables.
type rig struct {
	t   *testing.T
	id  string
	dir string
	// text is the job file of the next run.
	text string
	// memory, if set, is the store, in place of one in the data folder.
	memory *persistence.Memory
	// stepped, if set, is the time, which then moves only when the test moves it.
	stepped atomic.Pointer[time.Time]
	disk    disk
	power   power
	// wrapStore, if set, stands between the job and its store.
	wrapStore           func(persistence.Store) persistence.Store
	chunkLines, sinkLag atomic.Int64
	// hiccup fails a call to a feed or a table.
	hiccup      fault
	clockOffset atomic.Int64
	// edited says that sinks may get rows of an earlier job.
	edited atomic.Bool
	// story is shown if the test fails.
	story []string

	mu     sync.Mutex
	feeds  map[string]*feed
	tables map[string]*table
}

var (
	rigs     sync.Map
	rigsMade atomic.Int64
)

func newRig(t *testing.T, text string) *rig {
	r := &rig{t: t, id: fmt.Sprint(rigsMade.Add(1)), dir: t.TempDir(), text: text, feeds: map[string]*feed{}, tables: map[string]*table{}}
	r.chunkLines.Store(1000)
	rigs.Store(r.id, r)
	t.Cleanup(func() {
		rigs.Delete(r.id)
		for name, table := range r.tables {
			for _, breach := range table.breaches {
				t.Errorf("table %s: %s", name, breach)
			}
		}
		if t.Failed() {
			t.Logf("the job:\n%s\nits runs:\n%s", r.text, strings.Join(r.story, "\n"))
		}
		// A test that has ended keeps its clean-ups, and so the rig, until the last of its siblings has.
		r.story, r.memory = nil, nil
		r.feeds, r.tables = map[string]*feed{}, map[string]*table{}
	})
	return r
}

func findRig(path string) (r *rig, name string) {
	id, name, _ := strings.Cut(path, "/")
	found, _ := rigs.Load(id)
	return found.(*rig), name
}

func (r *rig) feed(name string) *feed {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.feeds[name] == nil {
		r.feeds[name] = &feed{changed: make(chan struct{}), rests: make(chan struct{}, 1)}
	}
	return r.feeds[name]
}

func (r *rig) table(name string) *table {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.tables[name] == nil {
		r.tables[name] = &table{identified: map[string]change{}}
	}
	return r.tables[name]
}

// input returns the lines of every feed so far.
func (r *rig) input() map[string][]string {
	r.mu.Lock()
	defer r.mu.Unlock()
	input := map[string][]string{}
	for name, f := range r.feeds {
		input[name], _, _ = f.look()
	}
	return input
}

func (r *rig) note(format string, args ...any) {
	r.story = append(r.story, fmt.Sprintf(format, args...))
}

func (r *rig) storeDir() string { return filepath.Join(r.dir, "store") }

func (r *rig) openStore() (persistence.Store, error) {
	if r.memory != nil {
		return r.memory, nil
	}
	return persistence.OpenBadger(r.storeDir())
}

func (r *rig) now() time.Time {
	if at := r.stepped.Load(); at != nil {
		return *at
	}
	return time.Now().Add(time.Duration(r.clockOffset.Load()))
}

var errInjected = errors.New("the test has failed this call")

// fault fails one call, counted across runs.
type fault struct{ callsLeft atomic.Int64 }

func (f *fault) strike() error {
	if f.callsLeft.Add(-1) == 0 {
		return errInjected
	}
	return nil
}

// run is one run of a rig's job.
type run struct {
	*actors.Job
	*rig
	plan  *job.Plan
	close func()
}

// tryStart opens the store and starts the job. It fills in all of the config that the rig knows.
func (r *rig) tryStart(config actors.Config) (*run, error) {
	r.t.Helper()
	spec, err := jobfile.Parse("law.yaml", []byte(r.text), r.dir, spi.Default, func(string) (string, bool) { return r.id, true })
	r.must(err)
	config.Plan, err = job.NewPlan(spec, spi.Default, config.Mode == spi.Once)
	r.must(err)
	store, err := r.openStore()
	r.must(err)
	config.Store, config.Dir = store, r.dir
	config.Now, config.Stepped = r.now, r.stepped.Load() != nil
	config.StopPatience = cmp.Or(config.StopPatience, patience)
	if r.power.failed != nil {
		config.Store = poweredStore{store, &r.power}
	}
	if r.wrapStore != nil {
		config.Store = r.wrapStore(store)
	}
	started, err := actors.Start(config)
	if err != nil {
		return nil, errors.Join(err, store.Close())
	}
	running := &run{Job: started, rig: r, plan: config.Plan, close: sync.OnceFunc(func() {
		started.Abort()
		<-started.Done()
		if err := store.Close(); err != nil {
			r.t.Error(err)
		}
	})}
	r.t.Cleanup(running.close)
	return running, nil
}

func (r *rig) start(config actors.Config) *run {
	r.t.Helper()
	running, err := r.tryStart(config)
	r.must(err)
	return running
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// end waits for the run to end by itself.
func (r *run) end() error {
	r.t.Helper()
	select {
	case <-r.Done():
	case <-time.After(patience):
		r.t.Fatalf("the job does not end: %+v", r.Status())
	}
	return r.Wait()
}

func (r *run) stop() {
	r.t.Helper()
	r.Stop()
	r.must(r.end())
	r.close()
}

// await polls until nothing is amiss.
func (r *run) await(amiss func() string) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); amiss() != ""; time.Sleep(2 * time.Millisecond) {
		if status := r.Status(); status.State == "failed" || time.Now().After(deadline) {
			r.t.Fatalf("%s\nthe job's status: %+v", amiss(), status)
		}
	}
}

// awaitRead waits until all that the feeds let it read is committed.
func (r *run) awaitRead() {
	r.t.Helper()
	r.await(func() string {
		status := r.Status()
		for _, receiver := range r.plan.Receivers {
			_, readable, _ := r.feed(receiver.Source).look()
			if read := status.Steps[receiver.Index].In; read != int64(readable) {
				return fmt.Sprintf("%s has read %d of %d lines", receiver.Handle, read, readable)
			}
		}
		return ""
	})
}

// awaitBatches waits until so many more batches have ended.
func (r *run) awaitBatches(n uint64) {
	r.t.Helper()
	want := r.Status().Batch + n
	r.await(func() string {
		if r.Status().Batch < want {
			return "no batch ends"
		}
		return ""
	})
}

// savedRows returns a reducer's rows as of the last commit.
func (r *run) savedRows(step string) []string {
	r.t.Helper()
	snapshot := r.Snapshot()
	defer snapshot.Close()
	var out bytes.Buffer
	r.must(snapshot.WriteRows(&out, r.plan, inspect.Query{Step: step}))
	return slices.Collect(strings.Lines(out.String()))
}

func (r *run) letters() []string {
	r.t.Helper()
	snapshot := r.Snapshot()
	defer snapshot.Close()
	var out bytes.Buffer
	r.must(snapshot.WriteLetters(&out, time.UTC))
	return slices.Collect(strings.Lines(out.String()))
}
