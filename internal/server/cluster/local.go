package cluster

import (
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/weir/weir/actors"
	"github.com/weir/weir/persistence"
)

// segmentKind says how long a segment lives, and so where a node keeps it. It is also a label of metrics.
type segmentKind string

const (
	kindState  segmentKind = "state"
	kindOutput segmentKind = "output"
	kindCommit segmentKind = "commit"
)

func kindOf(name string) segmentKind {
	switch {
	case persistence.IsCommit(name):
		return kindCommit
	case actors.IsOutput(name):
		return kindOutput
	}
	return kindState
}

// localCopy is what this node has of one state's segments: those that it has put or fetched. All the node's stores of
// that state share it.
//
// A segment enters only once JetStream has it. So one that JetStream no longer lists has been deleted, and can go.
type localCopy struct {
	// pending maps the name of each segment that has yet to enter to its *pendingPut.
	pending sync.Map
	disk    *persistence.Cache
	// shortLived has commits and output, and overflow has the state for which the disk has no room.
	shortLived, overflow *lru
	fetches              singleflight.Group

	// stores counts those that are open. It is guarded by the lock of [localCopies].
	stores int
}

const (
	shortLivedBytes = 32 << 20
	overflowBytes   = 256 << 20
	// memoryTime is how long a segment that nobody reads stays in memory.
	memoryTime = time.Minute
)

// keep takes data, which nobody may change afterwards.
func (l *localCopy) keep(name string, data []byte) {
	if kindOf(name) != kindState {
		l.shortLived.add(name, data)
	} else if !l.disk.Put(name, data) {
		l.overflow.add(name, data)
	}
}

// inMemory returns nil for a segment that is on the disk, or nowhere.
func (l *localCopy) inMemory(name string) []byte {
	if put, isPending := l.pending.Load(name); isPending {
		return put.(*pendingPut).data
	}
	if kindOf(name) != kindState {
		return l.shortLived.get(name)
	}
	return l.overflow.get(name)
}

func (l *localCopy) isPending(name string) bool {
	_, isPending := l.pending.Load(name)
	return isPending
}

func (l *localCopy) get(name string, buffer []byte) (data []byte, found bool) {
	if data := l.inMemory(name); data != nil {
		return append(buffer[:0], data...), true
	}
	return l.disk.Get(name, buffer)
}

func (l *localCopy) readAt(name string, offset int64, buffer []byte) (found bool) {
	if data := l.inMemory(name); data != nil {
		return persistence.CopyRange(buffer, data, name, offset) == nil
	}
	return l.disk.ReadAt(name, offset, buffer)
}

func (l *localCopy) drop(names ...string) {
	l.shortLived.drop(names...)
	l.overflow.drop(names...)
	l.disk.Drop(names)
}

func (l *localCopy) dropAll() {
	l.expire(time.Now())
	l.disk.Drop(l.disk.Names())
}

func (l *localCopy) expire(since time.Time) {
	l.shortLived.expire(since)
	l.overflow.expire(since)
}
