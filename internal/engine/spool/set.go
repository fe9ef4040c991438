package spool

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

// Config is what a job's spools need.
type Config struct {
	Folder
	// WaitsForRoom says that a full disk is an outage, and not the end of the job.
	WaitsForRoom bool
	// Env returns what a receiver is given when it listens.
	Env func(*job.Receiver) *spi.ReceiverEnv
}

// Use is what a generation does with a receiver's spool on one node.
type Use uint8

// The uses.
const (
	Unused Use = iota
	// ReadOnly is for a node that the receiver has left.
	ReadOnly
	Listening
)

// Set holds a job's open spools on this node. Only one goroutine at a time may call Arrange or Close.
type Set struct {
	config        Config
	spools        sync.Map // *job.Receiver to *Spool
	listening     context.Context
	stopListening context.CancelFunc
	failures      chan error
}

// NewSet returns a set with no spool open.
func NewSet(config Config) *Set {
	s := &Set{config: config, failures: make(chan error, 1)}
	s.listening, s.stopListening = context.WithCancel(context.Background())
	return s
}

// Arrange opens the spools that a generation uses on this node, and closes any others. It deletes the spools of steps
// that the plan no longer has.
func (s *Set) Arrange(plan *job.Plan, saved *checkpoint.Checkpoint, useOf func(*job.Receiver) Use) error {
	planned := map[string]bool{}
	for _, r := range plan.Receivers {
		planned[s.config.Path(r.Number)] = true
		if r.Listen == nil {
			continue
		}
		if err := s.arrange(r, useOf(r), s.config.committed(saved, r.Number)); err != nil {
			return err
		}
	}
	folders, _ := os.ReadDir(s.config.parent()) // Most jobs have none.
	for _, folder := range folders {
		path := filepath.Join(s.config.parent(), folder.Name())
		if planned[path] {
			continue
		}
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}

func (s *Set) arrange(r *job.Receiver, use Use, committed persistence.SpoolPosition) error {
	if open := s.Of(r); open != nil {
		if use != Unused && open.listens == (use == Listening) {
			// The last generation may have ended between a commit and the news of it, for which senders still wait.
			return open.trim(committed)
		}
		s.spools.Delete(r)
		if err := open.close(); err != nil {
			return err
		}
	}
	if use == Unused {
		return nil
	}
	return s.open(r, use == Listening, committed)
}

func (s *Set) open(r *job.Receiver, listens bool, committed persistence.SpoolPosition) error {
	log, err := persistence.OpenSpool(s.config.Path(r.Number), committed, Limit)
	if err != nil {
		return err
	}
	spool := &Spool{
		config:  &s.config,
		plan:    r,
		env:     s.config.Env(r),
		log:     log,
		listens: listens,
		senders: newSenders(r.Reading.Options.MaxRecord),
		stopped: make(chan struct{}),
	}
	spool.ended, spool.end = context.WithCancel(context.Background())
	spool.listening, spool.stop = context.WithCancel(s.listening)
	spool.committed.Store(&committed)
	s.spools.Store(r, spool)
	if !listens {
		spool.end()
		spool.stop()
		close(spool.stopped)
		return nil
	}
	go func() {
		defer close(spool.stopped)
		if err := spool.listen(); err != nil {
			s.fail(err)
		}
	}()
	return nil
}

func (s *Set) fail(err error) {
	select {
	case s.failures <- err:
	default: // The first failure ends the job.
	}
}

// Failures gives the fatal error of a receiver that listens.
func (s *Set) Failures() <-chan error { return s.failures }

// Of returns a receiver's spool, or nil if none is open.
func (s *Set) Of(r *job.Receiver) *Spool {
	stored, _ := s.spools.Load(r)
	spool, _ := stored.(*Spool)
	return spool
}

func (s *Set) all() []*Spool {
	var spools []*Spool
	for _, spool := range s.spools.Range {
		spools = append(spools, spool.(*Spool))
	}
	return spools
}

// Listeners returns the numbers of the steps that listen on this node.
func (s *Set) Listeners() []int {
	var numbers []int
	for _, spool := range s.all() {
		if spool.listens {
			numbers = append(numbers, spool.plan.Number)
		}
	}
	return numbers
}

// Full returns the handles of the steps whose senders wait for room in the spool.
func (s *Set) Full() []string {
	var handles []string
	for _, spool := range s.all() {
		if spool.log.Full() {
			handles = append(handles, spool.plan.Handle)
		}
	}
	return handles
}

// HasUncommitted reports whether any spool holds input that is not committed.
func (s *Set) HasUncommitted() bool {
	return slices.ContainsFunc(s.all(), func(spool *Spool) bool { return spool.log.Unread(*spool.committed.Load()) })
}

// StopListening returns when no receiver takes in anything more.
func (s *Set) StopListening() {
	s.stopListening()
	for _, spool := range s.all() {
		<-spool.stopped
	}
}

// Close stops the receivers and closes their spools. It fails if input was received that could not be kept.
func (s *Set) Close() error {
	s.stopListening()
	var err error
	for _, spool := range s.all() {
		err = errors.Join(err, spool.close())
	}
	return err
}
