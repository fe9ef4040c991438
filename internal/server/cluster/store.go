package cluster

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/persistence"
)

// Store implements [persistence.Store] in JetStream. A segment is durable when Put returns, whichever node put it, and the
// head changes by compare-and-set. A segment is cut into parts that fit a message, each behind the number of parts.
type Store struct {
	cluster *Cluster
	state   string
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

func (s *Store) segments() string { return segmentSubject + s.state + "." }

// Put implements [persistence.Store].
func (s *Store) Put(name string, data []byte) error {
	parts := slices.Collect(slices.Chunk(data, s.cluster.partBytes()))
	var message []byte
	for i, part := range parts {
		message = append(binary.AppendUvarint(message[:0], uint64(len(parts))), part...)
		if err := s.cluster.putData(s.ctx, s.segments()+name+"."+strconv.Itoa(i), message); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) putData(ctx context.Context, subject string, data []byte, options ...jetstream.PublishOpt) error {
	options = append(options, jetstream.WithRetryAttempts(0))
	began := time.Now()
	return c.retry(ctx, func(ctx context.Context) error {
		_, err := c.js.Publish(ctx, subject, data, options...)
		if err == nil {
			c.refusal.Store(nil)
		} else if time.Since(began) > leaseTime {
			c.refusal.Store(new(fmt.Errorf("JetStream does not take the jobs' data: %w", err)))
		}
		return err
	})
}

// Get implements [persistence.Store].
func (s *Store) Get(name string, buffer []byte) ([]byte, error) {
	buffer = buffer[:0]
	for i, parts := uint64(0), uint64(1); i < parts; i++ {
		part, err := s.getPart(s.segments() + name + "." + strconv.FormatUint(i, 10))
		if err != nil {
			return nil, fmt.Errorf("piece %s: %w", name, err)
		}
		var width int
		if parts, width = binary.Uvarint(part); width <= 0 {
			return nil, persistence.ErrDamaged
		}
		buffer = append(buffer, part[width:]...)
	}
	return buffer, nil
}

// ReadAt implements [persistence.Store].
func (s *Store) ReadAt(name string, offset int64, buffer []byte) error {
	data, err := s.Get(name, nil)
	if err != nil {
		return err
	}
	return persistence.CopyRange(buffer, data, name, offset)
}

// getPart asks some copy, picked by NATS, before each question to the leader, since the leader's copy may be the
// damaged one.
func (s *Store) getPart(subject string) (data []byte, err error) {
	misses, c := 0, s.cluster
	askAny := true
	err = c.retry(s.ctx, func(ctx context.Context) error {
		if askAny {
			message, err := c.data.GetLastMsgForSubject(ctx, subject)
			if err == nil {
				data = message.Data
				return nil
			}
			if ctx.Err() != nil {
				askAny = false // it may have gone to a node that is lost
				return err
			}
		}
		askAny = true
		message, err := c.leaders.GetLastMsg(dataStream, subject, nats.Context(ctx))
		if err == nil {
			data = message.Data
		} else if errors.Is(err, nats.ErrMsgNotFound) {
			if misses++; misses > mostMisses {
				return settled{fmt.Errorf("%w: it is missing", persistence.ErrDamaged)}
			}
		}
		return err
	})
	return data, err
}

// List implements [persistence.Store].
func (s *Store) List() (names []string, err error) {
	subjects, err := s.cluster.subjects(s.ctx, dataStream, s.segments()+">")
	for subject := range subjects {
		name, _, _ := strings.Cut(strings.TrimPrefix(subject, s.segments()), ".")
		names = append(names, name)
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

func (c *Cluster) subjects(ctx context.Context, streamName, filter string) (subjects map[string]uint64, err error) {
	err = c.retry(ctx, func(ctx context.Context) error {
		// A handle of its own, since asking for its state changes a handle.
		stream, err := c.js.Stream(ctx, streamName)
		if err != nil {
			return err
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(filter))
		if err == nil {
			subjects = info.State.Subjects
		}
		return err
	})
	return subjects, err
}

// States returns how many segments' parts and writes of output each state has.
func (c *Cluster) States(ctx context.Context) (map[string]int, error) {
	subjects, err := c.subjects(ctx, dataStream, ">")
	states := map[string]int{}
	for subject := range subjects {
		states[strings.Split(subject, ".")[2]]++
	}
	return states, err
}

// Delete implements [persistence.Store].
func (s *Store) Delete(names []string) error {
	s.cluster.sweeper.add(doomed{state: s.state, names: slices.Clone(names), since: time.Now()})
	return nil
}

// Close implements [persistence.Store].
func (s *Store) Close() error {
	s.close()
	return nil
}

// Erase deletes all of a state.
func (c *Cluster) Erase(ctx context.Context, state string) error {
	// The head goes first, so that a state which is half erased still shows in States.
	if err := c.purge(ctx, &c.control, headSubject+state, 0); err != nil {
		return err
	}
	return errors.Join(c.purge(ctx, &c.data, segmentSubject+state+".>", 0), c.EraseOutput(ctx, state, "*"))
}

// purge is given the field, which is not set until the node is ready.
func (c *Cluster) purge(ctx context.Context, stream *jetstream.Stream, subjects string, keep uint64) error {
	options := []jetstream.StreamPurgeOpt{jetstream.WithPurgeSubject(subjects)}
	if keep > 0 {
		options = append(options, jetstream.WithPurgeKeep(keep))
	}
	return c.retry(ctx, func(ctx context.Context) error { return (*stream).Purge(ctx, options...) })
}
