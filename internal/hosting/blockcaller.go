package hosting

import (
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/record"
)

// blockCaller sends ranges of a block's rows to a transform or a sink.
type blockCaller struct {
	*supervisor
	rows []int32
	part record.Block
}

// send makes one call for a range of rows, and leaves the reply in c.effects. The effects must come in the order of
// the rows, and a rejected row must have no other effect.
func (c *blockCaller) send(ask byte, b *record.Block, from, to int, allowed effectKinds) error {
	if to-from < b.Len {
		c.rows = c.rows[:0]
		for row := from; row < to; row++ {
			c.rows = append(c.rows, int32(row))
		}
		c.part.Take(b, c.rows)
		b = &c.part
	}
	c.request = record.AppendBlock(append(c.request[:0], ask), b)
	if err := c.callForEffects(allowed, b.Len, b.Len); err != nil {
		return err
	}
	for i := 1; i < len(c.effects); i++ {
		last, e := &c.effects[i-1], &c.effects[i]
		eitherRejects := e.kind == protocol.EffectReject || last.kind == protocol.EffectReject
		if e.index < last.index || e.index == last.index && eitherRejects {
			return errGarbled
		}
	}
	return nil
}
