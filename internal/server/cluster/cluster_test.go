package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/persistence"
)

// patience is only ever used up by a test that fails.
const patience = time.Minute

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, reached func() bool) {
	t.Helper()
	for began := time.Now(); !reached(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			t.Fatal("still waiting for", what)
		}
	}
}

// alone returns a cluster of the one node "a".
func alone(t *testing.T) *Cluster {
	t.Parallel()
	return join(t, Options{Name: "a", Dir: t.TempDir(), StateDir: t.TempDir()})
}

// lossyLink links a node to itself through a relay that drops the data frames that it is told to, counting from 1.
func lossyLink(t *testing.T, drop ...int) (l actors.Link, received chan []byte, broken chan error) {
	c, frames := alone(t), 0
	_, err := c.conn.Subscribe(nodeSubject+"relay.link", func(m *nats.Msg) {
		if kind := m.Data[len("\x04link\x01a")]; kind <= frameMore {
			if frames++; slices.Contains(drop, frames) {
				return
			}
		}
		c.receive(m)
	})
	must(t, err)
	received, broken = make(chan []byte, 10), make(chan error, 1)
	l = c.Connect("link", []Member{{Name: "a", Incarnation: "relay"}}, func(message []byte) { received <- message }, func(err error) {
		select {
		case broken <- err:
		default:
		}
	})
	t.Cleanup(func() { l.Close(false) })
	return l, received, broken
}

func TestLinkGivesMessagesWholeAndInOrderOrAsksForRecovery(t *testing.T) {
	t.Parallel()
	// These make frames 1, 2 to 4, and 5.
	messages := [][]byte{[]byte("first"), bytes.Repeat([]byte("large"), 500_000), []byte("last")}
	for name, test := range map[string]struct {
		drop, arrive int
		cause        string
	}{
		"nothing lost":       {0, 3, "has ended the generation"},
		"the first lost":     {1, 0, "was lost"},
		"a part of one lost": {3, 1, "was lost"},
		"the very last lost": {5, 2, "was lost"},
	} {
		t.Run(name, func(t *testing.T) {
			l, received, broken := lossyLink(t, test.drop)
			for _, message := range messages {
				l.Send("a", message)
			}
			if test.drop == 0 {
				self := l.(*link)
				self.peers["a"].sending.Lock()
				self.publish(self.peers["a"], frameClose, nil)
				self.peers["a"].sending.Unlock()
			}
			await(t, "the link to break", func() bool { return len(broken) > 0 })
			// An outage is what a job recovers from for as long as it takes.
			if err := <-broken; !errors.Is(err, persistence.ErrUnavailable) || !strings.Contains(err.Error(), test.cause) {
				t.Errorf("it broke with %v", err)
			}
			if len(received) != test.arrive {
				t.Fatalf("%d messages arrived, want %d", len(received), test.arrive)
			}
			for i, want := range messages[:test.arrive] {
				if !bytes.Equal(<-received, want) {
					t.Errorf("message %d has changed", i)
				}
			}
		})
	}
}

func TestOnlyOneOfTwoOwnersCommits(t *testing.T) {
	c := alone(t)
	stale, current := c.Store(t.Context(), "state", nil), c.Store(t.Context(), "state", nil)
	for _, s := range []*Store{stale, current} {
		_, err := s.Head()
		must(t, err)
	}
	must(t, current.Commit("", "current"))
	if err := stale.Commit("", "stale"); !errors.Is(err, persistence.ErrFenced) {
		t.Errorf("the second commit gave %v", err)
	}
	if head, err := stale.Head(); head != "current" {
		t.Errorf("the head is %q, %v", head, err)
	}
}

func TestSegmentsOutliveEarlierReadersButNotLaterOnes(t *testing.T) {
	c := alone(t)
	read, unread := c.Store(t.Context(), "read", nil), c.Store(t.Context(), "unread", nil)
	piece := bytes.Repeat([]byte("several parts"), 200_000)
	emptied := func(s *Store) func() bool {
		return func() bool {
			names, err := s.List()
			return err == nil && len(names) == 0
		}
	}
	release, err := c.Pin(t.Context(), "read")
	must(t, err)
	for _, s := range []*Store{read, unread} {
		must(t, s.Put("piece", piece))
		must(t, s.Delete([]string{"piece"}))
	}
	await(t, "the piece with no reader to go", emptied(unread))
	if got, err := read.Get("piece", nil); !bytes.Equal(got, piece) {
		t.Fatalf("the reader got %d bytes, %v", len(got), err)
	}
	_, err = c.Pin(t.Context(), "read")
	must(t, err)
	release()
	await(t, "the piece to go", emptied(read))
}

func TestNodeBeatsWhileItsRecordKeepsChanging(t *testing.T) {
	c := alone(t)
	since := time.Now().Add(2 * beatEvery).UnixNano()
	await(t, "a heartbeat", func() bool {
		c.Describe(func(self *Member) { self.Cores++ })
		return c.beaten.Load() > since
	})
}

func TestLeaseIsGivenUpThoughBeatsAreStillLanding(t *testing.T) {
	c := alone(t)
	c.Describe(func(self *Member) { self.Stranded = []string{"spool"} })
	for round := range 10 {
		subject := fmt.Sprint(recordSubject, "leaving", round)
		revision, err := c.beat(t.Context(), subject, c.Self(), 0)
		must(t, err)
		var late sync.WaitGroup
		late.Go(func() {
			for beats := 0; beats < 3 && err == nil; beats++ {
				revision, err = c.beat(t.Context(), subject, c.Self(), revision)
			}
		})
		c.giveUpLease(subject)
		late.Wait()
		last, err := c.readOnce(t.Context(), subject)
		must(t, err)
		if !memberOf(last.Value).Left {
			t.Fatalf("the last record is %s", last.Value)
		}
	}
}

func TestSenderKeepsWithinAWindowOfASlowPeer(t *testing.T) {
	const size, messages = 1 << 20, 40
	c := alone(t)
	var sent, received atomic.Int64
	receive := func([]byte) {
		time.Sleep(20 * time.Millisecond)
		if ahead := sent.Load() - received.Add(1); ahead > linkWindow/size+1 {
			t.Errorf("the sender is %d MiB ahead", ahead)
		}
	}
	l := c.Connect("link", []Member{c.Self()}, receive, func(err error) { t.Error(err) })
	defer l.Close(false)
	for range messages {
		l.Send("a", make([]byte, size))
		sent.Add(1)
	}
	await(t, "every message", func() bool { return received.Load() == messages })
}

func TestSenderIsFreedWhenItsLinkBreaks(t *testing.T) {
	l, _, broken := lossyLink(t, 1)
	for range 3 {
		l.Send("a", make([]byte, linkWindow))
	}
	await(t, "the link to break", func() bool { return len(broken) > 0 })
}
