package sinks

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() { spi.Register[fakeStep]("fake", "Writes to memory, with one flaw or none.") }

type flaw string

const (
	none              flaw = ""
	noMarker          flaw = "has no marker"
	cachedMarker      flaw = "reads its marker only when it opens"
	sharedMarker      flaw = "has one marker for all instances"
	neverSupersedes   flaw = "lets an earlier instance write"
	keepsLeftovers    flaw = "keeps an earlier instance's window"
	ignoresRemovals   flaw = "ignores removals"
	ignoresWindows    flaw = "upserts by key whatever the window"
	foldsCase         flaw = "folds the case of keys"
	roundsNumbers     flaw = "stores numbers as floats"
	forgetsLetters    flaw = "returns refusals only the first time"
	hidesOutages      flaw = "drops rows during an outage"
	durableTooSoon    flaw = "calls rows durable that it only holds"
	writesBackwards   flaw = "reverses each block"
	missesLosses      flaw = "writes on into an emptied destination"
	skipsItsAfterHook flaw = "has no After"
)

type fakeStep struct {
	Name string   `weir:"name" doc:"Which server."`
	Key  []string `weir:"key" doc:"The fields that name a row."`
}

var fakeServers sync.Map

type fakeServer struct {
	flaw  flaw
	table bool

	mu              sync.Mutex
	rows            map[string]Row
	log             []Row
	markers         map[string]uint64
	owner           string
	down, losing    bool
	lost            int
	befores, afters int
	// hung makes a quiet batch wait for ever, and hanging says that one does.
	hung, hanging atomic.Bool
	// onLook and onOpen, if set, come first in each look and each opening, and may fail it.
	onLook, onOpen atomic.Pointer[fault]
}

type fault func(ctx context.Context) error

func (f *fault) happen(ctx context.Context) error {
	if f == nil {
		return nil
	}
	return (*f)(ctx)
}

func (s *fakeServer) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (s *fakeServer) Down()               { s.locked(func() { s.down = true }) }
func (s *fakeServer) Up()                 { s.locked(func() { s.down = false }) }
func (s *fakeServer) LoseReply(...string) { s.locked(func() { s.losing = true }) }
func (s *fakeServer) Lost() (n int)       { s.locked(func() { n = s.lost }); return n }

func fakeTarget(table bool, f flaw) Target {
	return Target{Step: "fake", Unfit: `{"n":0,"word":"unfit"}`, Hooks: true, Losses: []string{"all"}, New: func(testing.TB, Shape) Destination {
		name, s := testserver.Name(), &fakeServer{flaw: f, table: table, rows: map[string]Row{}, markers: map[string]uint64{}}
		fakeServers.Store(name, s)
		return Destination{
			Options: map[string]any{"name": name}, Faults: s, Marks: []string{"any"},
			Lose: func(string) error {
				s.locked(func() { s.rows, s.log, s.markers = map[string]Row{}, nil, map[string]uint64{} })
				return nil
			},
			HookRuns: func() (int, int) { return s.befores, s.afters },
			Read: func() (rows []Row, _ error) {
				s.locked(func() { rows = slices.AppendSeq(slices.Clone(s.log), maps.Values(s.rows)) })
				return rows, nil
			},
		}
	}}
}

func (o *fakeStep) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	found, _ := fakeServers.Load(o.Name)
	s, layout := found.(*fakeServer), tables.Layout{}
	if s.table {
		layout = tables.Plan(p, o.Key, nil)
	}
	plan := spi.SinkPlan{
		Destination: o.Name, Promise: spi.ExactlyOnce, Table: s.table, Through: layout.Through,
		Before: func(context.Context, *spi.SinkEnv) error { s.befores++; return nil },
		After:  func(context.Context, *spi.SinkEnv) error { s.afters++; return nil },
		Open: func(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			if err := s.onOpen.Load().happen(ctx); err != nil {
				return nil, err
			}
			w := &fakeWriter{fakeServer: s, layout: layout, env: env, instance: env.Instance, durable: env.Durable}
			if s.flaw == sharedMarker {
				w.instance = "all"
			}
			var err error
			s.locked(func() { err = w.takeOver() })
			return w, err
		},
	}
	switch s.flaw {
	case ignoresWindows:
		plan.Through = nil
	case skipsItsAfterHook:
		plan.After = nil
	}
	return plan, nil
}

type fakeWriter struct {
	*fakeServer
	layout   tables.Layout
	env      *spi.SinkEnv
	instance string
	marker   uint64
	durable  uint64
	held     []Row
}

func (w *fakeWriter) checkMarker() error {
	switch marker := w.markers[w.instance]; {
	case marker >= w.durable || w.flaw == missesLosses || w.flaw == hidesOutages:
		return nil
	case marker == 0:
		return spi.Lost.Wrap(errors.New("the marker is gone"))
	}
	return spi.Reverted.Wrap(errors.New("the marker is behind"))
}

func (w *fakeWriter) takeOver() error {
	if err := w.checkMarker(); err != nil {
		return err
	}
	if _, known := w.markers[w.instance]; !known {
		w.markers[w.instance], w.owner = 0, w.instance
		if w.layout.NewestOnly && w.flaw != keepsLeftovers {
			clear(w.rows)
		}
	}
	w.marker = w.markers[w.instance]
	return nil
}

func (w *fakeWriter) Write(ctx context.Context, d *spi.Delivery) (receipt spi.Receipt, err error) {
	receipt.Durable = d.Sequence
	if len(d.Blocks) == 0 && w.hung.Load() {
		w.hanging.Store(true)
		<-ctx.Done()
		return receipt, ctx.Err()
	}
	if len(d.Blocks) == 0 && !d.Flush {
		return receipt, nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.flaw != cachedMarker {
		w.marker = w.markers[w.instance]
	}
	switch {
	case w.down && w.flaw == hidesOutages:
		return receipt, nil
	case w.down:
		return receipt, errors.New("down")
	case w.checkMarker() != nil:
		return receipt, w.checkMarker()
	case w.table && w.owner != w.instance && w.flaw != neverSupersedes:
		return receipt, spi.Fatal(errors.New("superseded"))
	case len(d.Blocks) == 0 || d.Sequence <= w.marker && w.flaw != noMarker:
		return receipt, nil
	}
	var refused []spi.RefusedRow
	var changes []func()
	for b, block := range d.Blocks {
		for i := range block.Len {
			if w.flaw == writesBackwards {
				i = block.Len - 1 - i
			}
			if row := w.convert(block, i); row["word"] == "unfit" {
				refused = append(refused, spi.RefusedRow{Block: b, Row: i, Reason: errors.New("unfit")})
				if w.layout.Withdraws(block, i) {
					removal := *block
					removal.Removed = true
					changes = append(changes, func() { w.apply(&removal, i, row) })
				}
			} else {
				changes = append(changes, func() { w.apply(block, i, row) })
			}
		}
	}
	if w.flaw == forgetsLetters {
		receipt.Refused = refused
	} else if err := w.env.Refuse(ctx, refused); err != nil {
		return receipt, err
	}
	w.log, w.held = append(w.log, w.held...), nil
	for _, change := range changes {
		change()
	}
	if w.marker, w.markers[w.instance] = d.Sequence, d.Sequence; w.losing {
		w.losing, w.lost = false, w.lost+1
		return receipt, errors.New("no reply")
	}
	w.durable = d.Sequence
	return receipt, nil
}

func (w *fakeWriter) Look(ctx context.Context) error {
	if err := w.onLook.Load().happen(ctx); err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.down {
		return errors.New("down")
	}
	return w.checkMarker()
}

func (w *fakeWriter) convert(block *record.Block, i int) Row {
	row := Row{}
	for column, name := range block.Fields {
		if v := block.Columns[column][i]; !v.IsNull() {
			row[strings.Clone(name)] = string(v.AppendText(nil, time.UTC))
		}
	}
	if number := 0.0; w.flaw == roundsNumbers {
		_, _ = fmt.Sscan(row["id"], &number)
		row["id"] = fmt.Sprintf("%.0f", number)
	}
	if block.Removed {
		row[Deleted] = "true"
	}
	return row
}

func (w *fakeWriter) apply(block *record.Block, i int, row Row) {
	name := spell(row, w.layout.Key)
	switch {
	case w.flaw == durableTooSoon:
		w.held = append(w.held, row)
		return
	case w.layout.Naming == tables.Inserted:
		w.log = append(w.log, row)
		return
	case w.layout.Naming == tables.ByID:
		name = tables.ID(block.IDs[i])
	case w.flaw == foldsCase:
		name = strings.ToLower(name)
	}
	if !block.Removed {
		w.rows[name] = row
	} else if w.flaw != ignoresRemovals {
		delete(w.rows, name)
	}
}

func (*fakeWriter) Close() error { return nil }

func TestASoundTablePasses(t *testing.T) { Run(t, fakeTarget(true, none)) }
func TestASoundLogPasses(t *testing.T)   { Run(t, fakeTarget(false, none)) }

// verdict is a test that is meant to fail.
type verdict struct {
	scope
	complaint string
}

func (v *verdict) Fatalf(format string, args ...any) {
	v.complaint = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestEachFlawIsFound(t *testing.T) {
	const wrong = "the destination is wrong"
	for _, c := range []struct {
		flaw            flaw
		table           bool
		name, complaint string
	}{
		{noMarker, false, "repeated records", wrong},
		{noMarker, false, "repeated totals", wrong},
		{noMarker, true, "lost replies keep dead letters once", wrong},
		{noMarker, true, "kills keep dead letters once", wrong},
		{cachedMarker, true, "a stale writer changes no totals", wrong},
		{cachedMarker, false, "a stale writer adds no records", wrong},
		{sharedMarker, true, "totals after a reset replace the old", wrong},
		{sharedMarker, false, "records after a reset are added", wrong},
		{neverSupersedes, true, "a writer from before a reset changes nothing", wrong},
		{keepsLeftovers, true, "a new instance clears the windows of the old", wrong},
		{ignoresRemovals, true, "a removed row goes and can come back", wrong},
		{ignoresWindows, true, "a key without the window holds the newest window", wrong},
		{ignoresWindows, true, "ranks are those of the newest window", wrong},
		{foldsCase, true, "text stays text", wrong},
		{roundsNumbers, false, "long numbers keep their digits", wrong},
		{forgetsLetters, true, "lost replies keep dead letters once", "dead letters"},
		{forgetsLetters, false, "kills keep dead letters once", "dead letters"},
		{hidesOutages, true, "an outage shows and loses nothing", "before the outage to show"},
		{durableTooSoon, false, "records are added once each", wrong},
		{writesBackwards, false, "records are added once each", "out of order"},
		{missesLosses, true, "lost totals are written again at a start", wrong},
		{missesLosses, false, "lost records stop the job", "--reset fake"},
		{skipsItsAfterHook, true, "before runs once and after at each end", "after 0"},
	} {
		t.Run(string(c.flaw)+"/"+c.name, func(t *testing.T) {
			t.Parallel()
			target, v := fakeTarget(c.table, c.flaw), &verdict{scope: scope{TB: t}}
			chosen := casesFor(t, target)
			meant := chosen[slices.IndexFunc(chosen, func(each testCase) bool { return each.name == c.name })]
			var running sync.WaitGroup
			running.Go(func() {
				defer v.close()
				meant.run(newRig(v, target, meant.job))
			})
			if running.Wait(); !strings.Contains(v.complaint, c.complaint) {
				t.Errorf("the suite says %q, want %q", v.complaint, c.complaint)
			}
		})
	}
}
