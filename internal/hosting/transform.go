package hosting

import (
	"context"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

type hostedTransform struct{ *hosted }

func (h *hostedTransform) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	_, err := h.plan(p)
	return spi.TransformPlan{Splits: true, New: h.newMapper}, err
}

func (h *hostedTransform) newMapper(ctx context.Context, env *spi.TransformEnv) (spi.Mapper, error) {
	return &hostedMapper{blockCaller: blockCaller{supervisor: h.supervise(ctx, env.Log, env.Outages)}}, nil
}

type hostedMapper struct {
	blockCaller
	// made has the rows that are yet to be emitted, and sources has the input row of each.
	made    rowBuffer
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
		if err := m.send(protocol.AskMap, in, from, to, rowEffects); err != nil {
			return to, err
		}
		for _, e := range m.effects {
			if e.kind == protocol.EffectReject {
				out.Reject(from+e.index, e.reason())
				continue
			}
			r := record.NewReader(e.data)
			m.made.read(nil, &r)
			if !m.made.fits() {
				flush()
			}
			m.made.add()
			m.sources = append(m.sources, int32(from+e.index))
		}
		flush()
		return to, nil
	}, out.Reject)
}
