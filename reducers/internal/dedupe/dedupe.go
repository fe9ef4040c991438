// Package dedupe runs the `dedupe` step, which passes on the first record of each key.
package dedupe

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// Options are those of the step.
type Options struct {
	By  []string
	TTL time.Duration
}

// Plan plans the step.
func Plan(p *spi.Planner, o Options) (keyed.ReducerPlan, error) {
	if p.Input.Identified {
		return keyed.ReducerPlan{}, errors.New("it cannot follow a reducer, " +
			"whose rows are replaced and come in no order; put it before that step, or use top with `n: 1`")
	}
	if len(o.By) == 0 {
		return keyed.ReducerPlan{}, spi.BadOption("by",
			"it is required: the fields that are the same in duplicates")
	}
	return keyed.ReducerPlan{
		Reads:    [2]spi.Reads{{Required: o.By}},
		Keys:     [2][]string{o.By},
		Output:   p.Input,
		Computes: fmt.Sprintf("by %q", o.By),
		Clock:    spi.MixedTime,
		Ordered:  true,
		PassesOn: true,
		NewRouter: func(*keyed.ReducerEnv, int) keyed.Router {
			return &router{keys: keyed.NewKeyReader(o.By, p.Zone)}
		},
		NewOperator: func(_ *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
			seen := state.Table(keyed.TableID{Name: "seen"})
			return &operator{
				nullKey: string(record.AppendKey(nil, p.Zone, make([]record.Value, len(o.By))...)),
				seen:    seen,
				ttl:     keystate.OpenTTL(state, seen, int64(o.TTL)),
				out:     out,
			}
		},
	}, nil
}

// router sends each record's time as a sized value, which is empty if it has none, and then the record as a row. A
// record with no key goes the same way, so that it keeps its place among the others.
type router struct {
	keys           *keyed.KeyReader
	shape, payload []byte
}

func (r *router) Route(in *record.Block, out keyed.Shuffle) {
	r.shape = codec.AppendShape(r.shape[:0], in.Fields)
	for row, key := range r.keys.Read(in) {
		r.payload = append(r.payload[:0], 0)
		if in.Times != nil {
			r.payload = binary.LittleEndian.AppendUint64(r.payload, uint64(in.Times[row]))
			r.payload = codec.SealSized(r.payload, 0)
		}
		r.payload = codec.AppendRow(r.payload, r.shape, in, row)
		out.Send(keyed.NewKey(key), r.payload)
	}
}

func (*router) Flush(keyed.Shuffle) {}

// operator keeps an empty entry for each key that it has seen.
type operator struct {
	// nullKey is the key of a record whose key fields are all null. Such a record is never a duplicate.
	nullKey string
	seen    keyed.Table
	ttl     keystate.TTL
	out     keyed.Emitter

	// The block's values share the memory of the messages, so it is emitted before Apply returns.
	block  record.Block
	shape  codec.LastShape
	times  []int64
	values []record.Value
}

func (o *operator) Apply(_ int, messages []keyed.Message) {
	duplicates := 0
	for run := range slices.Chunk(messages, keystate.PrefetchRun) {
		o.seen.Prefetch(run)
		for _, m := range run {
			if m.Key.Text == o.nullKey {
				o.pass(m.Payload)
				continue
			}
			o.ttl.Touch(m.Key)
			if _, found := o.seen.Get(m.Key); found {
				duplicates++
				continue
			}
			o.seen.Put(m.Key, nil)
			o.pass(m.Payload)
		}
	}
	o.flush()
	if duplicates > 0 {
		o.out.Filtered(duplicates)
	}
}

// pass adds a record to the block. All records of a block have the same fields, and either all or none have times.
func (o *operator) pass(payload []byte) {
	stamp, row := codec.CutSized(payload)
	shape, values := codec.CutRow(row)
	hasTime := len(stamp) > 0
	if hasTime != (len(o.times) > 0) || o.block.Len >= record.BlockRows {
		o.flush()
	}
	if o.shape.Update(shape) {
		o.flush()
		o.block.Reset(codec.ReadShape(shape))
	}
	if hasTime {
		o.times = append(o.times, int64(binary.LittleEndian.Uint64(stamp)))
	}
	o.values = codec.ReadValues(o.values[:0], values)
	o.block.Append(o.values...)
}

func (o *operator) flush() {
	if len(o.times) > 0 {
		o.block.Times = o.times
	}
	if o.block.Len > 0 {
		o.out.Emit(&o.block)
	}
	o.block.Reset(o.block.Fields)
	o.times = o.times[:0]
}

func (o *operator) Advance(now keyed.Progress) { o.ttl.Expire(now.Now, o.seen.Delete) }

// Rows emits nothing, because records that were passed on are not kept.
func (*operator) Rows(bool) {}

func (*operator) Floor() int64 { return math.MaxInt64 }
