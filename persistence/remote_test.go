package persistence

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
)

// slowRemote finishes a put when the test sends its outcome.
type slowRemote struct {
	*Memory
	outcomes map[string]chan error
}

func ledgerOnSlowRemote(t *testing.T, names ...string) (*Ledger, slowRemote) {
	remote := slowRemote{NewMemory(), map[string]chan error{}}
	for _, name := range append(names, "commit") {
		remote.outcomes[name] = make(chan error, 1)
	}
	ledger, err := OpenLedger(remote)
	must(t, err)
	return ledger, remote
}

func (r slowRemote) Refetch(name string, buffer []byte) ([]byte, error) { return r.Get(name, buffer) }

func (r slowRemote) StartPut(ctx context.Context, name string, data []byte) func() error {
	outcome := r.outcomes[name]
	if IsCommit(name) {
		outcome = r.outcomes["commit"]
	}
	data = slices.Clone(data)
	return func() error {
		select {
		case err := <-outcome:
			if err != nil {
				return err
			}
			return r.Put(name, data)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func TestCallsAfterPutsWaitForEarlierPutsOnlyAndKeepTheirOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ledger, remote := ledgerOnSlowRemote(t, "a", "b", "c")
		var calls []int
		after := func(call int) {
			ledger.AfterPuts(func(err error) {
				must(t, err)
				calls = append(calls, call)
			})
		}
		after(0)
		must(t, ledger.Put("a", nil))
		must(t, ledger.Put("b", nil))
		after(1)
		after(2)
		must(t, ledger.Put("c", nil))
		after(3)
		for _, step := range []struct {
			durable string
			calls   []int
		}{{"b", []int{0}}, {"a", []int{0, 1, 2}}, {"c", []int{0, 1, 2, 3}}} {
			remote.outcomes[step.durable] <- nil
			synctest.Wait()
			if !slices.Equal(calls, step.calls) {
				t.Fatalf("with %s durable the calls are %v", step.durable, calls)
			}
		}
	})
}

func TestHeadMovesOnlyOnceTheCommitAndItsSegmentsAreDurable(t *testing.T) {
	for _, order := range [][]string{{"a", "commit"}, {"commit", "a"}} {
		synctest.Test(t, func(t *testing.T) {
			ledger, remote := ledgerOnSlowRemote(t, "a")
			must(t, ledger.Put("a", nil))
			go func() { must(t, ledger.Commit([]Change{{Key: "key", Entry: Entry{Segment: "a"}}})) }()
			for i, name := range order {
				remote.outcomes[name] <- nil
				synctest.Wait()
				if head, _ := remote.Head(); (head != "") != (i == 1) {
					t.Errorf("with %v durable the head is %q", order[:i+1], head)
				}
			}
		})
	}
}

func TestFailedPutFailsAllThatFollowsAndIsNoDamage(t *testing.T) {
	ledger, remote := ledgerOnSlowRemote(t, "stuck", "failing")
	must(t, ledger.Put("stuck", nil))
	must(t, ledger.Put("failing", []byte("data")))
	told := make(chan error, 2)
	ledger.AfterPuts(func(err error) { told <- err })
	remote.outcomes["failing"] <- ErrUnavailable
	wantError(t, <-told, ErrUnavailable)

	ledger.AfterPuts(func(err error) { told <- err })
	_, readErr := ledger.Get("failing", nil)
	rangeErr := ledger.ReadAt("failing", 0, make([]byte, 1), 0)
	for _, err := range []error{<-told, readErr, rangeErr, ledger.Put("later", nil), ledger.Commit(nil)} {
		if !errors.Is(err, ErrUnavailable) || errors.Is(err, ErrDamaged) {
			t.Errorf("a later call gave %v", err)
		}
	}

	next, err := ledger.Reopen()
	must(t, err)
	remote.outcomes["commit"] <- nil
	must(t, next.Commit(nil))
}
