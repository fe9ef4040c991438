package receivers

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	_ "github.com/weir/weir/formats" // for lines and json
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// patience is how long anything may take on a very busy machine.
const patience = time.Minute

// Running is one run of a job in this process. It is killed when its test ends.
type Running struct {
	*actors.Job
	t        testing.TB
	patience time.Duration
	// Kill ends the run at once, and frees its data folder for the next.
	Kill func()
}

// Start runs a job file's text with its state in dir. It is for a receiver's own tests, beyond [Run]. The config needs
// no Plan, Store or Dir, and the sink `json_lines` writes each row to its Stdout.
func Start(t testing.TB, dir, text string, config actors.Config) *Running {
	t.Helper()
	return start(t, dir, text, config, nil)
}

func start(t testing.TB, dir, text string, config actors.Config, f *faults) *Running {
	t.Helper()
	spec, err := jobfile.Parse("job.yaml", []byte(text), dir, spi.Default, func(string) (string, bool) { return "", false })
	must(t, err)
	config.Plan, err = job.NewPlan(spec, spi.Default, config.Mode == spi.Once)
	must(t, err)
	if f != nil {
		f.inject(config.Plan.Receivers[0])
	}
	store, err := persistence.OpenBadger(filepath.Join(dir, "store"))
	must(t, err)
	config.Store, config.Dir, config.StopPatience = store, dir, patience
	started, err := actors.Start(config)
	if err != nil {
		t.Fatal(errors.Join(err, store.Close()))
	}
	r := &Running{Job: started, t: t, patience: patience}
	r.Kill = sync.OnceFunc(func() {
		started.Abort()
		if f != nil {
			f.kill()
		}
		select {
		case <-started.Done():
		case <-time.After(patience):
			t.Error("the receiver goes on after its context has ended")
		}
		if err := store.Close(); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(r.Kill)
	return r
}

// Await polls until amiss returns nothing. The test fails with its words if the job ends first, or it takes too long.
func (r *Running) Await(amiss func() string) {
	r.t.Helper()
	for deadline := time.Now().Add(r.patience); ; time.Sleep(2 * time.Millisecond) {
		status := r.Status()
		problem := amiss()
		if problem == "" {
			return
		}
		if status.State != "running" || time.Now().After(deadline) {
			r.t.Fatalf("%s\nthe job's status: %+v", problem, status)
		}
	}
}

// End waits for the run to end by itself, frees its data folder, and returns its error.
func (r *Running) End() error {
	r.t.Helper()
	select {
	case <-r.Done():
	case <-time.After(r.patience):
		r.t.Fatalf("the job does not end: %+v", r.Status())
	}
	r.Kill()
	return r.Wait()
}

// Letters returns the dead letters of a run that has not been ended or killed, as JSON lines.
func (r *Running) Letters() string {
	snapshot := r.Snapshot()
	defer snapshot.Close()
	var out bytes.Buffer
	must(r.t, snapshot.WriteLetters(&out, time.UTC))
	return out.String()
}

// Unless returns problem unless ok, for [Running.Await].
func Unless(ok bool, problem string) string {
	if ok {
		return ""
	}
	return problem
}

// gate stops whoever passes while it is shut.
type gate struct {
	shut atomic.Bool
	// reached says that someone has had to wait.
	reached atomic.Bool
}

func (g *gate) pass(ctx context.Context) error {
	for g.shut.Load() && ctx.Err() == nil {
		g.reached.Store(true)
		time.Sleep(time.Millisecond)
	}
	return ctx.Err()
}

// faults stands between one run and its receiver.
type faults struct {
	// mappers stalls the job, room is a spool that is full, and disk is a sync that takes long.
	mappers, room, disk gate
	// volatile makes a kill a power cut, which loses all that was kept but not synced.
	volatile bool
	alive    context.Context
	kill     context.CancelFunc
}

func (f *faults) inject(r *job.Receiver) {
	f.alive, f.kill = context.WithCancel(context.Background())
	reading, newDecoder := *r.Reading, r.Reading.NewDecoder
	reading.NewDecoder = func(p spi.Projection) spi.Decoder { return gatedDecoder{newDecoder(p), f} }
	r.Reading = &reading
	if listen := r.Listen; listen != nil {
		r.Listen = func(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
			faulty := &faultySpool{Spool: spool, faults: f}
			err := listen(ctx, env, faulty)
			return cmp.Or(err, faulty.writeOut(ctx))
		}
	}
}

type gatedDecoder struct {
	spi.Decoder
	*faults
}

func (d gatedDecoder) Start(data, dialect []byte) {
	if d.mappers.shut.Load() && d.mappers.pass(d.alive) != nil {
		// The engine gets the time to notice the kill, so that what was held is not committed after all.
		time.Sleep(20 * time.Millisecond)
	}
	d.Decoder.Start(data, dialect)
}

// faultySpool takes nothing after a kill, since a dead process could not have tidied up.
type faultySpool struct {
	spi.Spool
	*faults
	mu       sync.Mutex
	unsynced []*spi.Chunk
}

func (s *faultySpool) Keep(ctx context.Context, chunk *spi.Chunk) error {
	if err := s.room.pass(s.alive); err != nil {
		return err
	}
	if !s.volatile {
		return s.Spool.Keep(ctx, chunk)
	}
	held := *chunk
	held.Data, held.Dialect, held.Refused = slices.Clone(held.Data), slices.Clone(held.Dialect), slices.Clone(held.Refused)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsynced = append(s.unsynced, &held)
	return nil
}

func (s *faultySpool) writeOut(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.alive.Err()
	for _, chunk := range s.unsynced {
		if err == nil {
			err = s.Spool.Keep(ctx, chunk)
		}
	}
	s.unsynced = nil
	return err
}

func (s *faultySpool) Sync(ctx context.Context) error {
	if err := cmp.Or(s.disk.pass(s.alive), s.writeOut(ctx)); err != nil {
		return err
	}
	return s.Spool.Sync(ctx)
}

func (s *faultySpool) Copy(ctx context.Context, source string, r io.Reader) error {
	return s.Spool.Copy(ctx, source, gatedReader{r, s.faults})
}

type gatedReader struct {
	io.Reader
	*faults
}

func (r gatedReader) Read(p []byte) (int, error) {
	if err := r.room.pass(r.alive); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// SetReadDeadline lets the engine interrupt a connection as it would without the gate.
func (r gatedReader) SetReadDeadline(t time.Time) error {
	if conn, ok := r.Reader.(interface{ SetReadDeadline(time.Time) error }); ok {
		return conn.SetReadDeadline(t)
	}
	return errors.ErrUnsupported
}
