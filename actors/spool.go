package actors

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

const (
	spoolLimit  = 256 << 20
	spoolSplits = "spool@"
)

var errSpoolWrite = errors.New("cannot write the spool")

// spool stands between a receiver that listens and the job, which reads it like any log. It outlives generations, so
// that a restart drops no connection. It holds chunks of whole records, so no connection's half record is in a position.
type spool struct {
	plan *job.Receiver
	log  *persistence.Spool
	// senders bounds what all calls of Copy hold together.
	senders *senders
	// ended is done once the receiver has kept all that it ever will.
	ended     context.Context
	end       context.CancelFunc
	host      *host
	committed atomic.Pointer[persistence.SpoolPosition]
	// listening ends the receiver, which closes stopped.
	listening context.Context
	stop      context.CancelFunc
	stopped   chan struct{}
	// syncing counts the callers of Sync that wait for a commit, and hurry tells the present generation's receiver.
	syncing atomic.Int32
	hurry   atomic.Pointer[func()]
}

func spoolDir(dir string, number int) string {
	return filepath.Join(dir, "spool", strconv.Itoa(number))
}

func decodeSpoolPosition(data []byte) persistence.SpoolPosition {
	r := record.NewReader(data)
	return persistence.SpoolPosition{Segment: r.Varint(), Offset: r.Varint()}
}

// A spool is on one node's disk, so each node that has had a receiver has a position of its own.
func spoolSplit(node string) string { return spoolSplits + node }

func committedSpool(view *persistence.View, number int, node string) persistence.SpoolPosition {
	return decodeSpoolPosition(view.Get(stepKey(number, underPosition+spoolSplit(node))).Value)
}

// openSpools listens for the receivers that a generation has on this node, and for no others. It deletes the spools of
// steps that are gone.
func (h *host) openSpools(g *generation) error {
	used := map[string]bool{}
	for _, r := range h.config.Plan.Receivers {
		dir := spoolDir(h.config.Dir, r.Number)
		used[filepath.Base(dir)] = true
		wanted, s := r.Listen != nil && !h.config.ReadNothing && g.isLocal(Address{RoleReceiver, r.Index, 0}), h.spool(r)
		switch {
		case s != nil && !wanted:
			h.spools.Delete(r)
			if err := s.close(); err != nil {
				return err
			}
		case s != nil:
			// The last generation may have ended between a commit and the news of it, for which senders still wait.
			if err := s.trim(committedSpool(g.view, r.Number, h.node)); err != nil {
				return err
			}
		case wanted:
			committed := committedSpool(g.view, r.Number, h.node)
			log, err := persistence.OpenSpool(dir, committed, spoolLimit)
			if err != nil {
				return err
			}
			s = &spool{senders: newSenders(r.Reading.Options.MaxRecord), plan: r, host: h, log: log, stopped: make(chan struct{})}
			s.ended, s.end = context.WithCancel(context.Background())
			s.listening, s.stop = context.WithCancel(h.listening)
			s.committed.Store(&committed)
			h.spools.Store(r, s)
			go s.listen()
		}
	}
	parent := filepath.Dir(spoolDir(h.config.Dir, 0))
	dirs, _ := os.ReadDir(parent)
	for _, dir := range dirs {
		if !used[dir.Name()] {
			if err := os.RemoveAll(filepath.Join(parent, dir.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (h *host) spool(r *job.Receiver) *spool {
	s, _ := h.spools.Load(r)
	open, _ := s.(*spool)
	return open
}

func (h *host) allSpools() (spools []*spool) {
	for _, s := range h.spools.Range {
		spools = append(spools, s.(*spool))
	}
	return spools
}

func (s *spool) trim(committed persistence.SpoolPosition) error {
	s.committed.Store(&committed)
	return s.log.Trim(committed)
}

func (s *spool) close() error {
	s.stop()
	<-s.stopped
	return s.log.Close()
}

// listen runs the receiver until the job stops or the input ends.
func (s *spool) listen() {
	defer close(s.stopped)
	waits := newBackOff()
	for ctx := s.listening; ; wait.For(ctx, waits.NextBackOff()) {
		began := time.Now()
		err := guarded(func() error { return s.plan.Listen(ctx, s.host.receiverEnv(s.plan), s) })
		switch {
		case ctx.Err() != nil:
			return
		case err == nil:
			s.end()
			return
		case plugin.IsFatal(err):
			select {
			case s.host.listenerFatal <- fmt.Errorf("%s: %w", s.plan.Handle, err):
			default:
			}
			return
		case time.Since(began) > time.Second:
			waits.Reset()
		}
		s.host.board.setHealth(s.plan.Step, err)
	}
}

// Up implements [plugin.Spool].
func (s *spool) Up() { s.host.board.setHealth(s.plan.Step, nil) }

// Sync implements [plugin.Spool].
func (s *spool) Sync(ctx context.Context) error {
	if s.host.node == "" {
		if err := s.log.Sync(); err != nil {
			return plugin.Fatal(err)
		}
		return nil
	}
	// A stop commits the spool, so a sender that was told of a failure would send its records twice.
	const grace = 2 * time.Second
	patience, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })()
	s.syncing.Add(1)
	defer s.syncing.Add(-1)
	if hurry := s.hurry.Load(); hurry != nil {
		(*hurry)()
	}
	return s.log.AwaitTrim(patience)
}

// awaitsCommit reports whether a sender, or a node that is leaving, cannot wait for the end of the batch.
func (s *spool) awaitsCommit() bool { return s.syncing.Load() > 0 || s.listening.Err() != nil }

// Keep implements [plugin.Spool].
func (s *spool) Keep(ctx context.Context, chunk *plugin.Chunk) error {
	if len(chunk.Data) == 0 && len(chunk.Refused) == 0 {
		return nil
	}
	frame := framePool.Get().(*[]byte)
	defer framePool.Put(frame)
	*frame = appendChunk(persistence.NewFrame(*frame), chunk)
	if err := s.log.Append(ctx, *frame); err != nil {
		return plugin.Fatal(fmt.Errorf("%w: %w", errSpoolWrite, err))
	}
	return nil
}

var framePool = sync.Pool{New: func() any { return new([]byte) }}

// Copy implements [plugin.Spool].
func (s *spool) Copy(ctx context.Context, source string, r io.Reader) error {
	cutter, err := s.plan.Reading.NewCutter(s.plan.Projection, 0, nil)
	if err != nil {
		return err
	}
	reading, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	conn, release := interruptible(reading, r)
	defer release()
	r = conn
	// A finite run comes to the end of the stream, so its records need not depend on when the sender pauses.
	if s.host.config.Mode == plugin.Follow {
		r = &lingering{ctx: reading, source: conn, cutter: cutter, reading: s.plan.Reading}
	}
	r, leave := s.senders.admit(reading, interrupt, r, cutter)
	defer leave()
	var chunk plugin.Chunk
	// keep spools the chunks that next gives, and returns the error that it ends with.
	keep := func(next func() error) error {
		for {
			if chunk.Reset(); cap(chunk.Data) > 4*s.senders.share() {
				chunk.Data = nil // it grew for a long record, or when there were fewer senders
			}
			if err := next(); err != nil {
				return err
			}
			chunk.Source = source
			if err := s.Keep(ctx, &chunk); err != nil {
				return err
			}
		}
	}
	finish := func() error { return cutter.Finish(&chunk) }
	for err = errStill; errors.Is(err, errStill); {
		err = keep(func() error { return cutter.Cut(r, &chunk) })
		ended := err == io.EOF //nolint:errorlint // readers give it bare
		// Whole lines are records even if the stream has broken.
		if !ended && (plugin.IsFatal(err) || !cutter.Lingers()) {
			continue
		}
		if failure := keep(finish); !errors.Is(failure, io.EOF) {
			err = failure
		} else if ended {
			return nil
		}
	}
	// One sender's bytes that fit no format cost it its connection, and do not end the job.
	if plugin.IsFatal(err) && !errors.Is(err, errSpoolWrite) {
		err = errors.New(err.Error())
	}
	if !plugin.IsFatal(err) {
		err = cmp.Or(ctx.Err(), err)
	}
	reason := "reading ended in this record: " + err.Error()
	if ctx.Err() != nil {
		reason = "the job was stopped before the end of this record came"
	}
	if failure := keep(func() error {
		if !cutter.Pending() {
			return io.EOF
		}
		cutter.Abandon(&chunk, reason)
		return nil
	}); plugin.IsFatal(failure) {
		return failure
	}
	return err
}

func appendChunk(dst []byte, chunk *plugin.Chunk) []byte {
	dst = record.AppendBytes(record.AppendBytes(dst, chunk.Source), chunk.Dialect)
	dst = binary.AppendUvarint(binary.AppendVarint(dst, chunk.Line), uint64(len(chunk.Refused)))
	for _, refused := range chunk.Refused {
		dst = record.AppendBytes(record.AppendBytes(binary.AppendVarint(dst, refused.Line), refused.Bytes), refused.Reason)
	}
	return append(dst, chunk.Data...)
}

func (s *spool) open(_ context.Context, env *plugin.ReceiverEnv) (plugin.Reader, error) {
	return &spoolReader{spool: s, at: decodeSpoolPosition(env.Positions[spoolSplit(s.host.node)]), buffer: make([]byte, 2*plugin.ChunkBytes)}, nil
}

type spoolReader struct {
	*spool
	at     persistence.SpoolPosition
	buffer []byte
	// sawStop says that a wait has ended since the receiver stopped listening.
	sawStop bool
}

func (r *spoolReader) Read(_ context.Context, chunk *plugin.Chunk) error {
	ended := r.ended.Err() != nil // first, since more may be kept until then
	nextLine := int64(-1)
	at, err := r.log.Read(r.at, r.buffer, func(frame []byte) bool {
		f := record.NewReader(frame)
		source, dialect, line := f.Text(), f.Bytes(), f.Varint()
		switch {
		case nextLine < 0:
			chunk.Source, chunk.Dialect, chunk.Line = strings.Clone(source), bytes.Clone(dialect), line
		case source != chunk.Source || len(chunk.Data)+f.Len() > plugin.ChunkBytes:
			return false
		case r.plan.Reading.Messages:
			chunk.Dialect = append(chunk.Dialect, dialect...)
		case line != nextLine || !bytes.Equal(dialect, chunk.Dialect) || !bytes.HasSuffix(chunk.Data, []byte("\n")):
			return false
		}
		for range f.Count() {
			chunk.Refused = append(chunk.Refused, plugin.Refused{Line: f.Varint(), Bytes: bytes.Clone(f.Bytes()), Reason: string(f.Bytes())})
		}
		chunk.Data, nextLine = append(chunk.Data, f.Rest()...), line+int64(bytes.Count(f.Rest(), []byte("\n")))
		return true
	})
	switch {
	case errors.Is(err, persistence.ErrDamaged):
		chunk.Source, chunk.Refused = "the spool", []plugin.Refused{{Reason: err.Error()}}
	case errors.Is(err, io.EOF):
		if r.at = at; !ended {
			return plugin.ErrCaughtUp
		}
		return io.EOF
	case err != nil:
		return err
	}
	r.at = at
	chunk.Positions = []plugin.Position{{Split: spoolSplit(r.host.node), Value: binary.AppendVarint(binary.AppendVarint(nil, at.Segment), at.Offset)}}
	return nil
}

func (r *spoolReader) Wait(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.ended, cancel)()
	if !r.sawStop {
		defer context.AfterFunc(r.listening, cancel)()
	}
	r.log.Wait(ctx, r.at)
	r.sawStop = r.listening.Err() != nil
}

func (r *spoolReader) Close() error { return nil }
