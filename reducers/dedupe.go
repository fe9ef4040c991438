package reducers

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { operator.RegisterReducer[Dedupe]("dedupe", "Passes on the first record of each key.") }

// Dedupe is the `dedupe` step.
type Dedupe struct {
	By  []string      `weir:"by,main,required" doc:"The fields that make the key."`
	TTL time.Duration `weir:"ttl" doc:"Forgets a key that has had no record for this long; by default none is forgotten."`
}

// PlanReducer implements [operator.Reducer].
func (s *Dedupe) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	if p.Input.Identified {
		return operator.ReducerPlan{}, errors.New("it cannot follow a reducer, whose rows are replaced and come in no order; " +
			"put it before that step, or use top with `n: 1`")
	}
	if len(s.By) == 0 {
		return operator.ReducerPlan{}, spi.BadOption("by", "it is required: the fields that are the same in duplicates")
	}
	return operator.ReducerPlan{
		Reads: [2]spi.Reads{{Required: s.By}}, Output: p.Input, Computes: fmt.Sprintf("by %q", s.By),
		Clock: spi.MixedTime, Ordered: true, Serial: true, Keys: [2][]string{s.By},
		NewRouter: func(*operator.ReducerEnv, int) operator.Router {
			return &dedupeRouter{keys: operator.NewKeyReader(s.By, p.Zone)}
		},
		NewOperator: func(_ *operator.ReducerEnv, state operator.State, out operator.Emitter) operator.Operator {
			seen := state.Table(operator.TableID{Name: "seen"})
			noKey := string(record.AppendKey(nil, p.Zone, make([]record.Value, len(s.By))...))
			return &dedupeOperator{noKey: noKey, seen: seen, idle: openIdleKeys(state, seen, int64(s.TTL)), out: out}
		},
	}, nil
}

// dedupeRouter sends each record's time, behind a length that is 0 if it has none, and then the whole record. One with no
// key goes the same way, so that it keeps its place among the others.
type dedupeRouter struct {
	keys           *operator.KeyReader
	shape, payload []byte
}

func (r *dedupeRouter) Route(in *record.Block, out operator.Shuffle) {
	r.shape = appendShape(r.shape[:0], in.Fields)
	for row, key := range r.keys.Read(in) {
		r.payload = append(r.payload[:0], 0)
		if in.Times != nil {
			r.payload = sealSized(binary.LittleEndian.AppendUint64(r.payload, uint64(in.Times[row])), 0)
		}
		r.payload = appendWholeRow(r.payload, r.shape, in, row)
		out.Send(operator.NewKey(key), r.payload)
	}
}

func (*dedupeRouter) Flush(operator.Shuffle) {}

type dedupeOperator struct {
	// noKey is the key of a record whose key fields are all null, which is a copy of nothing.
	noKey string
	seen  operator.Table
	idle  idleKeys
	out   operator.Emitter

	block  record.Block
	shape  []byte
	times  []int64
	values []record.Value
}

func (o *dedupeOperator) Apply(_ int, messages []operator.Message) {
	duplicates := 0
	for i, m := range messages {
		if i%prefetchRun == 0 {
			o.seen.Prefetch(messages[i:min(i+prefetchRun, len(messages))])
		}
		if m.Key.Text == o.noKey {
			o.pass(m.Payload)
			continue
		}
		o.idle.touch(m.Key)
		if _, found := o.seen.Get(m.Key); found {
			duplicates++
			continue
		}
		o.seen.Put(m.Key, nil)
		o.pass(m.Payload)
	}
	o.flush()
	if duplicates > 0 {
		o.out.Filtered(duplicates)
	}
}

func (o *dedupeOperator) pass(payload []byte) {
	stamp, row := cutSized(payload)
	shape, values := cutSized(row)
	if (len(stamp) > 0) != (len(o.times) > 0) || o.block.Len >= record.BlockRows {
		o.flush()
	}
	if !bytes.Equal(shape, o.shape) {
		o.flush()
		o.shape = append(o.shape[:0], shape...)
		o.block.Reset(shapeFields(shape))
	}
	if len(stamp) > 0 {
		o.times = append(o.times, int64(binary.LittleEndian.Uint64(stamp)))
	}
	o.values = readRowValues(o.values[:0], values)
	o.block.Append(o.values...)
}

func (o *dedupeOperator) flush() {
	if len(o.times) > 0 {
		o.block.Times = o.times
	}
	if o.block.Len > 0 {
		o.out.Emit(&o.block)
	}
	o.block.Reset(o.block.Fields)
	o.times = o.times[:0]
}

func (o *dedupeOperator) Advance(now operator.Progress) { o.idle.expire(now.Now, o.seen.Delete) }

// Rows emits nothing: records that were passed on are not kept.
func (*dedupeOperator) Rows(bool)    {}
func (*dedupeOperator) Floor() int64 { return math.MaxInt64 }
