package cluster

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/persistence"
)

// Store implements [persistence.Remote] in JetStream. A segment is durable when Put returns, whichever node put it, and
// the head changes by compare-and-set. Segments are read from the node's [localCopy], and fetched only if that lacks them.
type Store struct {
	cluster *Cluster
	state   string
	local   *localCopy
	pending window
	// confirm, if set, is called after the head is read, and fails if this node no longer owns the job. So a node that
	// has lost it cannot commit on top of its successor.
	confirm func() error
	// witness, if set, has the revision of the last head that this node has committed.
	witness persistence.Witness
	// outagesBefore counts those of JetStream from before the store was opened.
	outagesBefore int
	ctx           context.Context
	close         context.CancelFunc

	mu   sync.Mutex
	head Record
}

// Store returns the store of the state with this id, which is one token of a subject. Closing it ends its calls.
func (c *Cluster) Store(ctx context.Context, state string, confirm func() error) *Store {
	s := &Store{cluster: c, state: state, confirm: confirm, outagesBefore: c.health.Load().Outages}
	s.ctx, s.close = context.WithCancel(ctx)
	local, release := c.local.acquire(state)
	s.local = local
	s.pending = newWindow(pendingBytes)
	context.AfterFunc(s.ctx, release)
	return s
}

// WitnessedIn has the store note its commits in a file in dir, and take a head that is behind them for damage.
func (s *Store) WitnessedIn(dir string) *Store {
	s.witness = persistence.Witness(filepath.Join(dir, "witness"))
	return s
}

// Health implements [actors.RemoteStore].
func (s *Store) Health() status.Health {
	health := *s.cluster.health.Load()
	health.Outages -= s.outagesBefore
	if health.Outages == 0 && health.DownSince.IsZero() {
		return status.Health{}
	}
	return health
}

// Head implements [persistence.Store].
func (s *Store) Head() (string, error) {
	head, err := s.readHead()
	if err == nil && s.confirm != nil {
		err = s.confirm()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.head = head
	return string(head.Value), err
}

// A copy may be behind, and for a moment so may a new leader. So only what is missed this often is lost.
const mostMisses = 40

var errCommitsLost = fmt.Errorf("%w: JetStream has lost its last commits; %s",
	persistence.ErrDamaged, persistence.AfterDamage)

func (s *Store) readHead() (head Record, err error) {
	witnessed, misses := s.witness.Read(), 0
	err = s.cluster.retry(s.ctx, func(ctx context.Context) error {
		head, err = s.cluster.readOnce(ctx, headSubject+s.state)
		if err != nil || head.Revision >= witnessed {
			return err
		}
		misses++
		if misses > mostMisses {
			return settled{errCommitsLost}
		}
		return errors.New("the stream's leader is behind")
	})
	return head, err
}

// Commit implements [persistence.Store].
func (s *Store) Commit(previous, head string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if string(s.head.Value) != previous {
		return persistence.ErrFenced
	}
	revision, err := s.cluster.write(s.ctx, headSubject+s.state, []byte(head), s.head.Revision)
	switch {
	case errors.Is(err, ErrChanged):
		return persistence.ErrFenced
	case err == nil:
		s.head = Record{[]byte(head), revision}
		if s.witness != "" {
			_ = s.witness.Write(revision) // a witness may lag
		}
	}
	return err
}

// Get implements [persistence.Store].
func (s *Store) Get(name string, buffer []byte) ([]byte, error) {
	if kindOf(name) == kindOutput {
		defer s.local.drop(name) // Its sink reads it once.
	}
	if data, found := s.local.get(name, buffer); found {
		return data, nil
	}
	data, err := s.fetch(name)
	return append(buffer[:0], data...), err
}

// ReadAt implements [persistence.Store].
func (s *Store) ReadAt(name string, offset int64, buffer []byte) error {
	if s.local.readAt(name, offset, buffer) {
		return nil
	}
	data, err := s.fetch(name)
	if err != nil {
		return err
	}
	return persistence.CopyRange(buffer, data, name, offset)
}

// Refetch implements [persistence.Remote].
func (s *Store) Refetch(name string, buffer []byte) ([]byte, error) {
	s.local.drop(name)
	s.local.fetches.Forget(name) // A fetch that is under way may have read the damaged copy.
	return s.Get(name, buffer)
}

// fetch gets a segment from JetStream and keeps it. Callers that ask at the same time share one fetch, and its data.
func (s *Store) fetch(name string) ([]byte, error) {
	c := s.cluster
	result := s.local.fetches.DoChan(name, func() (any, error) {
		// Another fetch may have ended since the caller looked.
		if data, found := s.local.get(name, nil); found {
			return data, nil
		}
		// The fetch does not end with this store, since the others that wait for it may be of another store.
		data, err := c.getSegment(c.ctx, s.state, name)
		if err == nil {
			s.local.keep(name, data)
		}
		return data, err
	})
	select {
	case fetched := <-result:
		return fetched.Val.([]byte), fetched.Err
	case <-s.ctx.Done():
		return nil, fmt.Errorf("%w: %w", persistence.ErrUnavailable, s.ctx.Err())
	}
}

// List implements [persistence.Store].
func (s *Store) List() ([]string, error) { return s.cluster.listSegments(s.ctx, s.state) }

// Delete implements [persistence.Store].
func (s *Store) Delete(names []string) error {
	// The nodes' disks need not wait for the sweeper. A late reader fetches a segment again, and the sweeper's own
	// announcement then deletes that copy.
	onDisk := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return kindOf(name) != kindState })
	s.cluster.announceDeleted(s.state, onDisk)
	s.cluster.sweeper.add(doomed{state: s.state, names: slices.Clone(names), since: time.Now()})
	return nil
}

// Close implements [persistence.Store].
func (s *Store) Close() error {
	s.close()
	return nil
}
