package hosting

import (
	"bytes"
	"context"
	"encoding/binary"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

type hostedReceiver struct{ *hosted }

// positionSplit names a plugin's only split. The stored position is the number of records so far, followed by the
// position that the plugin gave.
const positionSplit = "plugin"

func (h *hostedReceiver) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	_, err := h.plan(p)
	newDecoder := func(spi.Projection) spi.Decoder { return new(rowDecoder) }
	reading := &spi.Reading{Decoding: spi.Decoding{NewDecoder: newDecoder}}
	return spi.ReceiverPlan{Source: h.address(), Reading: reading, Open: h.open}, err
}

func (h *hostedReceiver) open(ctx context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
	r := &hostedReader{supervisor: h.supervise(ctx, env.Log, nil), mode: env.Mode}
	saved := record.NewReader(env.Positions[positionSplit])
	r.records = saved.Varint()
	r.position = saved.Rest()
	// A call that fails loses all its records. A new reader starts with small calls, so that it gets right up to the
	// record at fault.
	r.size = 1
	return r, r.start()
}

type hostedReader struct {
	*supervisor
	mode     spi.Mode
	records  int64
	position []byte
	// pause is io.EOF or [spi.ErrCaughtUp] if the last reply ended so. The next Read returns it, because the engine
	// ignores a chunk that comes with an error.
	pause error
}

func (h *hostedReader) Read(_ context.Context, chunk *spi.Chunk) error {
	const mostRecords = 16 * record.BlockRows
	if pause := h.pause; pause != nil {
		h.pause = nil
		return pause
	}
	h.request = append(h.request[:0], protocol.AskNext)
	h.request = binary.AppendUvarint(h.request, uint64(h.size))
	h.request = record.AppendBytes(h.request, h.position)
	r, err := h.call()
	if err != nil {
		return err
	}
	input := r.Byte()
	position := r.Bytes()
	h.effects, err = readEffects(h.effects[:0], &r, rowEffects, 1, 1)
	if err != nil || input > protocol.InputEnded {
		return errGarbled
	}
	h.size = min(4*h.size, mostRecords)
	chunk.Source = h.step.address()
	chunk.Line = h.records + 1
	for _, e := range h.effects {
		h.records++
		if e.kind == protocol.EffectReject {
			chunk.Refused = append(chunk.Refused, spi.Refused{Line: h.records, Reason: strings.Clone(e.text)})
		} else {
			chunk.Data = append(binary.AppendVarint(chunk.Data, h.records-chunk.Line), e.data...)
		}
	}
	if len(h.effects) > 0 || !bytes.Equal(position, h.position) {
		h.position = bytes.Clone(position)
		saved := slices.Concat(binary.AppendVarint(nil, h.records), position)
		chunk.Positions = append(chunk.Positions, spi.Position{Split: positionSplit, Value: saved})
	}
	if input == protocol.InputEnded || input == protocol.InputCaughtUp && h.mode != spi.Follow {
		h.pause = io.EOF
	} else if input == protocol.InputCaughtUp {
		h.pause = spi.ErrCaughtUp
	}
	return nil
}

func (*hostedReader) Wait(ctx context.Context) {
	select {
	case <-ctx.Done():
	case <-time.After(100 * time.Millisecond):
	}
}

// rowDecoder decodes a hostedReader's chunks, in which each row is prefixed with its line, counted from the chunk's.
type rowDecoder struct {
	rowBuffer
	unread record.Reader
	lines  []int
}

func (d *rowDecoder) Start(data, _ []byte) { d.unread = record.NewReader(data) }

func (d *rowDecoder) Next(func(int, []byte, error)) *record.Block {
	d.Reset(d.Fields)
	d.lines = d.lines[:0]
	for d.unread.Len() > 0 {
		r := d.unread
		line := r.Varint()
		d.read(nil, &r)
		if !d.fits() {
			break
		}
		d.add()
		d.unread = r
		d.lines = append(d.lines, int(line))
	}
	if d.Len == 0 {
		return nil
	}
	return &d.Block
}

func (d *rowDecoder) Record(row int) (record.Value, int) { return d.Block.Record(row), d.lines[row] }
