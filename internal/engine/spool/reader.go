package spool

import (
	"context"
	"errors"
	"io"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// NewReader returns a reader that goes on from a receiver's positions. On the node that listens, the reader begins with
// any input that a backup has brought into the checkpoint.
func (s *Spool) NewReader(saved *checkpoint.Checkpoint, positions map[string][]byte) spi.Reader {
	r := &reader{
		spool:  s,
		at:     decodePosition(positions[checkpoint.SpoolSplit(s.config.Node)]),
		buffer: make([]byte, 2*spi.ChunkBytes),
	}
	if s.listens {
		r.restored = newRestoredInput(saved, s.plan.Number, positions)
	}
	return r
}

type reader struct {
	spool    *Spool
	restored restoredInput
	at       persistence.SpoolPosition
	buffer   []byte
	// sawStop says that a wait has ended since the receiver stopped listening.
	sawStop bool
}

func (r *reader) Read(_ context.Context, chunk *spi.Chunk) error {
	s := r.spool
	gather := gatherInto(chunk, s.plan.Reading)
	if len(r.restored.splits) > 0 {
		position, err := r.restored.read(gather)
		chunk.Positions = []spi.Position{position}
		return err
	}
	// This is asked before the read, since more may be kept until the receiver has ended.
	ended := s.ended.Err() != nil
	unread := s.log.Unread(r.at)
	at, err := s.log.Read(r.at, r.buffer, gather)
	switch {
	case errors.Is(err, persistence.ErrDamaged):
		notice := damageNotice(err)
		chunk.Source, chunk.Refused = notice.Source, notice.Refused
	case errors.Is(err, io.EOF) && unread:
		// Only a frame that a crash tore was left. The position moves past it, or it would count as unread for ever.
	case errors.Is(err, io.EOF):
		r.at = at
		if !ended {
			return spi.ErrCaughtUp
		}
		return io.EOF
	case err != nil:
		return err
	}
	r.at = at
	chunk.Positions = []spi.Position{{Split: checkpoint.SpoolSplit(s.config.Node), Value: encodePosition(at)}}
	return nil
}

func (r *reader) Wait(ctx context.Context) {
	s := r.spool
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ended, cancel)()
	if !r.sawStop {
		defer context.AfterFunc(s.listening, cancel)()
	}
	s.log.Wait(ctx, r.at)
	r.sawStop = s.listening.Err() != nil
}

func (r *reader) Close() error { return nil }
