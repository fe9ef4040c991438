package actors

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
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
	// listens is false on a node that the receiver has left, where the spool is only read to its end.
	listens bool
	// lost is set if input was received that could not be written.
	lost atomic.Pointer[error]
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

// StoredSpools returns the numbers of the steps whose spools hold anything, in a job's folder.
func StoredSpools(dir string) (numbers []int) {
	folders, _ := os.ReadDir(filepath.Dir(spoolDir(dir, 0))) // most jobs have none
	for _, folder := range folders {
		number, err := strconv.Atoi(folder.Name())
		if err == nil && persistence.SpoolHasFrames(spoolDir(dir, number)) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// DeleteSpools deletes the spools in the folder of a job that is not running.
func DeleteSpools(dir string) error { return os.RemoveAll(filepath.Dir(spoolDir(dir, 0))) }

// Listeners returns the numbers of the steps that listen on this node.
func (h *host) Listeners() (numbers []int) {
	for _, s := range h.allSpools() {
		if s.listens {
			numbers = append(numbers, s.plan.Number)
		}
	}
	return numbers
}

// openSpools opens the spools that a generation reads on this node, and no others. It deletes the spools of steps that
// are gone.
func (h *host) openSpools(g *generation) error {
	used := map[string]bool{}
	for _, r := range h.config.Plan.Receivers {
		used[filepath.Base(spoolDir(h.config.Dir, r.Number))] = true
		if r.Listen == nil {
			continue
		}
		if err := h.placeSpool(g, r); err != nil {
			return err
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

// placeSpool brings a receiver's spool in line with a generation. The receiver's first share listens.
func (h *host) placeSpool(g *generation, r *job.Receiver) error {
	share := slices.IndexFunc(g.feeders(r), func(f feeder) bool { return g.isLocal(f.address()) })
	wanted, listens := share >= 0 && !h.config.ReadNothing, share == 0
	committed := committedSpool(g.view, r.Number, h.node)
	if s := h.spool(r); s != nil {
		if wanted && s.listens == listens {
			// The last generation may have ended between a commit and the news of it, for which senders still wait.
			return s.trim(committed)
		}
		h.spools.Delete(r)
		if err := s.close(); err != nil {
			return err
		}
	}
	if !wanted {
		return nil
	}
	log, err := persistence.OpenSpool(spoolDir(h.config.Dir, r.Number), committed, spoolLimit)
	if err != nil {
		return err
	}
	s := &spool{plan: r, host: h, log: log, listens: listens, stopped: make(chan struct{})}
	s.senders = newSenders(r.Reading.Options.MaxRecord)
	s.ended, s.end = context.WithCancel(context.Background())
	s.listening, s.stop = context.WithCancel(h.listening)
	s.committed.Store(&committed)
	h.spools.Store(r, s)
	if listens {
		go s.listen()
	} else {
		s.end()
		s.stop()
		close(s.stopped)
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

// settle takes the positions of an epoch that has been committed.
func (s *spool) settle(positions []plugin.Position) error {
	for _, position := range positions {
		if position.Split == spoolSplit(s.host.node) {
			return s.trim(decodeSpoolPosition(position.Value))
		}
	}
	return nil
}

func (s *spool) trim(committed persistence.SpoolPosition) error {
	s.committed.Store(&committed)
	return s.log.Trim(committed)
}

func (s *spool) close() error {
	s.stop()
	<-s.stopped
	err := s.log.Close()
	if lost := s.lost.Load(); lost != nil {
		return *lost
	}
	return err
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
	err := s.log.Append(ctx, *frame)
	if err != nil && s.host.waitsForRoom() {
		err = s.appendWithRoom(ctx, *frame, err)
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%w: %w", errSpoolWrite, err)
	if s.listening.Err() != nil && s.lost.CompareAndSwap(nil, new(fmt.Errorf("%s: %w", s.plan.Handle, err))) {
		s.host.config.Log.Error("input that was received is not kept", "step", s.plan.Handle, "error", err)
	}
	return plugin.Fatal(err)
}

// appendWithRoom tries a frame again for as long as the disk is full. The sender waits meanwhile.
func (s *spool) appendWithRoom(ctx context.Context, frame []byte, err error) error {
	for waits := newBackOff(); persistence.IsFullDisk(err) && s.listening.Err() == nil; {
		s.host.board.setHealth(s.plan.Step, fmt.Errorf("%w: %w", errSpoolWrite, err))
		wait.For(s.listening, waits.NextBackOff())
		err = s.log.Append(ctx, frame)
	}
	if err == nil {
		s.Up()
	}
	return err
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
