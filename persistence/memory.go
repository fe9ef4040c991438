package persistence

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Memory is a [Store] that lasts only as long as the process, for tests.
type Memory struct {
	mu       sync.Mutex
	head     string
	segments map[string][]byte
}

// NewMemory returns an empty store.
func NewMemory() *Memory { return &Memory{segments: map[string][]byte{}} }

// Head implements [Store].
func (s *Memory) Head() (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.head, nil
}

// Commit implements [Store].
func (s *Memory) Commit(previous, head string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.head != previous {
		return ErrFenced
	}
	s.head = head
	return nil
}

// Put implements [Store].
func (s *Memory) Put(name string, data []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments[name] = slices.Clone(data)
	return nil
}

// Get implements [Store].
func (s *Memory) Get(name string, buffer []byte) ([]byte, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	data, found := s.segments[name]
	if !found {
		return nil, fmt.Errorf("%w: there is no piece %s", ErrDamaged, name)
	}
	return append(buffer[:0], data...), nil
}

// ReadAt implements [Store].
func (s *Memory) ReadAt(name string, offset int64, buffer []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return CopyRange(buffer, s.segments[name], name, offset)
}

// Delete implements [Store].
func (s *Memory) Delete(names []string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range names {
		delete(s.segments, name)
	}
	return nil
}

// List implements [Store].
func (s *Memory) List() ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.segments)), nil
}

// Close implements [Store].
func (*Memory) Close() error { return nil }
