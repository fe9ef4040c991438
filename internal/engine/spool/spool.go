// Package spool stands between a receiver that listens and the job. Senders cannot be asked to send again, so their
// input is first appended to a log on disk, which the job then reads like any other log.
//
// A spool holds chunks of whole records, so no position is ever in the middle of a connection's record. It is trimmed
// only to positions that are committed. It outlives generations, so that a restart drops no connection.
package spool

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// Limit is the size at which a spool makes its senders wait.
const Limit = 256 << 20

var errWrite = errors.New("cannot write the spool")

// Spool is one receiver's spool on this node. It implements [spi.Spool].
type Spool struct {
	config *Config
	plan   *job.Receiver
	env    *spi.ReceiverEnv
	log    *persistence.Spool
	// listens is false on a node that the receiver has left, where the spool is only read to its end.
	listens   bool
	senders   *senders
	committed atomic.Pointer[persistence.SpoolPosition]
	// lost is set if input was received that could not be written.
	lost atomic.Pointer[error]

	// listening ends the receiver, which then closes stopped.
	listening context.Context
	stop      context.CancelFunc
	stopped   chan struct{}
	// ended is done once the receiver has kept all that it ever will.
	ended context.Context
	end   context.CancelFunc

	// syncing counts the callers of Sync that wait for a commit, and each of them calls onSync.
	syncing atomic.Int32
	onSync  atomic.Pointer[func()]
}

// OnSync sets what is called when a sender begins to wait for a commit.
func (s *Spool) OnSync(call func()) { s.onSync.Store(&call) }

// AwaitsCommit reports whether a sender, or a node that is leaving, cannot wait for the end of the batch.
func (s *Spool) AwaitsCommit() bool { return s.syncing.Load() > 0 || s.listening.Err() != nil }

// Committed takes the positions of an epoch that has been committed, and trims the spool.
func (s *Spool) Committed(positions []spi.Position) error {
	for _, position := range positions {
		if position.Split == checkpoint.SpoolSplit(s.config.Node) {
			return s.trim(decodePosition(position.Value))
		}
	}
	return nil
}

func (s *Spool) trim(committed persistence.SpoolPosition) error {
	s.committed.Store(&committed)
	return s.log.Trim(committed)
}

func (s *Spool) close() error {
	s.stop()
	<-s.stopped
	err := s.log.Close()
	if lost := s.lost.Load(); lost != nil {
		return *lost
	}
	return err
}

// listen runs the receiver until the job stops or the input ends. It returns only a fatal error.
func (s *Spool) listen() error {
	waits := wait.NewBackOff()
	for {
		began := time.Now()
		err := fault.Guard(func() error { return s.plan.Listen(s.listening, s.env, s) })
		switch {
		case s.listening.Err() != nil:
			return nil
		case err == nil:
			s.end()
			return nil
		case spi.IsFatal(err):
			return fmt.Errorf("%s: %w", s.plan.Handle, err)
		case time.Since(began) > time.Second:
			waits.Reset()
		}
		s.env.Trouble(err)
		wait.For(s.listening, waits.NextBackOff())
	}
}

// Up implements [spi.Spool].
func (s *Spool) Up() { s.env.Trouble(nil) }

// Sync implements [spi.Spool]. In a cluster the node's disk may be lost, so a sender waits for the commit instead.
func (s *Spool) Sync(ctx context.Context) error {
	if s.config.Node == "" {
		if err := s.log.Sync(); err != nil {
			return spi.Fatal(err)
		}
		return nil
	}
	// A stop commits the spool, so a sender that was told of a failure at once would send its records twice.
	const grace = 2 * time.Second
	patience, cancel := context.WithCancel(context.Background())
	defer cancel()
	release := context.AfterFunc(ctx, func() { time.AfterFunc(grace, cancel) })
	defer release()
	s.syncing.Add(1)
	defer s.syncing.Add(-1)
	if onSync := s.onSync.Load(); onSync != nil {
		(*onSync)()
	}
	return s.log.AwaitTrim(patience)
}

var framePool = sync.Pool{New: func() any { return new([]byte) }}

// Keep implements [spi.Spool].
func (s *Spool) Keep(ctx context.Context, chunk *spi.Chunk) error {
	if len(chunk.Data) == 0 && len(chunk.Refused) == 0 {
		return nil
	}
	frame := framePool.Get().(*[]byte)
	defer framePool.Put(frame)
	*frame = appendChunk(persistence.NewFrame(*frame), chunk)
	err := s.log.Append(ctx, *frame)
	if err != nil && s.config.WaitsForRoom {
		err = s.appendWithRoom(ctx, *frame, err)
	}
	if err == nil {
		return nil
	}
	err = fmt.Errorf("%w: %w", errWrite, err)
	if s.listening.Err() != nil {
		s.noteLost(err)
	}
	return spi.Fatal(err)
}

// noteLost keeps the first error of a receiver that is stopping, which nothing else would report.
func (s *Spool) noteLost(err error) {
	named := fmt.Errorf("%s: %w", s.plan.Handle, err)
	isFirst := s.lost.CompareAndSwap(nil, &named)
	if isFirst {
		s.env.Log.Error("input that was received is not kept", "error", err)
	}
}

// appendWithRoom tries a frame again for as long as the disk is full. The sender waits meanwhile.
func (s *Spool) appendWithRoom(ctx context.Context, frame []byte, err error) error {
	waits := wait.NewBackOff()
	for persistence.IsFullDisk(err) && s.listening.Err() == nil {
		s.env.Trouble(fmt.Errorf("%w: %w", errWrite, err))
		wait.For(s.listening, waits.NextBackOff())
		err = s.log.Append(ctx, frame)
	}
	if err == nil {
		s.Up()
	}
	return err
}
