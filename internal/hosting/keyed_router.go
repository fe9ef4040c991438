package hosting

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

type hostedActor struct{ *hosted }

type keyedPlan struct {
	*hosted
	protocol.Planned
	once, eventTime bool
}

func (h *hostedActor) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	answer, err := h.plan(p)
	if p.Input.Identified {
		err = errors.Join(err, errors.New("a keyed actor cannot follow a reducer, whose rows are replaced and come in no order; put it before that step"))
	}
	k := &keyedPlan{h.hosted, answer, p.Once, p.Input.Time == spi.EventTime}
	plan := keyed.ReducerPlan{
		Reads:    [2]spi.Reads{{Only: k.Reads != nil, Required: slices.Concat(h.by, k.Reads)}},
		Computes: fmt.Sprintf("by %q", h.by), Ordered: true, Keys: [2][]string{h.by},
		NewRouter: func(*keyed.ReducerEnv, int) keyed.Router {
			return &keyedRouter{keyedPlan: k, keys: keyed.NewKeyReader(h.by, p.Zone)}
		},
		NewOperator: func(env *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
			return openKeyed(k, env, state, out)
		},
	}
	if k.eventTime {
		plan.Clock = spi.EventTime
	}
	if k.Events {
		plan.Computes += " giving events"
	} else {
		plan.Output = spi.Stream{Identified: true, By: h.by, Named: true, Time: spi.NoTime, Removes: !p.Once}
		plan.Finds = keyed.InGroup
	}
	return plan, err
}

// keyedRouter sends each operator its share of a block as one message: the rows' provenance, the rows as the plugin will
// get them, and for each row its key's hash, text and kinds.
type keyedRouter struct {
	*keyedPlan
	keys   *keyed.KeyReader
	hashes []uint32
	// owners has the owner of each key group, and shares the rows of each owner.
	owners        []uint8
	shares        [keyed.KeyGroups][]int32
	needed, share record.Block
	part, payload []byte
}

func (r *keyedRouter) Route(in *record.Block, out keyed.Shuffle) {
	shuffle := out.(keyed.BlockShuffle)
	for group := len(r.owners); group < keyed.KeyGroups; group++ {
		r.owners = append(r.owners, shuffle.Owner(uint8(group)))
	}
	keys := r.keys.Read(in)
	r.hashes = r.hashes[:0]
	for row, text := range keys {
		key := keyed.NewKey(text)
		share := &r.shares[r.owners[key.Group()]]
		r.hashes, *share = append(r.hashes, key.Hash), append(*share, int32(row))
	}
	r.project(in)
	for owner, rows := range &r.shares {
		if len(rows) == 0 {
			continue
		}
		r.part = shuffle.AppendProvenances(r.part[:0], rows)
		payload := record.AppendBytes(r.payload[:0], r.part)
		r.share.Take(&r.needed, rows)
		r.part = record.AppendBlock(r.part[:0], &r.share)
		payload = record.AppendBytes(payload, r.part)
		for _, row := range rows {
			payload = record.AppendBytes(binary.LittleEndian.AppendUint32(payload, r.hashes[row]), keys[row])
			for _, column := range r.keys.Columns {
				payload = append(payload, byte(keyed.KeyKind(column[row])))
			}
		}
		out.Send(keyed.KeyIn(uint8(owner), ""), payload)
		r.payload, r.shares[owner] = payload, rows[:0]
	}
}

// project leaves out the fields that the plugin does not read.
func (r *keyedRouter) project(in *record.Block) {
	b := &r.needed
	b.Len, b.Times, b.Fields, b.Columns = in.Len, in.Times, b.Fields[:0], b.Columns[:0]
	for i, name := range in.Fields {
		reaches := func(path string) bool { return record.Within(path, name) }
		if r.Reads == nil || slices.ContainsFunc(r.Reads, reaches) {
			b.Fields, b.Columns = append(b.Fields, name), append(b.Columns, in.Columns[i])
		}
	}
}

func (*keyedRouter) Flush(keyed.Shuffle) {}
