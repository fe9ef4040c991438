package actors

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"strings"

	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// opener returns what opens a generation's reader. The listener's first reads any input that a backup has brought.
func (s *spool) opener(g *generation) func(context.Context, *plugin.ReceiverEnv) (plugin.Reader, error) {
	return func(_ context.Context, env *plugin.ReceiverEnv) (plugin.Reader, error) {
		r := &spoolReader{spool: s, buffer: make([]byte, 2*plugin.ChunkBytes)}
		r.at = decodeSpoolPosition(env.Positions[spoolSplit(s.host.node)])
		if s.listens {
			r.restored = newRestoredInput(g, s.plan.Number, env.Positions)
		}
		return r, nil
	}
}

type spoolReader struct {
	*spool
	restored restoredInput
	at       persistence.SpoolPosition
	buffer   []byte
	// sawStop says that a wait has ended since the receiver stopped listening.
	sawStop bool
}

// gatherer returns a function that adds a frame to a chunk, unless the frame must start another chunk.
func (r *spoolReader) gatherer(chunk *plugin.Chunk) func(frame []byte) bool {
	nextLine := int64(-1)
	return func(frame []byte) bool {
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
	}
}

func damageNotice(err error) *plugin.Chunk {
	return &plugin.Chunk{Source: "the spool", Refused: []plugin.Refused{{Reason: err.Error()}}}
}

func (r *spoolReader) Read(_ context.Context, chunk *plugin.Chunk) error {
	if len(r.restored.splits) > 0 {
		position, err := r.restored.read(r.gatherer(chunk))
		chunk.Positions = []plugin.Position{position}
		return err
	}
	ended := r.ended.Err() != nil // first, since more may be kept until then
	unread := r.log.Unread(r.at)
	at, err := r.log.Read(r.at, r.buffer, r.gatherer(chunk))
	switch {
	case errors.Is(err, persistence.ErrDamaged):
		notice := damageNotice(err)
		chunk.Source, chunk.Refused = notice.Source, notice.Refused
	case errors.Is(err, io.EOF) && unread:
		// Only a frame that a crash tore was left. The position moves past it, or it would count as unread for ever.
	case errors.Is(err, io.EOF):
		r.at = at
		if !ended {
			return plugin.ErrCaughtUp
		}
		return io.EOF
	case err != nil:
		return err
	}
	r.at = at
	position := binary.AppendVarint(binary.AppendVarint(nil, at.Segment), at.Offset)
	chunk.Positions = []plugin.Position{{Split: spoolSplit(r.host.node), Value: position}}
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
