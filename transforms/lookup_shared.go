package transforms

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

// badTablePause is the longest wait before a table with a fault of its own, such as a repeated key, is read again.
const badTablePause = time.Minute

// sharedTable is the one copy of a table that all of a step's mappers use. It implements [spi.Outages], by which
// its refresher reports through the mappers that are still in use.
type sharedTable struct {
	source  *tableSource
	refresh time.Duration
	current atomic.Pointer[lookupTable]

	mu sync.Mutex
	// users counts the mappers whose context has not ended. While there are any, stop ends the refreshing.
	users int
	stop  func()
	// listeners has the [spi.Outages] of those mappers as its keys.
	listeners sync.Map
}

// acquire makes sure that there is a table, and keeps it fresh until ctx ends.
func (s *sharedTable) acquire(ctx context.Context, env *spi.TransformEnv) error {
	if env.Outages != nil {
		defer env.Outages.Block()()
		s.listeners.Store(env.Outages, true)
		context.AfterFunc(ctx, func() { s.listeners.Delete(env.Outages) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		if err := s.start(ctx, env); err != nil {
			return err
		}
	}
	s.users++
	context.AfterFunc(ctx, s.release)
	return nil
}

// start reads the table and starts the refresher. If the job has only restarted from its last commit, a failure to read
// is like that of a refresh: the table from before serves until there is a new one.
func (s *sharedTable) start(ctx context.Context, env *spi.TransformEnv) error {
	load := func() error { return s.load(ctx, env) }
	var err error
	if s.current.Load() == nil {
		err = spi.Outlast(ctx, env.Outages, load)
	} else {
		err = load()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if s.current.Load() == nil {
		return err
	}
	s.Trouble(err)
	refreshing, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var refresher sync.WaitGroup
	refresher.Go(func() {
		if err != nil {
			s.reload(refreshing, env)
		}
		for s.refresh > 0 && wait.For(refreshing, s.refresh) {
			s.reload(refreshing, env)
		}
	})
	s.stop = func() {
		cancel()
		refresher.Wait()
	}
	return nil
}

func (s *sharedTable) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users--
	if s.users == 0 {
		s.stop()
	}
}

func (s *sharedTable) load(ctx context.Context, env *spi.TransformEnv) error {
	table, err := s.source.read(ctx, env, s.Trouble)
	if err == nil {
		s.current.Store(table)
	}
	return err
}

// reload returns when the table has been read again or ctx ends. Records meanwhile use the table that there is.
func (s *sharedTable) reload(ctx context.Context, env *spi.TransformEnv) {
	pause := badTablePause
	if s.refresh > 0 {
		pause = min(pause, s.refresh)
	}
	for {
		err := spi.Outlast(ctx, s, func() error { return s.load(ctx, env) })
		if ctx.Err() != nil {
			return
		}
		s.Trouble(err)
		if err == nil || !wait.For(ctx, pause) {
			return
		}
	}
}

// Trouble implements [spi.Outages].
func (s *sharedTable) Trouble(err error) {
	if errors.Is(err, context.Canceled) {
		return
	}
	for listener := range s.listeners.Range {
		listener.(spi.Outages).Trouble(err)
	}
}

// Block implements [spi.Outages]. No record waits for a refresh.
func (*sharedTable) Block() (unblock func()) { return func() {} }
