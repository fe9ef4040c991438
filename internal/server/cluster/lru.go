package cluster

import (
	"container/list"
	"sync"
	"time"
)

// lru holds segments in memory up to a number of bytes, and drops the least recently used to make room. It is safe for
// concurrent use. Nobody may change the data of a segment that it holds.
type lru struct {
	limit int

	mu     sync.Mutex
	bytes  int
	order  list.List // of *lruEntry, the most recently used first
	byName map[string]*list.Element
}

type lruEntry struct {
	name   string
	data   []byte
	usedAt time.Time
}

func newLRU(limit int) *lru { return &lru{limit: limit, byName: map[string]*list.Element{}} }

func (l *lru) add(name string, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.remove(name)
	l.byName[name] = l.order.PushFront(&lruEntry{name: name, data: data, usedAt: time.Now()})
	l.bytes += len(data)
	l.trim(func(*lruEntry) bool { return l.bytes > l.limit })
}

// get returns nil for a segment that is not held.
func (l *lru) get(name string) []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	element := l.byName[name]
	if element == nil {
		return nil
	}
	l.order.MoveToFront(element)
	entry := element.Value.(*lruEntry)
	entry.usedAt = time.Now()
	return entry.data
}

func (l *lru) drop(names ...string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, name := range names {
		l.remove(name)
	}
}

// expire drops the segments that have not been used since a time.
func (l *lru) expire(since time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.trim(func(oldest *lruEntry) bool { return !oldest.usedAt.After(since) })
}

func (l *lru) trim(mustGo func(oldest *lruEntry) bool) {
	for l.order.Len() > 0 {
		oldest := l.order.Back().Value.(*lruEntry)
		if !mustGo(oldest) {
			return
		}
		l.remove(oldest.name)
	}
}

func (l *lru) remove(name string) {
	if element := l.byName[name]; element != nil {
		l.bytes -= len(l.order.Remove(element).(*lruEntry).data)
		delete(l.byName, name)
	}
}
