package actors

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/weir/weir/plugin"
)

// host is what one process keeps of a job from generation to generation, whether or not it has the coordinator.
type host struct {
	config Config
	node   string // empty outside a cluster
	system *actor.ActorSystem
	board  *board
	// arrival outlives generations, so that a restart does not set it back.
	arrival *arrivalClock
	outages stepOutages

	spools        sync.Map // *job.Receiver to *spool
	listening     context.Context
	stopListening context.CancelFunc
	listenerFatal chan error
}

func newHost(config Config) *host {
	config.Cores = min(cmp.Or(config.Cores, runtime.GOMAXPROCS(0)), plugin.KeyGroups)
	config.Memory = cmp.Or(config.Memory, DefaultMemory)
	config.StopPatience = cmp.Or(config.StopPatience, 10*time.Second)
	config.StallPatience = cmp.Or(config.StallPatience, 5*time.Minute)
	config.Log = cmp.Or(config.Log, slog.New(slog.DiscardHandler))
	config.Stdout = &lockedWriter{writer: cmp.Or(config.Stdout, io.Discard)}
	if config.Now == nil {
		config.Now = time.Now
	}
	h := &host{
		config: config, board: newBoard(config.Plan, config.Log), arrival: &arrivalClock{wall: config.Now, stepped: config.Stepped},
		listenerFatal: make(chan error, 1),
		// The library's own log would show the content of messages.
		system: actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) })),
	}
	if config.Cluster != nil {
		h.node = config.Cluster.Node()
	}
	h.listening, h.stopListening = context.WithCancel(context.Background())
	if err := os.RemoveAll(spillDir(config.Dir)); err != nil {
		config.Log.Warn("cannot delete paged-out state", "error", err)
	}
	return h
}

func spillDir(dir string) string { return filepath.Join(dir, "spill") }

// StopListening returns when no receiver on this node takes in anything more.
func (h *host) StopListening() {
	h.stopListening()
	for _, s := range h.allSpools() {
		<-s.stopped
	}
}

// Spooling reports whether this node's spools hold input that is not committed.
func (h *host) Spooling() bool {
	return slices.ContainsFunc(h.allSpools(), func(s *spool) bool { return s.log.Unread(*s.committed.Load()) })
}

func (h *host) close() (err error) {
	h.stopListening()
	for _, s := range h.allSpools() {
		err = errors.Join(err, s.close())
	}
	h.system.Shutdown()
	return err
}

type lockedWriter struct {
	mu     sync.Mutex
	writer io.Writer
}

func (w *lockedWriter) Write(b []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.writer.Write(b)
}
