// Package actors runs a planned job on protoactor-go. It is the engine's own, and may change in any release.
//
// A [Job] is a series of generations. Each generation starts a new set of actors from the last commit, and ends at the
// first fault, rescale or replay:
//
//	supervisor   is the parent of a node's actors, and ends the generation when one fails
//	coordinator  ends epochs, and decides what is committed and delivered
//	committer    writes the commits
//	receiver     reads chunks of input while it has credit
//	range reader reads and cuts ranges of a large file ahead of the receiver
//	mapper       decodes chunks, and runs the stateless steps
//	reducer      keeps the state of some key groups
//	outbox       stores a sink's rows for the next commit
//	lane         decodes and encodes committed rows for a sink
//	sink         writes committed rows to their destination
//
// The actors do little beyond taking and sending messages. Their work is in the packages under internal/engine, and
// docs/internals.md is the map.
package actors

import (
	"cmp"
	"io"
	"log/slog"
	"runtime"
	"time"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// Config says how to run a job. Plan, Store and Dir are required.
type Config struct {
	Plan  *job.Plan
	Store persistence.Store
	// Dir holds the spools.
	Dir  string
	Mode spi.Mode
	// Reset names steps that start empty, or is [job.ResetAll] or [job.ResetDeadLetters].
	Reset []string
	// ReadNothing keeps the receivers shut, for a job that is started only for [Job.Replay].
	ReadNothing bool

	// Cores is the number of mappers, and of reducers for each step. By default it is the number that Go may use.
	Cores int
	// Memory is the budget in bytes for state and buffers: [DefaultMemory] by default.
	Memory int64
	// StopPatience is how long a stop waits for a sink that makes no progress, or for a step that does not answer:
	// 10 seconds by default.
	StopPatience time.Duration
	// StallPatience is how long a finite run goes on with no progress while a step is down: 5 minutes by default.
	StallPatience time.Duration
	// LookPause is how long a sink is idle before each look at its destination: 5 seconds by default.
	LookPause time.Duration

	Log    *slog.Logger
	Stdin  io.Reader
	Stdout io.Writer
	// Now is the wall clock.
	Now func() time.Time
	// Stepped is for tests of a job: arrival time moves only by [Job.Advance], and the first fault ends the job.
	Stepped bool

	// Cluster is nil for a job that runs in this process alone.
	Cluster Peers
	// RunID, if set, is the same when one run is started again on another node, so that it resets nothing twice and its
	// counts go on.
	RunID string
}

// DefaultMemory is the budget of a job that is given none.
const DefaultMemory = 512 << 20

func (c Config) withDefaults() Config {
	c.Cores = min(cmp.Or(c.Cores, runtime.GOMAXPROCS(0)), keyed.KeyGroups)
	c.Memory = cmp.Or(c.Memory, DefaultMemory)
	c.StopPatience = cmp.Or(c.StopPatience, 10*time.Second)
	c.StallPatience = cmp.Or(c.StallPatience, 5*time.Minute)
	c.LookPause = cmp.Or(c.LookPause, 5*time.Second)
	c.Log = cmp.Or(c.Log, slog.New(slog.DiscardHandler))
	c.Stdout = cmp.Or(c.Stdout, io.Discard)
	if c.Now == nil {
		c.Now = time.Now
	}
	return c
}

// RemoteStore is a store that waits out outages by itself, and keeps their record.
type RemoteStore interface {
	persistence.Store
	Health() status.Health
}
