package persistence

import (
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/record"
)

// formatVersion ends every piece, before its checksum. Pieces of earlier versions are laid out alike, and those whose
// meaning has changed are migrated by the steps that own them.
const formatVersion = 2

// Entry is what a ledger holds under a key. A piece lives as long as the entry that names it.
type Entry struct {
	Segment string
	Value   []byte
}

// Change sets or deletes one entry.
type Change struct {
	Key string
	Entry
	Delete bool
}

// Ledger is a job's committed facts, as a small map that changes one atomic commit at a time. Each commit is a piece
// with its changes and the name of the commit before; now and then one is a snapshot, which names none.
//
// After a failed commit, the ledger must be opened again. Only one goroutine may commit.
type Ledger struct {
	store Store
	// owner tells this ledger's commits from those of one that raced it.
	owner   string
	commits int
	chain   []string // from the last snapshot
	// The chain is replaced by a snapshot when it costs much more to read.
	chainBytes, liveBytes int

	entries map[string]Entry
	*readers
}

// readers is shared by a ledger and those that are opened after it, since a reader may outlast many.
type readers struct {
	// mu also guards the ledgers' entries.
	mu     sync.Mutex
	open   int
	unused []string // pieces to delete once no reader is open
}

// pieceOverhead is what each piece costs beyond its bytes, in a store and at a restart.
const pieceOverhead = 512

// OpenLedger reads the last commit of a store.
func OpenLedger(store Store) (*Ledger, error) {
	head, err := store.Head()
	if err != nil {
		return nil, err
	}
	return OpenLedgerAt(store, head)
}

// Reopen reads the store's last commit into a new ledger, which keeps the pieces that this one's views still need.
func (l *Ledger) Reopen() (*Ledger, error) {
	next, err := OpenLedger(l.store)
	if err == nil {
		next.readers = l.readers
	}
	return next, err
}

// Head names the ledger's last commit.
func (l *Ledger) Head() string {
	if len(l.chain) == 0 {
		return ""
	}
	return l.chain[len(l.chain)-1]
}

// OpenLedgerAt reads the commit that [Ledger.Head] named.
func OpenLedgerAt(store Store, name string) (*Ledger, error) {
	l := &Ledger{store: store, owner: strings.ToLower(rand.Text()[:8]), entries: map[string]Entry{}, readers: &readers{}}
	var commits []record.Reader
	for name != "" {
		data, err := l.Get(name, nil)
		if err != nil {
			return nil, err
		}
		l.chain, l.chainBytes = append(l.chain, name), l.chainBytes+len(data)+pieceOverhead
		r := record.NewReader(data)
		name = string(r.Bytes())
		commits = append(commits, r)
	}
	slices.Reverse(l.chain)
	for _, r := range slices.Backward(commits) {
		for r.Len() > 0 {
			l.apply(readChange(&r))
		}
		if r.Err() != nil {
			return nil, ErrDamaged
		}
	}
	l.unused = nil // Collect finds any that are left
	return l, nil
}

func (l *Ledger) apply(change Change) {
	if old, found := l.entries[change.Key]; found {
		l.liveBytes -= len(change.Key) + len(old.Segment) + len(old.Value)
		if old.Segment != "" && old.Segment != change.Segment {
			l.unused = append(l.unused, old.Segment)
		}
		delete(l.entries, change.Key)
	}
	if !change.Delete {
		l.liveBytes += len(change.Key) + len(change.Segment) + len(change.Value)
		l.entries[change.Key] = change.Entry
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
	change.Segment, change.Value = string(r.Bytes()), slices.Clone(r.Bytes())
	return change
}

// Commit makes the changes, in order, and the pieces that they name durable all at once. It then deletes the pieces
// that nothing names any more.
func (l *Ledger) Commit(changes []Change) error {
	const slack = 128 << 10
	previous := l.Head()
	snapshot := l.chainBytes > 2*l.liveBytes+slack
	data := record.AppendBytes(nil, previous)
	if snapshot {
		data = record.AppendBytes(nil, "")
		for key, entry := range l.entries {
			data = appendChange(data, Change{Key: key, Entry: entry})
		}
	}
	for _, change := range changes {
		data = appendChange(data, change)
	}
	l.commits++
	name := fmt.Sprintf("commit-%s-%010d", l.owner, l.commits)
	if err := l.Put(name, data); err != nil {
		return err
	}
	if err := l.store.Commit(previous, name); err != nil {
		return err
	}

	l.mu.Lock()
	for _, change := range changes {
		l.apply(change)
	}
	if snapshot {
		l.unused, l.chain, l.chainBytes = append(l.unused, l.chain...), nil, 0
	}
	l.chain, l.chainBytes = append(l.chain, name), l.chainBytes+len(data)+pieceOverhead
	l.mu.Unlock()
	return l.free(nil)
}

// free deletes some pieces and all that are unused, or leaves that to a later commit while a reader is open.
func (l *Ledger) free(names []string) error {
	l.mu.Lock()
	l.unused = append(l.unused, names...)
	var unused []string
	if l.open == 0 {
		unused, l.unused = l.unused, nil
	}
	l.mu.Unlock()
	if len(unused) == 0 {
		return nil
	}
	return l.store.Delete(unused)
}

// Collect deletes the pieces that no commit names. It is for the start of a generation, before any new piece is put.
func (l *Ledger) Collect() error {
	names, err := l.store.List()
	if err != nil {
		return err
	}
	named := map[string]bool{}
	for _, name := range l.chain {
		named[name] = true
	}
	for _, entry := range l.entries {
		named[entry.Segment] = true
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return named[name] }); len(names) == 0 {
		return nil
	}
	// A commit after the listing shows that none of these belongs to a later owner.
	if err := l.Commit(nil); err != nil {
		return err
	}
	return l.free(names)
}

// Put writes a piece for a later commit to name. It may use the spare capacity of data.
func (l *Ledger) Put(name string, data []byte) error {
	data = append(data, formatVersion)
	return l.store.Put(name, binary.LittleEndian.AppendUint64(data, xxh3.Hash(data)))
}

// Get reads and checks a piece, in the memory of buffer if that is large enough.
func (l *Ledger) Get(name string, buffer []byte) ([]byte, error) {
	data, err := l.store.Get(name, buffer)
	if errors.Is(err, ErrDamaged) {
		return nil, fmt.Errorf("%w; %s", err, AfterDamage)
	} else if err != nil {
		return nil, err
	}
	end := len(data) - 8
	switch {
	case end < 1 || xxh3.Hash(data[:end]) != binary.LittleEndian.Uint64(data[end:]):
		return nil, fmt.Errorf("%w: piece %s does not match its checksum; %s", ErrDamaged, name, AfterDamage)
	case data[end-1] < 1 || data[end-1] > formatVersion:
		return nil, fmt.Errorf("%w: it is version %d, and the newest known is %d", ErrVersion, data[end-1], formatVersion)
	}
	return data[:end-1], nil
}

// View is a ledger as of one commit.
type View struct {
	keys    []string
	entries map[string]Entry
}

// View returns the last commit. Its pieces are kept until release is called.
func (l *Ledger) View() (view *View, release func()) {
	l.mu.Lock()
	entries := maps.Clone(l.entries)
	l.open++
	l.mu.Unlock()
	return &View{slices.Sorted(maps.Keys(entries)), entries}, sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.open--
	})
}

// Get returns an entry, which is empty if there is none.
func (v *View) Get(key string) Entry { return v.entries[key] }

// Under loops in order over the entries whose keys start with prefix, and gives the rest of each key.
func (v *View) Under(prefix string) iter.Seq2[string, Entry] {
	return func(yield func(string, Entry) bool) {
		first, _ := slices.BinarySearch(v.keys, prefix)
		for _, key := range v.keys[first:] {
			if rest, under := strings.CutPrefix(key, prefix); !under || !yield(rest, v.entries[key]) {
				return
			}
		}
	}
}
