package hosting

import (
	"context"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
)

type hostedSink struct{ *hosted }

func (h *hostedSink) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	_, err := h.plan(p)
	return spi.SinkPlan{Destination: h.address(), Promise: spi.AtLeastOnce, Open: h.open}, err
}

func (h *hostedSink) open(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
	w := &hostedWriter{blockCaller{supervisor: h.supervise(ctx, env.Log, nil)}}
	return w, w.start()
}

type hostedWriter struct{ blockCaller }

func (w *hostedWriter) Write(_ context.Context, d *spi.Delivery) (spi.Receipt, error) {
	receipt := spi.Receipt{Durable: d.Sequence}
	for i, block := range d.Blocks {
		refuse := func(row int, reason error) {
			receipt.Refused = append(receipt.Refused, spi.RefusedRow{Block: i, Row: row, Reason: reason})
		}
		err := w.each(block.Len, func(from, to int) (int, error) {
			if err := w.send(protocol.AskWrite, block, from, to, sinkEffects); err != nil {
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
