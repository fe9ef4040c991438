package weir

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/weir/weir/internal/aggregates"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/typed"
	"github.com/weir/weir/internal/udaf"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers"
)

// Window says what a result covers, with the options that `count` has: Over a length or [All], sliding by Every, or
// sessions that end after a Gap. The zero Window is the batch.
type Window = reducers.Window

// Over is the length of a window, as in Over(time.Minute).
type Over = reducers.Over

// All is the window of everything so far.
const All = reducers.All

// Grouping says what [Reduce] takes, and by which key and window.
type Grouping struct {
	// By names the fields that make the key.
	By []string
	// Of names the field whose values are taken, nulls aside. If it is empty they are whole records, as structs.
	Of string
	// As names the result; by default it is Of. With neither, the result's fields become the row's.
	As string
	Window
}

// Reduce combines the values of each key and window into one. combine must be associative and commutative, since
// partial results are combined too. It may change and return a. They are saved as a record holds them, so a V with a
// field that no record has, such as an unexported one, is refused.
//
// name names the saved state, so keep it while the state means the same, and change it when it does not.
//
// If combine panics, b is left out and becomes a dead letter. A panic on two results that are both saved already, such
// as the panes of a sliding window, fails the job and keeps its state; so does a result that no record can hold.
func Reduce[V any](name string, grouping Grouping, combine func(a, b V) V) Step {
	return Step{Name: "reduce", ID: name, Options: &reduce[V]{name: name, Grouping: grouping, combine: combine}}
}

func needName(name string) error {
	if name == "" {
		return spi.BadOption("name", "it is empty, and the step's saved state goes by it")
	}
	return nil
}

type reduce[V any] struct {
	Grouping
	name    string
	combine func(a, b V) V
}

// PlanReducer implements [keyed.Reducer].
func (s *reduce[V]) PlanReducer(p *spi.Planner) (keyed.ReducerPlan, error) {
	codec, typeErr := typed.ForSaving[V]()
	if typeErr == nil && s.Of == "" && !codec.Row {
		typeErr = fmt.Errorf("a whole record is no %T; name a field in Of, or take structs", *new(V))
	}
	measure := reducers.Measure{Of: s.Of, By: s.By, As: s.As, Window: s.Window}
	plan, err := udaf.Plan(p, measure, udaf.Function{
		Call:  fmt.Sprintf("%s(%s)", s.name, s.Of),
		Reads: codec.Reads(),
		New: func(refuse udaf.Refuse) udaf.Instance {
			return s.newAggregate(codec, p.Zone, refuse, p.Input.Identified && !p.Once)
		},
	})
	return plan, errors.Join(needName(s.name), ownProblems(needFunction(s.combine == nil), typeErr), err)
}

func (s *reduce[V]) newAggregate(codec *typed.Codec[V], zone *time.Location, refuse udaf.Refuse, retracts bool) (custom udaf.Instance) {
	r := &reduction[V]{combine: s.combine, codec: codec, scratch: typed.Scratch{Zone: zone}, refuse: refuse}
	if retracts {
		values, _ := aggregates.New("collect", aggregates.Options{Retracts: true, Zone: time.UTC})
		custom.Accept = func(v record.Value) (record.Value, error) { return v, r.decode(v) }
		custom.New = func() keyed.Accumulator { return &retractable[V]{values.New(), reduced[V]{reduction: r}} }
		return custom
	}
	custom.New = func() keyed.Accumulator { return &reduced[V]{reduction: r} }
	custom.Columns = &reducedColumns[V]{taken: reduced[V]{reduction: r}}
	return custom
}

// reduction is what the accumulators of one router or operator share.
type reduction[V any] struct {
	combine func(a, b V) V
	codec   *typed.Codec[V]
	scratch typed.Scratch
	refuse  udaf.Refuse
	next    V
}

func (r *reduction[V]) decode(v record.Value) error { return r.codec.Decode(&r.scratch, v, &r.next) }

// partial is the result of some values, or of none.
type partial[V any] struct {
	value V
	some  bool
}

// reducedColumns is a [udaf.Columns].
type reducedColumns[V any] struct {
	given  []record.Value
	values []V
	keys   []partial[V]
	taken  reduced[V]
	row    int
}

func (c *reducedColumns[V]) Accept(values []record.Value, reject func(int, error)) {
	c.given, c.values = values, slices.Grow(c.values[:0], len(values))[:len(values)]
	c.taken.codec.DecodeAll(&c.taken.scratch, values, c.values, reject)
}

func (c *reducedColumns[V]) Add(numbers []int32, keys int, reject func(int, error)) {
	c.keys = append(c.keys, make([]partial[V], max(0, keys-len(c.keys)))...)
	for c.row = 0; c.row < len(numbers); c.row++ {
		if err := c.addRest(numbers); err != nil {
			reject(c.row, err)
		}
	}
}

// addRest adds rows up to one at which the function panics.
func (c *reducedColumns[V]) addRest(numbers []int32) (err error) {
	defer catch(&err)
	combine, keys, given, values := c.taken.combine, c.keys, c.given[:len(numbers)], c.values[:len(numbers)]
	for row := c.row; row < len(numbers); row++ {
		if c.row = row; numbers[row] < 0 || given[row].IsNull() {
			continue
		}
		if key := &keys[numbers[row]]; key.some {
			key.value = combine(key.value, values[row])
		} else {
			*key = partial[V]{values[row], true}
		}
	}
	return nil
}

func (c *reducedColumns[V]) Take(number int) keyed.Accumulator {
	c.taken.partial, c.keys[number] = c.keys[number], partial[V]{}
	return &c.taken
}

// reduced is a [keyed.Accumulator].
type reduced[V any] struct {
	*reduction[V]
	partial[V]
}

func (a *reduced[V]) take(v record.Value) (err error) {
	defer catch(&err)
	if err := a.decode(v); err != nil {
		return err
	}
	if a.some {
		a.value = a.combine(a.value, a.next)
	} else {
		a.partial = partial[V]{a.next, true}
	}
	return nil
}

// Add is given only an accepted value that a router sends alone, or saved values, so no record is to blame for a fault.
func (a *reduced[V]) Add(v record.Value, _ int64, _ *keyed.Stamp) {
	if err := a.take(v); err != nil {
		panic(spi.Fatal(fmt.Errorf("reduce: on its saved values: %w", err)))
	}
}

func (a *reduced[V]) Merge(state []byte) {
	reader := record.NewReader(state)
	v := reader.Value()
	if err := a.take(v); err != nil {
		a.refuse(state, v, err)
	}
}

func (a *reduced[V]) Append(dst []byte) []byte {
	if !a.some {
		return dst
	}
	return record.AppendValue(dst, a.Result())
}

func (a *reduced[V]) Result() record.Value {
	if !a.some {
		return record.Null()
	}
	v, err := a.codec.Encode(&a.value)
	if err != nil {
		panic(spi.Fatal(fmt.Errorf("reduce: no record can hold the result: %w", err)))
	}
	return v
}

func (a *reduced[V]) Reset() { a.partial = partial[V]{} }

// retractable follows a reducer, whose rows are replaced. A function cannot be undone, so this keeps the values.
type retractable[V any] struct {
	keyed.Accumulator
	total reduced[V]
}

func (a *retractable[V]) Result() record.Value {
	a.total.Reset()
	for _, v := range a.Accumulator.Result().Items() {
		a.total.Add(v, 1, nil)
	}
	return a.total.Result()
}
