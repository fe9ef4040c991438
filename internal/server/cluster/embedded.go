package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
)

// roomToRestart is enough for the server to start and take some commits. Its files grow only as they are written.
const roomToRestart = 16 << 20

// embedded is the NATS server in this process. JetStream never writes again once a write has failed, so the server is
// then shut down, and replaced when the disk has room. To the cluster that is a node's restart.
type embedded struct {
	options Options
	current atomic.Pointer[server.Server]
	// fault says why the server cannot be used, from its failure until the next one has started.
	fault atomic.Pointer[error]
	// caughtUp says that the current server's copy of the streams has been up to date.
	caughtUp atomic.Bool
}

// InProcessConn implements the client's way to connect, which so follows a restart.
func (e *embedded) InProcessConn() (net.Conn, error) { return e.current.Load().InProcessConn() }

func (e *embedded) start() error {
	o := e.options
	settings, err := o.serverOptions()
	if err == nil {
		err = os.MkdirAll(o.Dir, 0o700)
	}
	if err == nil {
		err = o.claimStore()
	}
	if err == nil {
		err = o.dropIndexes()
	}
	if err != nil {
		return err
	}
	started, err := server.NewServer(settings)
	if err != nil {
		return err
	}
	log := &serverLog{log: o.Log.With("from", "nats"), fatal: make(chan string, 1), fault: &e.fault}
	started.SetLoggerV2(log, false, false, false)
	e.fault.Store(nil)
	e.caughtUp.Store(false)
	started.Start()
	for !started.ReadyForConnections(100 * time.Millisecond) {
		select {
		case cause := <-log.fatal:
			started.Shutdown()
			return fmt.Errorf("cannot start NATS: %s", cause)
		default:
		}
	}
	e.current.Store(started)
	return nil
}

func (e *embedded) stop() {
	e.current.Load().Shutdown()
	e.current.Load().WaitForShutdown()
}

// failure returns why the server cannot store anything, or nil.
func (e *embedded) failure() error {
	if fault := e.fault.Load(); fault != nil {
		return *fault
	}
	return nil
}

// restartIfFailed returns once a server that has failed is replaced, or ctx ends.
func (e *embedded) restartIfFailed(ctx context.Context) {
	if !e.current.Load().JetStreamEnabled() {
		e.fault.CompareAndSwap(nil, new(errors.New("JetStream has shut itself down")))
	}
	if e.failure() == nil {
		return
	}
	e.options.Log.Error("this node's JetStream has failed, and restarts when it can write again", "cause", e.failure())
	e.stop()
	e.restart(ctx)
}

// restart tries until a server has started in place of the one that was stopped, or ctx ends.
func (e *embedded) restart(ctx context.Context) {
	for wait.For(ctx, time.Second) {
		err := persistence.CheckSpace(e.options.Dir, roomToRestart)
		if err == nil {
			err = e.start()
		}
		if err == nil {
			e.options.Log.Info("this node's JetStream has restarted")
			return
		}
		e.fault.Store(&err)
	}
}

// isCurrent reports whether the server's copy of the streams has caught up since it started.
func (e *embedded) isCurrent() bool {
	s := e.current.Load()
	if !s.JetStreamIsClustered() || e.caughtUp.Load() {
		return true
	}
	behind := func(stream string) bool {
		const account = server.DEFAULT_GLOBAL_ACCOUNT
		return s.JetStreamIsStreamAssigned(account, stream) && !s.JetStreamIsStreamCurrent(account, stream)
	}
	if !s.JetStreamIsCurrent() || slices.ContainsFunc(streamNames(), behind) {
		return false
	}
	e.caughtUp.Store(true)
	return true
}

// stepDown hands on the streams that the server leads.
func (e *embedded) stepDown() {
	s := e.current.Load()
	for _, stream := range streamNames() {
		if s.JetStreamIsClustered() && s.JetStreamIsStreamLeader(server.DEFAULT_GLOBAL_ACCOUNT, stream) {
			_ = s.JetStreamStepdownStream(server.DEFAULT_GLOBAL_ACCOUNT, stream)
		}
	}
}

// serverLog keeps the embedded server's chatter at debug level; the node reports what matters in its own words.
type serverLog struct {
	log   *slog.Logger
	fatal chan string
	// fault is given the first failed write, of which the server tells in no other way.
	fault *atomic.Pointer[error]
}

func (l *serverLog) Noticef(format string, args ...any) { l.log.Debug(fmt.Sprintf(format, args...)) }
func (l *serverLog) Warnf(format string, args ...any)   { l.Noticef(format, args...) }
func (l *serverLog) Debugf(string, ...any)              {}
func (l *serverLog) Tracef(string, ...any)              {}

func (l *serverLog) Errorf(format string, args ...any) {
	text, level := fmt.Sprintf(format, args...), slog.LevelWarn
	if _, cause, failed := strings.Cut(text, "Critical write error: "); failed {
		l.fault.CompareAndSwap(nil, new(errors.New("JetStream cannot write to the disk: "+cause)))
	}
	// A lost peer shows as that; only a refused one needs the server's words.
	if lower := strings.ToLower(text); (strings.Contains(text, "rid:") || strings.Contains(text, "connect to route")) &&
		!strings.Contains(lower, "auth") && !strings.Contains(lower, "duplicate name") && (!strings.Contains(lower, "tls") || strings.HasSuffix(text, "EOF")) {
		level = slog.LevelDebug
	}
	l.log.Log(context.Background(), level, text)
}

func (l *serverLog) Fatalf(format string, args ...any) {
	l.log.Error(fmt.Sprintf(format, args...))
	select {
	case l.fatal <- fmt.Sprintf(format, args...):
	default:
	}
}
