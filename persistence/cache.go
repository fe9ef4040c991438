package persistence

import (
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// Cache keeps, in a [Badger], copies of segments that another store holds. It is safe for concurrent use.
//
// Nothing in a cache is needed, so it reports no errors. A segment that cannot be read is dropped, and is a miss. A
// database that cannot be opened or written is deleted, and a new one is begun. The cache also deletes its database to
// make room on a disk that is nearly full.
//
// The database is opened when a call needs it, and [Cache.Tend] closes it once it is idle.
type Cache struct {
	dir string
	log *slog.Logger
	// checkSpace is [CheckSpace], but for tests.
	checkSpace func(dir string, needed uint64) error

	// opening is held for reading during each call of store, and for writing to change the fields of this group.
	opening sync.RWMutex
	store   *Badger // nil unless the database is open
	// doomed says that the database is to be deleted, and that there has not been room to close it yet.
	doomed bool
	closed bool
	// failedAt is when the database was last deleted for a fault, and pausedUntil is when a new one may be begun.
	failedAt, pausedUntil time.Time

	// usedAt is in Unix nanoseconds. dirty says that the database has changes that a kill would lose.
	usedAt atomic.Int64
	dirty  atomic.Bool
	// syncing orders commits.
	syncing sync.Mutex

	mu sync.Mutex
	// held has the name of each segment. It is nil until the database has been listed, and outlasts its closing.
	held map[string]bool
}

const (
	// A cache takes no more segments with less than roomToGrow free, and is deleted with less than roomToStay. The gap
	// keeps a cache that is too large for its disk from being filled and deleted by turns.
	roomToGrow = 4 * spaceToCommit
	roomToStay = 2 * spaceToCommit

	cacheIdleTime = time.Minute
	// cachePause follows a second fault within that time, so that a bad disk is not tried at every call.
	cachePause = time.Minute
)

// NewCache returns the cache in dir, which it makes at the first Put. The parent of dir must exist.
func NewCache(dir string, log *slog.Logger) *Cache {
	c := &Cache{dir: dir, log: log, checkSpace: CheckSpace}
	if _, err := os.Stat(dir); err != nil {
		c.held = map[string]bool{}
	}
	return c
}

// Put keeps a segment, and reports whether it could. The segment outlasts a kill after the next [Cache.Tend].
func (c *Cache) Put(name string, data []byte) bool {
	if c.has(name) {
		return true
	}
	if c.checkSpace(filepath.Dir(c.dir), roomToGrow+uint64(len(data))) != nil {
		return false
	}
	return c.use(func(store *Badger) error {
		if err := store.Put(name, data); err != nil {
			return err
		}
		c.dirty.Store(true)
		c.mu.Lock()
		defer c.mu.Unlock()
		c.held[name] = true
		return nil
	})
}

// Get is [Store.Get], and reports whether the cache has the segment.
func (c *Cache) Get(name string, buffer []byte) (data []byte, found bool) {
	found = c.read(name, func(store *Badger) (err error) {
		data, err = store.Get(name, buffer)
		return err
	})
	return data, found
}

// ReadAt is [Store.ReadAt], and reports whether the cache has the range.
func (c *Cache) ReadAt(name string, offset int64, buffer []byte) bool {
	return c.read(name, func(store *Badger) error { return store.ReadAt(name, offset, buffer) })
}

func (c *Cache) read(name string, call func(*Badger) error) bool {
	if !c.has(name) {
		return false
	}
	var failure error
	isOpen := c.use(func(store *Badger) error {
		failure = call(store)
		return nil
	})
	if failure != nil {
		c.Drop([]string{name})
	}
	return isOpen && failure == nil
}

// Drop deletes those of the segments that the cache has.
func (c *Cache) Drop(names []string) {
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.has(name) })
	if len(names) == 0 {
		return
	}
	c.use(func(store *Badger) error {
		c.mu.Lock()
		for _, name := range names {
			delete(c.held, name)
		}
		c.mu.Unlock()
		c.dirty.Store(true)
		return store.Delete(names)
	})
}

// Names returns the name of every segment.
func (c *Cache) Names() []string {
	c.list()
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Keys(c.held))
}

// IsEmpty reports whether the cache is known to have no segment.
func (c *Cache) IsEmpty() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held != nil && len(c.held) == 0
}

func (c *Cache) has(name string) bool {
	c.list()
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.held[name]
}

// list opens the database if it has never been listed.
func (c *Cache) list() {
	c.mu.Lock()
	isListed := c.held != nil
	c.mu.Unlock()
	if !isListed {
		c.open()
	}
}

func (c *Cache) hold(names []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = make(map[string]bool, len(names))
	for _, name := range names {
		c.held[name] = true
	}
}

// use opens the database if need be, and reports whether a call of it has succeeded.
func (c *Cache) use(call func(*Badger) error) bool {
	c.usedAt.Store(time.Now().UnixNano())
	if isOpen, succeeded := c.useIfOpen(call); isOpen {
		return succeeded
	}
	c.open()
	_, succeeded := c.useIfOpen(call)
	return succeeded
}

// useIfOpen deletes the database if the call fails.
func (c *Cache) useIfOpen(call func(*Badger) error) (isOpen, succeeded bool) {
	c.opening.RLock()
	store := c.store
	if store == nil || c.doomed {
		c.opening.RUnlock()
		return false, false
	}
	err := withoutPanic(func() error { return call(store) })
	c.opening.RUnlock()
	if err != nil {
		c.opening.Lock()
		defer c.opening.Unlock()
		if c.store == store && !c.doomed {
			c.giveUp(err)
		}
	}
	return true, err == nil
}

// withoutPanic returns a panic as an error, because Badger panics over some kinds of damage.
func withoutPanic(call func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", ErrDamaged, cause)
		}
	}()
	return call()
}

func (c *Cache) open() {
	c.opening.Lock()
	defer c.opening.Unlock()
	if c.store != nil || c.closed || time.Now().Before(c.pausedUntil) {
		return
	}
	c.usedAt.Store(time.Now().UnixNano())
	err := withoutPanic(func() error {
		store, err := OpenBadger(c.dir)
		if err != nil {
			return err
		}
		c.store = store
		names, err := store.List()
		c.hold(names)
		return err
	})
	if err != nil {
		c.giveUp(err)
	}
}

// giveUp deletes the database for a fault. It is called with opening held for writing.
func (c *Cache) giveUp(cause error) {
	text := strings.TrimSuffix(cause.Error(), "; "+AfterDamage)
	c.log.Warn("deleting this node's copy of a job's state, which it fetches again as it needs it", "cause", text)
	if time.Since(c.failedAt) < cachePause {
		c.pausedUntil = time.Now().Add(cachePause)
	}
	c.failedAt = time.Now()
	c.erase()
}

// erase deletes the database, or dooms it until there is room to close it. It is called with opening held for writing.
func (c *Cache) erase() {
	c.hold(nil)
	if c.store != nil {
		c.doomed = c.store.abandon() != nil
		if c.doomed {
			return
		}
		c.store = nil
	}
	if err := os.RemoveAll(c.dir); err != nil {
		c.log.Warn("cannot delete this node's copy of a job's state", "error", err)
	}
}

// abandon closes a store whose contents are no longer wanted. Badger cannot close without room, so on a full disk this
// first frees the value log. If there is still no room, it fails and may be called again.
func (s *Badger) abandon() error {
	s.writing.Lock()
	s.failure = errClosed // Nothing is worth writing any more.
	s.writing.Unlock()
	// The store may be broken, and its folder is deleted anyway, so only a lack of room counts as a failure.
	_ = withoutPanic(s.Close)
	finish, isLeftOpen := leftOpen.Load(s.dir)
	if !isLeftOpen {
		return nil
	}
	files, _ := os.ReadDir(s.commitsDir())
	for _, file := range files {
		if filepath.Ext(file.Name()) == logExtension {
			_ = deleteOpenFile(filepath.Join(s.commitsDir(), file.Name()))
		}
	}
	if err := checkRoom(filepath.Dir(s.dir), spaceToFree, handlesToWrite); err != nil {
		return err
	}
	leftOpen.Delete(s.dir)
	_ = withoutPanic(finish.(func() error))
	return nil
}

// Tend makes the cache's changes durable, gives its space back if the disk is nearly full, and closes an idle database.
// Call it every second or so.
func (c *Cache) Tend() {
	if c.dirty.Swap(false) {
		c.useIfOpen(c.sync)
	}
	var noRoom error
	if !c.IsEmpty() {
		noRoom = c.checkSpace(filepath.Dir(c.dir), roomToStay)
	}
	isIdle := time.Since(time.Unix(0, c.usedAt.Load())) > cacheIdleTime

	c.opening.RLock()
	isDue := !c.closed && (c.doomed || noRoom != nil || isIdle && c.store != nil)
	c.opening.RUnlock()
	if !isDue {
		return
	}
	c.opening.Lock()
	defer c.opening.Unlock()
	switch {
	case c.closed:
	case c.doomed:
		c.erase()
	case noRoom != nil:
		c.giveUp(fmt.Errorf("the disk that holds %s has less than %d MiB free", c.dir, roomToStay>>20))
	default:
		c.closeDatabase()
	}
}

// sync commits, under a head that means nothing.
func (c *Cache) sync(store *Badger) error {
	c.syncing.Lock()
	defer c.syncing.Unlock()
	head, err := store.Head()
	if err != nil {
		return err
	}
	return store.Commit(head, rand.Text())
}

// closeDatabase keeps the database for a later open, unless it is empty. It is called with opening held for writing.
func (c *Cache) closeDatabase() {
	if c.IsEmpty() {
		c.erase()
	}
	if c.store == nil || c.doomed {
		return
	}
	err := withoutPanic(func() error {
		if err := c.sync(c.store); err != nil {
			return err
		}
		return c.store.Close()
	})
	if err != nil {
		c.giveUp(err)
		return
	}
	c.store = nil
}

// Close ends the use of the cache, and deletes its folder if it is empty. Every later call is a miss. On a full disk
// the database cannot be closed: Close then reports false, and may be called again.
func (c *Cache) Close() bool {
	c.opening.Lock()
	defer c.opening.Unlock()
	if !c.closed || c.doomed {
		c.closeDatabase()
	}
	c.closed = !c.doomed
	return c.closed
}
