package reducers

import (
	"bytes"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/weir/weir/internal/engine/expr"
	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

const foldMostBytes = 16 << 20

var (
	errFoldLarge = fmt.Errorf("the state would be larger than %d MiB; use collect to gather values", foldMostBytes>>20)
	errFoldDeep  = fmt.Errorf("the state would be more than %d levels deep", record.MaxDepth)
)

// foldOperator keeps for each key the kinds of its values and then its state. An empty entry is a key whose removal
// has yet to be emitted.
type foldOperator struct {
	*foldPlan
	states          operator.Table
	idle            idleKeys
	out             operator.Emitter
	rows            *rowWriter
	starts, updates *expr.Evaluator

	// block is one row: the state, and then the record's values.
	block  record.Block
	shape  []byte
	values []record.Value
	kinds  []record.Kind
	entry  []byte
	err    error
	fail   func(row int, err error)
}

func openFold(f *foldPlan, state operator.State, out operator.Emitter, fields []string) *foldOperator {
	o := &foldOperator{
		foldPlan: f, states: state.Table(operator.TableID{Name: "states"}), out: out, rows: newRowWriter(out, fields, f.window),
		starts: f.start.NewEvaluator(), updates: f.update.NewEvaluator(), kinds: make([]record.Kind, len(f.By)),
	}
	o.idle = openIdleKeys(state, o.states, f.window.ttl)
	o.fail = func(_ int, err error) { o.err = err }
	if f.wholeRecord {
		o.setInputs(nil)
	} else {
		o.setInputs(f.inputs)
	}
	return o
}

// setInputs shapes the block. The state hides fields of the record that have its name.
func (o *foldOperator) setInputs(names []string) {
	o.values = make([]record.Value, 1+len(names))
	o.block = record.Block{Len: 1, Fields: []string{foldStateField}, Columns: [][]record.Value{o.values[:1]}}
	for i, name := range names {
		if !isFoldState(name) {
			o.block.Fields, o.block.Columns = append(o.block.Fields, name), append(o.block.Columns, o.values[1+i:2+i])
		}
	}
}

func (o *foldOperator) Apply(_ int, messages []operator.Message) {
	for run := range slices.Chunk(messages, prefetchRun) {
		o.states.Prefetch(run)
		for _, m := range run {
			letter, inputs := cutSized(m.Payload[len(o.By):])
			stored, found := o.states.Get(m.Key)
			if err := o.next(stored, m.Payload[:len(o.By)], inputs); err != nil {
				o.reject(m, letter, fmt.Errorf("update: %w", err))
			} else if found || len(o.entry) > 0 {
				o.states.Put(m.Key, o.entry)
				o.states.Mark(m.Key)
				o.idle.touch(m.Key)
			}
		}
	}
}

// reject makes a dead letter. An ordinary term comes without one, and fails only on a state that is no ordinary number,
// such as a time at the end of its range. Its key and its value are then all that is left of the record.
func (o *foldOperator) reject(m operator.Message, letter []byte, reason error) {
	if len(letter) > 0 {
		o.out.Reject(letter, reason)
		return
	}
	var fields []record.Field
	for i, v := range record.KeyValues(nil, m.Key.Text, slices.Repeat([]record.Kind{record.KindText}, len(o.By))) {
		fields = append(fields, record.Field{Name: o.By[i], Value: v})
	}
	fields = append(fields, record.Field{Name: o.inputs[0], Value: o.values[1]})
	o.out.(operator.BlockEmitter).RejectValue(record.Object(record.Unique(fields)), reason)
}

// next makes the entry that follows from a stored one and a record.
func (o *foldOperator) next(stored, kinds, inputs []byte) error {
	if o.wholeRecord {
		var shape []byte
		if shape, inputs = cutSized(inputs); !bytes.Equal(shape, o.shape) {
			o.shape = append(o.shape[:0], shape...)
			o.setInputs(shapeFields(shape))
		}
	}
	readRowValues(o.values[:1], inputs)
	o.entry, o.err = append(o.entry[:0], kinds...), nil
	if len(stored) == 0 {
		o.values[0] = o.starts.Column(&o.block, o.fail)[0]
	} else {
		readRowValues(o.values[:0], stored[len(kinds):])
		for i, kind := range kinds {
			o.entry[i] = byte(operator.MergeKind(record.Kind(stored[i]), record.Kind(kind)))
		}
	}
	state := o.updates.Column(&o.block, o.fail)[0]
	if state.IsNull() {
		o.entry = o.entry[:0]
		return o.err
	}
	switch o.entry = record.AppendValue(o.entry, state); {
	case len(o.entry) > foldMostBytes:
		return errFoldLarge
	case len(o.entry) > record.MaxDepth && foldTooDeep(state, record.MaxDepth):
		return errFoldDeep
	}
	return o.err
}

func foldTooDeep(v record.Value, levels int) bool {
	return levels < 0 ||
		slices.ContainsFunc(v.Items(), func(item record.Value) bool { return foldTooDeep(item, levels-1) }) ||
		slices.ContainsFunc(v.Fields(), func(field record.Field) bool { return foldTooDeep(field.Value, levels-1) })
}

func (o *foldOperator) Advance(now operator.Progress) {
	o.idle.expire(now.Now, func(key operator.Key) {
		o.states.Put(key, nil)
		o.states.Mark(key)
	})
	if removed := o.emit(o.states.Marked()); removed {
		for key, stored := range o.states.Marked() {
			if len(stored) > 0 {
				continue
			}
			if !o.window.once {
				o.rows.remove(key, windows.Span{})
			}
			if o.idle.timers != nil {
				o.idle.timers.Cancel(key)
			}
			o.states.Delete(key)
		}
		o.rows.flush()
	}
	o.states.Unmark()
}

// emit emits the entries that have a state, and reports whether there were others.
func (o *foldOperator) emit(entries iter.Seq2[operator.Key, []byte]) (removed bool) {
	for key, stored := range entries {
		if len(stored) == 0 {
			removed = true
			continue
		}
		for i := range o.kinds {
			o.kinds[i] = record.Kind(stored[i])
		}
		o.rows.put(key, o.kinds, windows.Span{}, readRowValues(o.values[:0], stored[len(o.kinds):]))
	}
	o.rows.flush()
	return removed
}

func (o *foldOperator) Rows(bool)  { o.emit(o.states.All()) }
func (*foldOperator) Floor() int64 { return math.MinInt64 }
