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

// blockCaller sends runs of a block's rows.
type blockCaller struct {
	*supervisor
	rows []int32
	part record.Block
}

func (c *blockCaller) send(ask byte, b *record.Block, from, to int, kinds string) error {
	if to-from < b.Len {
		c.rows = c.rows[:0]
		for row := from; row < to; row++ {
			c.rows = append(c.rows, int32(row))
		}
		c.part.Take(b, c.rows)
		b = &c.part
	}
	c.request = record.AppendBlock(append(c.request[:0], ask), b)
	if err := c.callForEffects(kinds, b.Len, b.Len); err != nil {
		return err
	}
	for i := 1; i < len(c.effects); i++ {
		last, e := &c.effects[i-1], &c.effects[i]
		if e.index < last.index || e.index == last.index && (e.kind == protocol.EffectReject || last.kind == protocol.EffectReject) {
			return errGarbled
		}
	}
	return nil
}

type hostedTransform struct{ *hosted }

func (h *hostedTransform) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	_, err := h.plan(p)
	return spi.TransformPlan{Splits: true, New: func(ctx context.Context, env *spi.TransformEnv) (spi.Mapper, error) {
		return &hostedMapper{blockCaller: blockCaller{supervisor: h.supervise(ctx, env.Log, env.Outages)}}, nil
	}}, err
}

type hostedMapper struct {
	blockCaller
	made    shaper
	sources []int32
}

func (m *hostedMapper) Map(in *record.Block, out spi.Output) error {
	flush := func() {
		if m.made.Len > 0 {
			out.Emit(&m.made.Block, m.sources)
			m.made.Reset(m.made.Fields)
			m.sources = m.sources[:0]
		}
	}
	return m.each(in.Len, func(from, to int) (int, error) {
		if err := m.send(protocol.AskMap, in, from, to, "EX"); err != nil {
			return to, err
		}
		for _, e := range m.effects {
			if e.kind == protocol.EffectReject {
				out.Reject(from+e.index, e.reason())
				continue
			}
			if r := record.NewReader(e.data); !m.made.read(nil, &r) {
				flush()
			}
			m.made.add()
			m.sources = append(m.sources, int32(from+e.index))
		}
		flush()
		return to, nil
	}, out.Reject)
}

type hostedSink struct{ *hosted }

func (h *hostedSink) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	_, err := h.plan(p)
	return spi.SinkPlan{Destination: h.place(), Promise: spi.AtLeastOnce, Open: func(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
		w := &hostedWriter{blockCaller{supervisor: h.supervise(ctx, env.Log, nil)}}
		return w, w.start()
	}}, err
}

type hostedWriter struct{ blockCaller }

func (w *hostedWriter) Write(_ context.Context, d *spi.Delivery) (spi.Receipt, error) {
	receipt := spi.Receipt{Durable: d.Sequence}
	for i, block := range d.Blocks {
		refuse := func(row int, reason error) {
			receipt.Refused = append(receipt.Refused, spi.RefusedRow{Block: i, Row: row, Reason: reason})
		}
		err := w.each(block.Len, func(from, to int) (int, error) {
			if err := w.send(protocol.AskWrite, block, from, to, "X"); err != nil {
				return to, err
			}
			for _, e := range w.effects {
				refuse(from+e.index, e.reason())
			}
			return to, nil
		}, refuse)
		if err != nil {
			return spi.Receipt{}, err
		}
	}
	return receipt, nil
}

type hostedReceiver struct{ *hosted }

// positionSplit is a plugin's one split. Its position is the number of records so far, and then the plugin's own.
const positionSplit = "plugin"

func (h *hostedReceiver) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	_, err := h.plan(p)
	reading := &spi.Reading{Decoding: spi.Decoding{NewDecoder: func(spi.Projection) spi.Decoder { return new(rowDecoder) }}}
	return spi.ReceiverPlan{Source: h.place(), Reading: reading, Open: func(ctx context.Context, env *spi.ReceiverEnv) (spi.Reader, error) {
		saved := record.NewReader(env.Positions[positionSplit])
		r := &hostedReader{supervisor: h.supervise(ctx, env.Log, nil), mode: env.Mode, records: saved.Varint()}
		r.position, r.size = saved.Rest(), 1
		return r, r.start()
	}}, err
}

type hostedReader struct {
	*supervisor
	mode     spi.Mode
	records  int64
	position []byte
	// pause is what the next Read returns, because it came with records.
	pause error
}

func (h *hostedReader) Read(_ context.Context, chunk *spi.Chunk) error {
	const mostRecords = 16 * record.BlockRows
	if pause := h.pause; pause != nil {
		h.pause = nil
		return pause
	}
	h.request = record.AppendBytes(binary.AppendUvarint(append(h.request[:0], protocol.AskNext), uint64(h.size)), h.position)
	r, err := h.call()
	if err != nil {
		return err
	}
	input, position := r.Byte(), r.Bytes()
	if h.effects, err = readEffects(h.effects[:0], &r, "EX", 1, 1); err != nil || input > protocol.InputEnded {
		return errGarbled
	}
	// A call that fails loses its records. Starting small again brings a reader right up to the one at fault.
	h.size = min(4*h.size, mostRecords)
	chunk.Source, chunk.Line = h.step.place(), h.records+1
	for _, e := range h.effects {
		if h.records++; e.kind == protocol.EffectReject {
			chunk.Refused = append(chunk.Refused, spi.Refused{Line: h.records, Reason: strings.Clone(e.text)})
		} else {
			chunk.Data = append(binary.AppendVarint(chunk.Data, h.records-chunk.Line), e.data...)
		}
	}
	if len(h.effects) > 0 || !bytes.Equal(position, h.position) {
		h.position = bytes.Clone(position)
		chunk.Positions = append(chunk.Positions, spi.Position{Split: positionSplit, Value: slices.Concat(binary.AppendVarint(nil, h.records), position)})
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

// rowDecoder decodes a hostedReader's chunks, in which each row stands behind the number of records before it.
type rowDecoder struct {
	shaper
	unread record.Reader
	lines  []int
}

func (d *rowDecoder) Start(data, _ []byte) { d.unread = record.NewReader(data) }

func (d *rowDecoder) Next(func(int, []byte, error)) *record.Block {
	d.Reset(d.Fields)
	for d.lines = d.lines[:0]; d.unread.Len() > 0; {
		r := d.unread
		line := r.Varint()
		if !d.read(nil, &r) {
			break
		}
		d.add()
		d.unread, d.lines = r, append(d.lines, int(line))
	}
	if d.Len == 0 {
		return nil
	}
	return &d.Block
}

func (d *rowDecoder) Record(row int) (record.Value, int) { return d.Block.Record(row), d.lines[row] }
