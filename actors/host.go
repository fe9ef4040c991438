package actors

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/spool"
	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/plugin/spi"
)

// host is what one process keeps of a job from generation to generation, whether or not it has the coordinator.
type host struct {
	config Config
	// node is empty outside a cluster.
	node   string
	system *actor.ActorSystem
	// remotes has the [actor.Process] behind the address of each other node of a running generation.
	remotes sync.Map

	status *status.Tracker
	spools *spool.Set
	stdout *lockedWriter
	// arrival outlives generations, so that a restart does not set it back.
	arrival *arrivalClock
	states  keptStates
}

func newHost(config Config) *host {
	config = config.withDefaults()
	// The library's own log would show the content of messages.
	noLog := func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }
	h := &host{
		config:  config,
		system:  actor.NewActorSystem(actor.WithLoggerFactory(noLog)),
		status:  status.NewTracker(config.Plan, config.Log),
		stdout:  &lockedWriter{writer: config.Stdout},
		arrival: &arrivalClock{wall: config.Now, stepped: config.Stepped},
	}
	if config.Cluster != nil {
		h.node = config.Cluster.Node()
	}
	h.system.ProcessRegistry.RegisterAddressResolver(h.resolve)
	h.spools = spool.NewSet(spool.Config{Folder: h.spoolFolder(), WaitsForRoom: h.waitsForRoom(), Env: h.receiverEnv})
	// Format 1 paged state out to this folder, and a kill leaves it behind.
	if err := os.RemoveAll(filepath.Join(config.Dir, "spill")); err != nil {
		config.Log.Warn("cannot delete paged-out state", "error", err)
	}
	return h
}

func (h *host) spoolFolder() spool.Folder { return spool.Folder{Dir: h.config.Dir, Node: h.node} }

// waitsForRoom reports whether a full disk is an outage. A finite run outside a node fails instead.
func (h *host) waitsForRoom() bool {
	return !h.config.Stepped && (h.node != "" || h.config.Mode == spi.Follow)
}

func (h *host) log(step *job.Step) *slog.Logger { return h.config.Log.With("step", step.Handle) }

func (h *host) receiverEnv(r *job.Receiver) *spi.ReceiverEnv {
	env := &spi.ReceiverEnv{
		Mode:       h.config.Mode,
		Log:        h.log(r.Step),
		Stdin:      h.config.Stdin,
		Projection: r.Projection,
		Trouble:    func(err error) { h.status.SetHealth(r.Step, err) },
	}
	if h.config.Mode != spi.Once {
		env.Dir = h.spoolFolder().Path(r.Number)
	}
	return env
}

// Listeners returns the numbers of the steps that listen on this node.
func (h *host) Listeners() []int { return h.spools.Listeners() }

// StopListening returns when no receiver on this node takes in anything more.
func (h *host) StopListening() { h.spools.StopListening() }

// Spooling reports whether this node's spools hold input that is not committed.
func (h *host) Spooling() bool { return h.spools.HasUncommitted() }

func (h *host) close() error {
	defer h.system.Shutdown()
	h.states.retain(generationID{}, nil) // A job that has ended may still be asked for its status.
	return h.spools.Close()
}

// lockedWriter lets several sinks share standard output.
type lockedWriter struct {
	mu     sync.Mutex
	writer io.Writer
}

func (w *lockedWriter) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.writer.Write(b)
}
