// Package sinks is the one suite that holds a sink to the promise that its plan declares. It runs real jobs in this
// process, with faults, and reads the destination back through a [Target].
package sinks

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

// Target is a sink under test.
type Target struct {
	// Step is the name under which the sink is registered.
	Step string
	// New prepares an empty destination that nothing else uses, and cleans it up with t. The sink is expected to make
	// its own table or topic, unless New has. Several may be in use at once.
	New func(t testing.TB, shape Shape) Destination
	// Unfit, if set, is a JSON record of the fields n and word that a destination for [Shape.Refuses] can never take.
	// The records around it are like {"n":1,"word":"w1"}, and some of them have been written before it.
	Unfit string
	// Hooks says that New heeds [Shape.Hooks].
	Hooks bool
	// Losses names the ways in which [Destination.Lose] can take all rows away, such as "drop" and "truncate".
	Losses []string
	// Lacks is what the sink does not offer. The cases that need it are left out.
	Lacks Feature
	// Lags says that rows may show some time after they are durable, so that a wrong answer is read again.
	Lags bool
	// Serial says that only one destination can be in use at a time.
	Serial bool
	// Slow says that the destination takes a second or so to open. It gets one case for each kind of fault, so the code
	// that makes its rows durable should also be held to the whole suite elsewhere.
	Slow bool
}

// Feature is a set of things that most sinks offer.
type Feature uint

// The features.
const (
	// Removals are rows that are withdrawn.
	Removals Feature = 1 << iota
	// Order is that a log is read back in the order written.
	Order
	// Records are rows with no identity and no key.
	Records
	// Pairs are the rows of a join, whose identity no fields spell.
	Pairs
	// NullKeys are rows whose identity is a null, and the one row of a result with no `by`.
	NullKeys
	// Outages can be made with [Destination.Faults].
	Outages
)

// Shape describes the rows of one case.
type Shape struct {
	// Fields are those of every row, in order. word and label are text, window_start and window_end are times, and the
	// others are whole numbers.
	Fields []string
	// Identity names the fields that tell rows apart. It is nil for plain records and pairs, and empty but not nil for
	// a table of one row.
	Identity []string
	// Keyed says that the suite gives Identity to the step as its `key`. It does that only to tables.
	Keyed bool
	// Removes says that rows may be withdrawn.
	Removes bool
	// Refuses asks for a destination that cannot take [Target.Unfit].
	Refuses bool
	// Hooks asks for options that give the plan a Before and an After, and for [Destination.HookRuns].
	Hooks bool
}

// Destination is where the rows of one case go.
type Destination struct {
	// Options are the step's, as in a job file. They must be fit for [json.Marshal].
	Options map[string]any
	// Read returns what is there, without the sink's help: a table's rows in any order, or all of a log's. A
	// destination that is not there yet is empty. Read is not called during an outage.
	Read func() ([]Row, error)
	// Faults is usually a testserver.Proxy that Options point to. It is needed unless the target lacks [Outages].
	Faults Faults
	// Marks, if set, are what the client sends up to the request that makes a delivery take effect, such as "INSERT"
	// and "COMMIT". Faults must then be [LossyFaults], and loses the reply to that request.
	Marks []string
	// Lose does one of the [Target.Losses], as somebody else might, and returns when that has taken effect.
	Lose func(way string) error
	// HookRuns returns how often the destination has seen the work of Before and of After.
	HookRuns func() (before, after int)
	// Stdout is the job's standard output.
	Stdout io.Writer
}

// Faults makes a destination fail every write, and work again.
type Faults interface {
	Down()
	Up()
}

// LossyFaults can also let a request take effect and lose its reply, once.
type LossyFaults interface {
	Faults
	LoseReply(marks ...string)
	// Lost counts the replies that were lost.
	Lost() int
}

// Row holds a row's values as text, and leaves out nulls. In a log, a removal has [Deleted] as "true". Times, and
// fields that the shape does not have, are not looked at.
type Row map[string]string

// Deleted is the field that marks a removal in a log.
const Deleted = "_deleted"

// JSONRows reads a series of JSON objects, keeping the digits of numbers.
func JSONRows(data []byte) ([]Row, error) {
	var rows []Row
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	for decoder.More() {
		var object map[string]any
		if err := decoder.Decode(&object); err != nil {
			return nil, err
		}
		row := Row{}
		for name, value := range object {
			if value != nil {
				row[name] = fmt.Sprint(value)
			}
		}
		rows = append(rows, row)
	}
	return rows, nil
}

// Run runs, as subtests, every case that applies to the target, and returns when all are over.
func Run(t *testing.T, target Target) {
	t.Helper()
	// Cases mostly wait for the destination.
	slots := make(chan struct{}, 4)
	if target.Serial {
		slots = make(chan struct{}, 1)
	}
	var running sync.WaitGroup
	// The longest are near the end, and the short ones can run beside them.
	for _, c := range slices.Backward(casesFor(t, target)) {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(c.name, func(t *testing.T) {
				if slices.Contains(longCases, c.name) {
					testserver.Long(t, "is a long run of kills")
				}
				c.run(newRig(t, target, c.job))
			})
		})
	}
	running.Wait()
}

func casesFor(t *testing.T, target Target) (chosen []testCase) {
	// This is no subtest, since a -run pattern would leave it out.
	probe := &scope{TB: t}
	defer probe.close()
	plan := newRig(probe, target, totals).plan(false).Sinks[0].SinkPlan
	if plan.Promise != spi.ExactlyOnce && plan.Promise != spi.AtLeastOnce || plan.Destination == "" {
		t.Fatalf("the plan promises %q for the destination %q", plan.Promise, plan.Destination)
	}
	for _, c := range cases {
		if target.Slow && !slices.Contains(essentialCases, c.name) {
			continue
		}
		if c.job.needs&target.Lacks == 0 && (plan.Table || !c.job.shape.Keyed) && (c.only == nil || c.only(target, plan)) {
			chosen = append(chosen, c)
		}
	}
	return chosen
}

// scope is a test whose cleanups can be run early.
type scope struct {
	testing.TB
	cleanups []func()
}

func (s *scope) Cleanup(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

func (s *scope) close() {
	for i := len(s.cleanups) - 1; i >= 0; i-- {
		s.cleanups[i]()
	}
}
