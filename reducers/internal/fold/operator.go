package fold

import (
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/keystate"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
	"github.com/weir/weir/reducers/internal/rows"
	"github.com/weir/weir/windows"
)

const mostStateBytes = 16 << 20

var (
	errTooLarge = fmt.Errorf("the state would be larger than %d MiB; use collect to gather values", mostStateBytes>>20)
	errTooDeep  = fmt.Errorf("the state would be more than %d levels deep", record.MaxDepth)
)

// operator keeps an entry for each key: a byte for the kind of each of the key's values, and then its state. Any
// values after a list are further items of it. An empty entry is a key whose row has yet to be retracted.
type operator struct {
	*plan
	states          keyed.Table
	ttl             keystate.TTL
	out             keyed.Emitter
	writer          *rows.KeyWriter
	starts, updates *expr.Evaluator
	// safeSizes has, for the few entries of many megabytes, the size up to which each cannot have too many values.
	safeSizes map[string]int

	// block is the one row on which the expressions run. Its columns share values: the state, and then the inputs.
	block  record.Block
	values []record.Value
	shape  codec.LastShape
	kinds  []record.Kind
	entry  []byte
	// fail puts an expression's error in err.
	fail func(row int, err error)
	err  error
}

func (f *plan) newOperator(_ *keyed.ReducerEnv, state keyed.State, out keyed.Emitter) keyed.Operator {
	states := state.Table(keyed.TableID{Name: "states"})
	o := &operator{
		plan:      f,
		states:    states,
		ttl:       keystate.OpenTTL(state, states, f.window.TTL),
		out:       out,
		writer:    rows.NewKeyWriter(out, f.fields, f.window),
		starts:    f.start.NewEvaluator(),
		updates:   f.update.NewEvaluator(),
		safeSizes: map[string]int{},
		kinds:     make([]record.Kind, len(f.by)),
	}
	o.fail = func(_ int, err error) { o.err = err }
	if f.takesRecord {
		o.setInputs(nil)
	} else {
		o.setInputs(f.inputs)
	}
	return o
}

// setInputs gives the block its fields. The state hides any field of the record that has its name.
func (o *operator) setInputs(names []string) {
	o.values = make([]record.Value, 1+len(names))
	o.block = record.Block{Len: 1, Fields: []string{stateField}, Columns: [][]record.Value{o.values[:1]}}
	for i, name := range names {
		if !isStatePath(name) {
			o.block.Fields = append(o.block.Fields, name)
			o.block.Columns = append(o.block.Columns, o.values[1+i:2+i])
		}
	}
}

func (o *operator) Apply(_ int, messages []keyed.Message) {
	for run := range slices.Chunk(messages, keystate.PrefetchRun) {
		o.states.Prefetch(run)
		for _, m := range run {
			kinds := m.Payload[:len(o.by)]
			provenance, inputs := codec.CutSized(m.Payload[len(o.by):])
			o.readInputs(inputs)
			if written, err := o.applyUpdate(m.Key, kinds); err != nil {
				o.reject(m.Key, provenance, fmt.Errorf("update: %w", err))
			} else if written {
				o.states.Mark(m.Key)
				o.ttl.Touch(m.Key)
			}
		}
	}
}

// applyUpdate applies the inputs in o.values to a key's entry, and reports whether it has written the entry.
func (o *operator) applyUpdate(key keyed.Key, kinds []byte) (written bool, err error) {
	stored, found := o.states.Get(key)
	if done, err := o.appendItems(key, stored, kinds); done {
		return err == nil, err
	}
	next, err := o.nextEntry(stored, kinds)
	if err != nil || !found && len(o.entry) == 0 {
		return false, err
	}
	o.countValues(key, next)
	o.states.Put(key, o.entry)
	return true, nil
}

// reject makes a dead letter. An ordinary term comes without a provenance, and fails only on a state that is no ordinary
// number, such as a time at the end of its range. The key and the term are then all that is left of the record.
func (o *operator) reject(key keyed.Key, provenance []byte, reason error) {
	if len(provenance) > 0 {
		o.out.Reject(provenance, reason)
		return
	}
	var fields []record.Field
	for i, v := range codec.KeyAsText(key, len(o.by)) {
		fields = append(fields, record.Field{Name: o.by[i], Value: v})
	}
	fields = append(fields, record.Field{Name: o.inputs[0], Value: o.values[1]})
	o.out.(keyed.BlockEmitter).RejectValue(record.Object(record.Unique(fields)), reason)
}

// readInputs puts a message's inputs in o.values.
func (o *operator) readInputs(inputs []byte) {
	if o.takesRecord {
		var shape []byte
		shape, inputs = codec.CutRow(inputs)
		if o.shape.Update(shape) {
			o.setInputs(codec.ReadShape(shape))
		}
	}
	// The values are read in place, where the block's columns see them.
	codec.ReadValues(o.values[:1], inputs)
}

// nextEntry runs the update on a stored entry and the inputs. It returns the new state, and leaves its entry in o.entry.
func (o *operator) nextEntry(stored, kinds []byte) (record.Value, error) {
	o.entry = append(o.entry[:0], kinds...)
	o.err = nil
	if len(stored) == 0 {
		o.values[0] = o.starts.Column(&o.block, o.fail)[0]
	} else {
		o.values[0] = readState(stored[len(kinds):])
		for i, kind := range kinds {
			o.entry[i] = byte(keyed.MergeKind(record.Kind(stored[i]), record.Kind(kind)))
		}
	}
	next := o.updates.Column(&o.block, o.fail)[0]
	if next.IsNull() {
		o.entry = o.entry[:0]
		return next, o.err
	}
	o.entry = record.AppendValue(o.entry, next)
	switch {
	case len(o.entry) > mostStateBytes:
		return next, errTooLarge
	case len(o.entry) > record.MaxDepth && isDeeperThan(next, record.MaxDepth): // each level takes at least a byte
		return next, errTooDeep
	}
	return next, o.err
}

func isDeeperThan(v record.Value, levels int) bool {
	return levels < 0 ||
		slices.ContainsFunc(v.Items(), func(item record.Value) bool { return isDeeperThan(item, levels-1) }) ||
		slices.ContainsFunc(v.Fields(), func(field record.Field) bool { return isDeeperThan(field.Value, levels-1) })
}

func (o *operator) Advance(now keyed.Progress) {
	o.ttl.Expire(now.Now, func(key keyed.Key) {
		o.states.Put(key, nil)
		o.states.Mark(key)
	})
	if sawEmpty := o.emit(o.states.Marked()); sawEmpty {
		o.deleteEmpty()
	}
	o.states.Unmark()
}

// emit emits the entries that have a state, and reports whether there were others.
func (o *operator) emit(entries iter.Seq2[keyed.Key, []byte]) (sawEmpty bool) {
	for key, stored := range entries {
		if len(stored) == 0 {
			sawEmpty = true
			continue
		}
		for i := range o.kinds {
			o.kinds[i] = record.Kind(stored[i])
		}
		o.values[0] = readState(stored[len(o.kinds):])
		o.writer.Put(key, o.kinds, windows.Span{}, o.values[:1])
	}
	o.writer.Flush()
	return sawEmpty
}

// deleteEmpty retracts the rows of the keys that have lost their state. It is a pass of its own, because the rows that
// emit holds back share the table's memory, which a delete may move.
func (o *operator) deleteEmpty() {
	for key, stored := range o.states.Marked() {
		if len(stored) > 0 {
			continue
		}
		if !o.window.Once {
			o.writer.Retract(key, windows.Span{})
		}
		o.ttl.Cancel(key)
		o.states.Delete(key)
	}
	o.writer.Flush()
}

func (o *operator) Rows(bool) { o.emit(o.states.All()) }

func (*operator) Floor() int64 { return math.MinInt64 }
