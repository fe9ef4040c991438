package lawtest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

type faultyStore struct {
	persistence.Store
	*fault
}

func unlessStruck[T any](f *fault, call func() (T, error)) (none T, _ error) {
	if err := f.strike(); err != nil {
		return none, err
	}
	return call()
}

func (s faultyStore) Head() (string, error)   { return unlessStruck(s.fault, s.Store.Head) }
func (s faultyStore) List() ([]string, error) { return unlessStruck(s.fault, s.Store.List) }

func (s faultyStore) Get(name string, buffer []byte) ([]byte, error) {
	return unlessStruck(s.fault, func() ([]byte, error) { return s.Store.Get(name, buffer) })
}

func (s faultyStore) ReadAt(name string, offset int64, buffer []byte) error {
	if err := s.strike(); err != nil {
		return err
	}
	return s.Store.ReadAt(name, offset, buffer)
}

func (s faultyStore) Put(name string, data []byte) error {
	if err := s.strike(); err != nil {
		return err
	}
	return s.Store.Put(name, data)
}

func (s faultyStore) Delete(names []string) error {
	if err := s.strike(); err != nil {
		return err
	}
	return s.Store.Delete(names)
}

// Commit counts as two calls: it can fail before it takes effect, and after.
func (s faultyStore) Commit(previous, head string) error {
	if err := s.strike(); err != nil {
		return err
	}
	if err := s.Store.Commit(previous, head); err != nil {
		return err
	}
	return s.strike()
}

func TestTheLawHoldsWhicheverCallToTheStoreFails(t *testing.T) {
	t.Parallel()
	// Each of so many lanes takes every so-manyth call, because most of a recovery is spent waiting.
	// The quick run takes one lane of eight.
	lanes := testserver.Effort(8, 4)
	count := measure{name: "count", function: "count"}
	j := &randomJob{zone: time.UTC, input: map[string][]string{"in": newDice(1).records(60, calendars[0], false)}, steps: chain{
		feedStep("in", "json"), timeStep("at", timing{idle: time.Minute, keep: time.Hour}), tableStep("records"),
		measureStep([]string{"key"}, window{gap: 10 * time.Second}, count),
		measureStep([]string{"count"}, window{all: true}, measure{name: "sessions", function: "count"}),
		tableStep("lengths"),
	}}
	for name, modes := range map[string][]spi.Mode{"drains": {spi.Drain, spi.Drain}, "once": {spi.Once}} {
		for lane := range testserver.Effort(1, lanes) {
			t.Run(fmt.Sprint(name, "_", lane), func(t *testing.T) {
				t.Parallel()
				for call, struck := 1+lane, true; struck && !t.Failed(); call += lanes {
					t.Run(fmt.Sprint("call_", call), func(t *testing.T) { struck = j.runWithFault(t, modes, call) })
				}
			})
		}
	}
}

// runWithFault shares the input among runs in these modes, and reports whether they made so many calls.
func (j *randomJob) runWithFault(t *testing.T, modes []spi.Mode, call int) bool {
	r, f := newRig(t, "batch: 1h\n"+j.text()), &fault{}
	r.wrapStore = func(store persistence.Store) persistence.Store { return faultyStore{store, f} }
	left, lines := int64(call), j.input["in"]
	for i, mode := range modes {
		r.feed("in").add(lines[i*len(lines)/len(modes) : (i+1)*len(lines)/len(modes)]...)
		f.callsLeft.Store(left)
		config := actors.Config{Mode: mode, Cores: 2 - i}
		running, err := r.tryStart(config)
		if errors.Is(err, errInjected) {
			running, err = r.tryStart(config)
		}
		r.must(err)
		r.must(running.end())
		// The check's own reads are spared.
		left = f.callsLeft.Swap(0)
		j.check(running)
		running.close()
	}
	return left <= 0
}
