// Package plugintest drives one plugin through the adapters that the engine uses, with no goroutines, files or sleeps.
// Records go in and rows come out as JSON, and the clock moves only when it is told to.
package plugintest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/program"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Start is the time at which the clock starts.
var Start = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// T is the part of [testing.TB] that a rig needs.
type T interface {
	Helper()
	Fatal(args ...any)
	Cleanup(func())
}

// Rig runs one step. A fault that would restart a job fails the test.
type Rig struct {
	t    T
	step spi.Step
	now  int64

	mapper    spi.Mapper
	writer    spi.Writer
	sequence  uint64
	reader    spi.Reader
	decoder   spi.Decoder
	positions map[string][]byte
	keyed     *reducer

	records []string
	table   map[string]string
	letters []Letter
}

// Letter is a dead letter.
type Letter struct {
	// Record is JSON. It is empty for a receiver's dead letter.
	Record string
	Reason string
}

// LoadPrograms makes the steps of the programs in a folder available to [New]. It is called once, from TestMain.
func LoadPrograms(dir string) error {
	_, err := program.NewFolder(dir, spi.Default, slog.Default()).Load(context.Background())
	return err
}

// New starts a step that is written as on one line of a job file, such as `total: {of: amount, by: user}`. Its
// options are checked and their defaults filled in. No call is taken to hang unless the line has a call_timeout.
func New(t T, step string) *Rig {
	t.Helper()
	r := &Rig{t: t, now: Start.UnixNano(), table: map[string]string{}, positions: map[string][]byte{}}
	r.must(r.parse(step))
	t.Cleanup(r.stop)
	r.must(r.start())
	return r
}

func (r *Rig) parse(step string) error {
	name, _, _ := strings.Cut(step, ":")
	registry := spi.Default
	source := "name: test\nsteps:\n"
	if _, receives := registry.Step(name, true); !receives {
		registry = withInput(name)
		source += "  - input\n"
	}
	spec, err := jobfile.Parse("step", []byte(source+"  - "+step+"\n"), ".", registry, os.LookupEnv)
	if err != nil {
		return err
	}
	r.step = spec.Steps[len(spec.Steps)-1]
	for _, option := range spi.OptionsOf(r.step.Options) {
		timeout, ok := option.Field.Interface().(*time.Duration)
		if ok && option.Name == "call_timeout" && !strings.Contains(step, option.Name) {
			*timeout = 0
		}
	}
	return nil
}

// withInput returns a registry with one step, and a receiver for it to follow.
func withInput(name string) *spi.Registry {
	registry := spi.NewRegistry()
	registry.Add(spi.Entry{Name: "input", Kind: spi.KindReceiver, New: func() any { return new(struct{}) }})
	if entry, ok := spi.Default.Step(name, false); ok {
		registry.Add(entry)
	}
	return registry
}

func (r *Rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *Rig) start() error {
	// A call that nothing can interrupt needs no goroutine.
	ctx := context.Background()
	log := slog.Default()
	p := &spi.Planner{Job: "test", Zone: time.UTC, Batch: time.Second, Registry: spi.Default}
	switch step := r.step.Options.(type) {
	case spi.Receiver:
		plan, err := step.PlanReceiver(p)
		if err != nil || plan.Open == nil {
			return errors.Join(err, errors.New("the receiver cannot be opened"))
		}
		all := spi.Projection{All: true}
		r.decoder = plan.Reading.NewDecoder(all)
		r.reader, err = plan.Open(ctx, &spi.ReceiverEnv{
			Log: log, Positions: maps.Clone(r.positions), Projection: all, Trouble: func(error) {},
		})
		return err
	case spi.Transform:
		plan, err := step.PlanTransform(p)
		if err == nil {
			r.mapper, err = plan.New(ctx, &spi.TransformEnv{Log: log, Wanted: spi.Projection{All: true}})
		}
		return err
	case keyed.Reducer:
		plan, err := step.PlanReducer(p)
		if err == nil {
			r.keyed, err = r.openKeyed(plan, &keyed.ReducerEnv{Context: ctx, Log: log, Progress: r.progress()})
		}
		return err
	case spi.Sink:
		plan, err := step.PlanSink(p)
		if err == nil {
			r.writer, err = plan.Open(ctx, &spi.SinkEnv{Log: log, Stdout: os.Stdout, Instance: "test"})
		}
		return err
	}
	return fmt.Errorf("%s is not a plugin", r.step.Name)
}

func (r *Rig) stop() {
	running := []any{r.reader, r.mapper, r.writer}
	if r.keyed != nil {
		running = append(running, r.keyed.operator)
	}
	for _, part := range running {
		if closer, ok := part.(io.Closer); ok {
			r.must(closer.Close())
		}
	}
}

// Send gives the step records, each a JSON object, as one batch.
func (r *Rig) Send(records ...string) {
	r.t.Helper()
	r.must(r.TrySend(records...))
}

// TrySend is like Send, and returns the fault that would restart a job. Restart must then come next.
func (r *Rig) TrySend(records ...string) (err error) {
	defer catch(&err)
	blocks, err := r.blocksOf(records)
	if err != nil {
		return err
	}
	for _, block := range blocks {
		in := input{r, block}
		switch {
		case r.mapper != nil:
			err = r.mapper.Map(block, in)
		case r.keyed != nil:
			r.keyed.router.Route(block, in)
		case r.writer != nil:
			err = r.write(in)
		default:
			err = errors.New("a receiver takes no records; call Read")
		}
		if err != nil {
			return err
		}
	}
	r.endBatch()
	return nil
}

// catch turns the panic with which an operator asks for a restart into an error.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}

func (r *Rig) write(in input) error {
	r.sequence++
	delivery := &spi.Delivery{Sequence: r.sequence, Blocks: []*record.Block{in.block}, Time: r.now}
	receipt, err := r.writer.Write(context.Background(), delivery)
	for _, refused := range receipt.Refused {
		in.Reject(refused.Row, refused.Reason)
	}
	return err
}

func (r *Rig) blocksOf(records []string) (blocks []*record.Block, err error) {
	for _, text := range records {
		v, err := record.ParseJSON(text)
		if err != nil || v.Kind() != record.KindObject {
			return nil, errors.Join(fmt.Errorf("%s is not a JSON object", text), err)
		}
		var names []string
		var values []record.Value
		for _, field := range v.Fields() {
			names = append(names, field.Name)
			values = append(values, field.Value)
		}
		if len(blocks) == 0 || !slices.Equal(names, blocks[len(blocks)-1].Fields) {
			blocks = append(blocks, new(record.Block))
			blocks[len(blocks)-1].Reset(names)
		}
		block := blocks[len(blocks)-1]
		block.Append(values...)
		block.Times = append(block.Times, r.now)
	}
	return blocks, nil
}

// Read has a receiver read until it has caught up or ended, or has given at least this many records.
func (r *Rig) Read(least int) {
	r.t.Helper()
	for goal := len(r.records) + least; len(r.records) < goal; {
		var chunk spi.Chunk
		err := r.reader.Read(context.Background(), &chunk)
		if errors.Is(err, spi.ErrCaughtUp) || err == io.EOF { //nolint:errorlint // a wrapped EOF is a fault
			return
		}
		r.must(err)
		for _, position := range chunk.Positions {
			r.positions[position.Split] = position.Value
		}
		refuse := func(_ int, _ []byte, reason error) {
			r.letters = append(r.letters, Letter{Reason: reason.Error()})
		}
		for _, refused := range chunk.Refused {
			refuse(0, nil, errors.New(refused.Reason))
		}
		r.decoder.Start(chunk.Data, chunk.Dialect)
		for block := r.decoder.Next(refuse); block != nil; block = r.decoder.Next(refuse) {
			r.take(block)
		}
	}
}

// Advance moves the clock and ends a batch, so that the timers which are then due fire.
func (r *Rig) Advance(d time.Duration) {
	r.t.Helper()
	r.now += int64(d)
	r.Send()
}

// Restart makes the step anew, with nothing but the encoded state or position that a commit would hold.
func (r *Rig) Restart() {
	r.t.Helper()
	r.stop()
	r.must(r.start())
}

// Rows returns the rows of a keyed actor's table as they now stand, sorted.
func (r *Rig) Rows() []string { return slices.Sorted(maps.Values(r.table)) }

// Records returns the plain records that have come out since the last call, in order: the output of a receiver, a
// transform, or an actor that embeds plugin.Events.
func (r *Rig) Records() (records []string) {
	records = r.records
	r.records = nil
	return records
}

// Dead returns the dead letters since the last call.
func (r *Rig) Dead() (letters []Letter) {
	letters = r.letters
	r.letters = nil
	return letters
}

func (r *Rig) take(block *record.Block) {
	for row := range block.Len {
		switch {
		case block.IDs == nil:
			r.records = append(r.records, asJSON(block.Record(row)))
		case block.Removed:
			delete(r.table, block.IDs[row])
		default:
			r.table[strings.Clone(block.IDs[row])] = asJSON(block.Record(row))
		}
	}
}

func asJSON(v record.Value) string { return string(v.AppendJSON(nil, time.UTC)) }
