package persistence

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/weir/weir/record"
)

// Entry is what a ledger holds under a key.
type Entry struct {
	// Segment is the name of a segment, or "". The segment is deleted once no entry names it.
	Segment string
	Value   []byte
}

// Change sets or deletes one entry.
type Change struct {
	Key string
	Entry
	Delete bool
}

// Ledger holds a job's committed facts, as a small map that changes one atomic commit at a time.
//
// Each commit is stored as a segment that holds the name of the previous commit and a list of changes. The store's head
// names the last commit, so the commits form a chain:
//
//	head -> commit 9 -> commit 8 -> commit 7 (a snapshot)
//
// A snapshot lists every entry and names no previous commit. Opening a ledger follows the chain back to the snapshot,
// and applies the changes oldest first. Once the chain costs much more to read than the entries would, the next commit
// is a snapshot, and the old chain is deleted.
//
// Invariants:
//   - A commit takes effect only when the head moves to it. The head moves by compare-and-set, so of two ledgers that
//     start from the same head, only one can commit. The other gets [ErrFenced].
//   - Every segment that a commit names is durable before the head moves.
//   - A segment is deleted only after a commit has stopped naming it, and never while a [View] is open. A crash can
//     therefore leave segments that nothing names, which [Ledger.Collect] deletes.
//
// Only one goroutine may commit. After a failed commit the head is unknown, so the ledger must be opened again.
type Ledger struct {
	store Store
	// owner is a random part of each commit's name, so that two ledgers that race never write the same segment.
	owner   string
	commits int
	// chain has the names of the commits from the last snapshot on, oldest first.
	chain []string
	// chainBytes is the cost of reading the chain, and liveBytes is about the size of a snapshot.
	chainBytes, liveBytes int

	// moving is held while the head moves, and guards moveFailure.
	moving      sync.Mutex
	moveFailure error

	entries map[string]Entry
	// names counts the entries that name each segment.
	names map[string]int
	*readers
	puts puts
}

// readers counts the open views, and holds back the deletion of segments that those views may read. A ledger shares its
// readers with the ledgers that [Ledger.Reopen] makes from it, because a view may outlast its own ledger.
type readers struct {
	// mu also guards the ledgers' entries.
	mu     sync.Mutex
	open   int
	unused []string // segments to delete once no view is open
}

// segmentOverhead is what each segment costs beyond its bytes, in a store and at a restart.
const segmentOverhead = 512

// OpenLedger reads the last commit of a store.
func OpenLedger(store Store) (*Ledger, error) {
	head, err := store.Head()
	if err != nil {
		return nil, err
	}
	return OpenLedgerAt(store, head)
}

// Reopen reads the store's last commit into a new ledger. The new ledger keeps the segments that the views of the old
// ledger still need.
func (l *Ledger) Reopen() (*Ledger, error) {
	next, err := OpenLedger(l.store)
	if err == nil {
		next.readers = l.readers
	}
	return next, err
}

// Head returns the name of the ledger's last commit, or "" if there is none.
func (l *Ledger) Head() string {
	if len(l.chain) == 0 {
		return ""
	}
	return l.chain[len(l.chain)-1]
}

// OpenLedgerAt reads the commit that [Ledger.Head] named.
func OpenLedgerAt(store Store, name string) (*Ledger, error) {
	l := &Ledger{
		store:   store,
		owner:   strings.ToLower(rand.Text()[:8]),
		entries: map[string]Entry{},
		names:   map[string]int{},
		readers: &readers{},
	}
	var commits []record.Reader
	for name != "" {
		data, err := l.Get(name, nil)
		if err != nil {
			return nil, err
		}
		l.addToChain(name, data)
		r := record.NewReader(data)
		name = string(r.Bytes())
		commits = append(commits, r)
	}
	slices.Reverse(l.chain)
	for _, r := range slices.Backward(commits) {
		var changes []Change
		for r.Len() > 0 {
			changes = append(changes, readChange(&r))
		}
		if r.Err() != nil {
			return nil, ErrDamaged
		}
		l.apply(changes)
	}
	l.unused = nil // Most were deleted long ago, and Collect finds the rest.
	return l, nil
}

func (l *Ledger) addToChain(name string, commit []byte) {
	l.chain = append(l.chain, name)
	l.chainBytes += len(commit) + segmentOverhead
}

// apply changes the map in memory, and notes the segments that a commit leaves unused. A segment may pass from one
// entry to another within the commit.
func (l *Ledger) apply(changes []Change) {
	var released []string
	for _, change := range changes {
		if old, found := l.entries[change.Key]; found {
			l.liveBytes -= len(change.Key) + len(old.Segment) + len(old.Value)
			l.names[old.Segment]--
			released = append(released, old.Segment)
			delete(l.entries, change.Key)
		}
		if !change.Delete {
			l.liveBytes += len(change.Key) + len(change.Segment) + len(change.Value)
			l.names[change.Segment]++
			l.entries[change.Key] = change.Entry
		}
	}
	for _, segment := range released {
		if count, isKnown := l.names[segment]; isKnown && count == 0 && segment != "" {
			delete(l.names, segment)
			l.unused = append(l.unused, segment)
		}
	}
}

func appendChange(dst []byte, change Change) []byte {
	dst = append(record.AppendBytes(dst, change.Key), 0)
	if change.Delete {
		dst[len(dst)-1] = 1
	}
	return record.AppendBytes(record.AppendBytes(dst, change.Segment), change.Value)
}

func readChange(r *record.Reader) Change {
	change := Change{Key: string(r.Bytes()), Delete: r.Byte() == 1}
	change.Segment = string(r.Bytes())
	change.Value = slices.Clone(r.Bytes())
	return change
}

// Commit applies the changes in order, and atomically makes them durable with the segments that they name. It then
// deletes the segments that no entry names any more.
func (l *Ledger) Commit(changes []Change) error {
	// The slack keeps a small ledger from writing a snapshot every few commits.
	const slack = 128 << 10
	isSnapshot := l.chainBytes > 2*l.liveBytes+slack
	data := l.encodeCommit(changes, isSnapshot)
	l.commits++
	name := fmt.Sprintf("commit-%s-%010d", l.owner, l.commits)
	if err := l.Put(name, data); err != nil {
		return err
	}
	if err := l.AwaitPuts(); err != nil {
		return err
	}
	if err := l.moveHead(name); err != nil {
		return err
	}

	l.mu.Lock()
	l.apply(changes)
	if isSnapshot {
		l.unused = append(l.unused, l.chain...)
		l.chain = nil
		l.chainBytes = 0
	}
	l.addToChain(name, data)
	l.mu.Unlock()
	return l.free(nil)
}

func (l *Ledger) moveHead(name string) error {
	l.moving.Lock()
	defer l.moving.Unlock()
	l.moveFailure = l.store.Commit(l.Head(), name)
	return l.moveFailure
}

func (l *Ledger) encodeCommit(changes []Change, isSnapshot bool) []byte {
	var data []byte
	if isSnapshot {
		data = record.AppendBytes(data, "")
		for key, entry := range l.entries {
			data = appendChange(data, Change{Key: key, Entry: entry})
		}
	} else {
		data = record.AppendBytes(data, l.Head())
	}
	for _, change := range changes {
		data = appendChange(data, change)
	}
	return data
}

// free deletes the named segments and all unused segments. While a view is open, it leaves them to a later commit.
func (l *Ledger) free(names []string) error {
	l.mu.Lock()
	l.unused = append(l.unused, names...)
	var unused []string
	if l.open == 0 {
		unused = l.unused
		l.unused = nil
	}
	l.mu.Unlock()
	if len(unused) == 0 {
		return nil
	}
	return l.store.Delete(unused)
}

// Collect deletes the segments that no commit names. Call it at the start of a generation, before any new segment is
// put, because it would delete a segment that is still waiting for its commit.
func (l *Ledger) Collect() error {
	names, err := l.store.List()
	if err != nil {
		return err
	}
	chain := map[string]bool{}
	for _, name := range l.chain {
		chain[name] = true
	}
	garbage := slices.DeleteFunc(names, func(name string) bool { return chain[name] || l.names[name] > 0 })
	if len(garbage) == 0 {
		return nil
	}
	// A later owner's segments would look like garbage too. If this commit succeeds, there was no later owner when the
	// segments were listed.
	if err := l.Commit(nil); err != nil {
		return err
	}
	return l.free(garbage)
}
