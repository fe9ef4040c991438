package keyed

import (
	"context"
	"log/slog"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Reducer is a step that keeps state by key. Its routers run where the records are, and turn them into messages to
// keys. Its operators each own a range of key groups, and apply the messages to state that the engine commits.
type Reducer interface {
	// PlanReducer checks the step's options against its input. It has no side effects.
	PlanReducer(p *spi.Planner) (ReducerPlan, error)
}

// Joiner is a reducer with a second input.
type Joiner interface {
	Reducer
	// SecondInput returns the steps whose output is [spi.Planner.Second].
	SecondInput() spi.Steps
}

// RegisterReducer adds the reducer whose options are the struct T to [spi.Default]. It panics if the name is taken.
func RegisterReducer[T any, P interface {
	*T
	Reducer
}](name, summary string) {
	spi.Default.Add(spi.Entry{Name: name, Kind: spi.KindReducer, Summary: summary, New: func() any { return new(T) }})
}

// ReducerPlan says how to run a reducer.
type ReducerPlan struct {
	// Reads has the fields that the step looks at in each input.
	Reads [2]spi.Reads
	// Keys names the fields of each input that make its keys. Text in these fields is never taken for a time.
	Keys [2][]string
	// Output describes the rows that the step emits.
	Output spi.Stream
	// Computes spells out everything on which the meaning of the saved state depends. The string is stored, and an edit
	// that changes it orphans the state.
	Computes string
	// Parts spells out the independent parts of the state, such as aggregates. An edit may add a part without harm to
	// the others. [ReducerEnv.Slots] numbers the parts.
	Parts []string
	// Shows spells out how rows are made from the state, where the Output's fields do not say. An edit that changes
	// Shows sends the current rows again.
	Shows string
	// Clock is the clock of the Times in a router's blocks, and of the operator's watermark.
	//
	//   - With ArrivalTime, a row's arrival time replaces its event time.
	//   - With NoTime, blocks may have no Times.
	//   - With MixedTime, blocks keep whatever Times they have, and the watermark follows arrival time.
	Clock spi.TimeKind
	// Delay is how far the watermark may be past a row's time when the step emits the row in due course. The windows of
	// later steps wait that much longer.
	Delay time.Duration
	// Ordered asks that the messages to a key be applied in the order of their split. Routers then hold nothing back.
	Ordered bool
	// Stamps says that the routers use [Shuffle.Order], so that the result depends on the order of the records.
	Stamps bool
	// PassesOn says that the step emits its input records themselves. Where a later step can tell their order, the step
	// gets a single operator, which applies all messages in the order of their split. It requires Ordered.
	PassesOn bool
	// OldStateIsSerial says that state which a version without this field saved can go on only in a single operator.
	OldStateIsSerial bool
	// Replaces says that an input row replaces the row with the same ID under the same key, and that retracting a row
	// which was never sent does no harm. Where a row's key cannot change, the engine then need not retract the old row
	// before it sends the new row.
	Replaces bool
	// Appends says that a row never changes once it is emitted. SkipsUnchanged says that the operator obeys
	// [ReducerEnv.SkipUnchanged]. With either, the engine need not keep a copy of each row that a sink has been sent,
	// provided that the step takes plain records and is defined by its options alone.
	Appends, SkipsUnchanged bool
	// Repeats says that the user has asked for rows that have not changed, which a sink otherwise does not get.
	Repeats bool
	// Finds lets a query look up one key's rows without a scan of the whole state.
	Finds Locality

	// SpanOf, if set, returns the window or pane that is dropped together with an emitted row. The operator then calls
	// [SpanForgetter.ForgetSpan] instead of [Emitter.Forget].
	SpanOf func(block *record.Block, row int) (start, end int64)
	// GroupOf, if set, returns the key group of the state that a row comes from. By default, the first byte of the
	// row's ID is the group.
	GroupOf func(id string) uint8
	// Regroup, if set, returns the group in which an entry that was saved in format 1 now belongs. See [Migrator].
	Regroup func(table TableID, key Key) uint8

	// NewRouter makes a router for input 0 or 1. Each actor that feeds the step has its own router.
	NewRouter func(env *ReducerEnv, input int) Router
	// NewMerger, if set, lets a node merge its routers' messages before they cross the network. Such a step must not be
	// Ordered.
	NewMerger func(env *ReducerEnv) Merger
	// NewOperator makes an operator over saved state, and may read that state at once.
	NewOperator func(env *ReducerEnv, state State, out Emitter) Operator
}

// RowGroup returns the key group of the state from which the row with this ID comes.
func (p *ReducerPlan) RowGroup(id string) uint8 {
	if p.GroupOf != nil {
		return p.GroupOf(id)
	}
	return id[0] % KeyGroups
}

// Locality says where the entries are from which [Operator.Rows] makes the rows of one key. The key meant is made of
// the Output's By fields.
type Locality uint8

const (
	// Anywhere means that the entries may be in any key group.
	Anywhere Locality = iota
	// InGroup means that the entries are in the key's group.
	InGroup
	// UnderKey means that the entries are under the key itself, in each table that Rows loops over.
	UnderKey
)

// ReducerEnv is what both halves of a running reducer are given.
type ReducerEnv struct {
	// Slots has a number for each of the plan's Parts, from 0 and without gaps. A part keeps its number across edits.
	Slots []int
	// Memory is roughly how many bytes a router may hold back, or an operator may keep outside its state. For an
	// operator, 0 stands for 64 MiB.
	Memory int64

	// The remaining fields are for operators.

	// Named has the fields that the later steps name.
	Named []string
	// Progress has the present arrival time, and the watermarks of the last commit.
	Progress Progress
	// SkipUnchanged asks an operator not to emit a running total, or a row of a closed window, that has not changed
	// since the end of the last batch. After a restart the operator may emit such a row again.
	SkipUnchanged bool
	// Lowered is the watermark of the last commit, if that was ahead of the clock and Progress.Watermark has been
	// lowered. The windows between the two have been emitted, and are open again. Otherwise Lowered is no higher than
	// Progress.Watermark.
	Lowered int64
	// Context ends when the operator is no longer used. Context and Log are nil for an operator that is only asked for
	// its rows.
	Context context.Context
	Log     *slog.Logger
	// Outages is to be passed to [spi.Outlast]. It is nil where Context is nil, and in a test of a job or of a step.
	Outages spi.Outages
}
