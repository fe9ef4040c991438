package cluster

import (
	"encoding/json"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/persistence"
)

// A node's local copies are cleaned in two ways. Whoever deletes segments tells every node over plain NATS, which is
// quick but may be missed. So each node also compares its copies with what JetStream lists: at its start, after it has
// been out of touch, and now and then.

// localCopies has this node's copy of each state, in a folder of that name.
type localCopies struct {
	dir string
	log *slog.Logger

	mu      sync.Mutex
	byState map[string]*localCopy
	closed  bool
}

// openLocalCopies finds the copies that earlier runs of the node have left.
func openLocalCopies(dir string, log *slog.Logger) *localCopies {
	copies := &localCopies{dir: dir, log: log, byState: map[string]*localCopy{}}
	_ = os.MkdirAll(dir, 0o700) // A node works without its copies.
	folders, _ := os.ReadDir(dir)
	for _, folder := range folders {
		copies.add(folder.Name())
	}
	return copies
}

func (ls *localCopies) add(state string) *localCopy {
	l := &localCopy{
		disk:       persistence.NewCache(filepath.Join(ls.dir, state), ls.log),
		shortLived: newLRU(shortLivedBytes),
		overflow:   newLRU(overflowBytes),
	}
	ls.byState[state] = l
	return l
}

// acquire returns a state's copy, which may be empty, for use until release is called.
func (ls *localCopies) acquire(state string) (l *localCopy, release func()) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	l = ls.byState[state]
	if l == nil {
		l = ls.add(state)
	}
	if ls.closed {
		l.disk.Close()
	}
	l.stores++
	return l, func() {
		ls.mu.Lock()
		defer ls.mu.Unlock()
		l.stores--
	}
}

// find returns nil if this node has nothing of a state.
func (ls *localCopies) find(state string) *localCopy {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return ls.byState[state]
}

func (ls *localCopies) all() map[string]*localCopy {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	return maps.Clone(ls.byState)
}

func (ls *localCopies) tend() {
	for state, l := range ls.all() {
		l.disk.Tend()
		l.expire(time.Now().Add(-memoryTime))
		ls.forgetIfEmpty(state, l)
	}
}

// forgetIfEmpty holds the lock while the folder is deleted, so that no new copy is begun in it meanwhile.
func (ls *localCopies) forgetIfEmpty(state string, l *localCopy) {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if l.stores == 0 && l.disk.IsEmpty() && l.disk.Close() {
		delete(ls.byState, state)
	}
}

func (ls *localCopies) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closed = true
	for _, l := range ls.byState {
		l.disk.Close()
	}
}

func (c *Cluster) tendLocalCopies() {
	for wait.For(c.ctx, beatEvery) {
		c.local.tend()
	}
}

// deletion says that some segments of a state are being deleted from JetStream, or that the whole state has been.
type deletion struct {
	State string   `json:"state"`
	Names []string `json:"names,omitempty"`
	Whole bool     `json:"whole,omitempty"`
}

func (c *Cluster) announce(d deletion) {
	message, _ := json.Marshal(d)               // It has only text.
	_ = c.conn.Publish(deletedSubject, message) // The next comparison would find it too.
}

func (c *Cluster) announceDeleted(state string, names []string) {
	const namesToAMessage = 256
	for some := range slices.Chunk(names, namesToAMessage) {
		c.announce(deletion{State: state, Names: some})
	}
}

func (c *Cluster) hearDeletion(message *nats.Msg) {
	var d deletion
	if json.Unmarshal(message.Data, &d) == nil {
		c.local.apply(d)
	}
}

func (ls *localCopies) apply(d deletion) {
	switch l := ls.find(d.State); {
	case l == nil:
	case d.Whole:
		l.dropAll()
	default:
		l.drop(d.Names...)
	}
}

// compareLocalCopies runs until the node's end.
func (c *Cluster) compareLocalCopies() {
	const every = time.Minute
	var comparedAt time.Time
	var gapsBefore uint64
	for wait.For(c.ctx, beatEvery) {
		gaps := uint64(c.Lapses()) + c.conn.Stats().Reconnects
		isDue := gaps != gapsBefore || time.Since(comparedAt) > every
		if isDue && c.InTouch() && c.dropUnlisted() == nil {
			comparedAt = time.Now()
			gapsBefore = gaps
		}
	}
}

// dropUnlisted drops from every copy the segments that JetStream does not have.
func (c *Cluster) dropUnlisted() error {
	for state, l := range c.local.all() {
		// The copy is listed first, so each of these was in JetStream before that is listed.
		held := l.disk.Names()
		if len(held) == 0 {
			continue
		}
		listed, err := c.listSegments(c.ctx, state)
		if err != nil {
			return err
		}
		l.drop(slices.DeleteFunc(held, func(name string) bool {
			_, isListed := slices.BinarySearch(listed, name)
			return isListed
		})...)
	}
	return nil
}
