package persistence

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/dgraph-io/badger/v4"

	"github.com/weir/weir/internal/testing/testserver"
)

// noise is what the segments of a shelf are cut from.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 10<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
})

// shelf is a store with a model of its segments.
type shelf struct {
	*Badger
	t      *testing.T
	random *rand.Rand
	want   map[string][]byte
	puts   int
}

func newShelf(t *testing.T) *shelf {
	s := &shelf{t: t, random: rand.New(rand.NewPCG(1, 2)), want: map[string][]byte{}}
	s.openIn(t.TempDir())
	return s
}

func (s *shelf) openIn(dir string) {
	store, err := OpenBadger(dir)
	must(s.t, err)
	s.t.Cleanup(func() { must(s.t, store.Close()) })
	s.Badger = store
}

func (s *shelf) restart() {
	must(s.t, s.Close())
	s.openIn(s.dir)
}

// kill goes on with a copy of the files as they are between two writes.
func (s *shelf) kill() {
	dir := s.t.TempDir()
	s.writing.Lock()
	for os.CopyFS(dir, os.DirFS(s.dir)) != nil { // Badger has just deleted a file.
		must(s.t, os.RemoveAll(dir))
	}
	s.writing.Unlock()
	must(s.t, errors.Join(s.Close(), os.RemoveAll(s.dir)))
	s.openIn(dir)
}

func (s *shelf) add(size int) string {
	s.puts++
	name := fmt.Sprint("segment-", s.puts)
	s.want[name] = noise()[s.random.IntN(len(noise())-size):][:size]
	must(s.t, s.Put(name, s.want[name]))
	return name
}

func (s *shelf) drop(names ...string) {
	must(s.t, s.Delete(names))
	for _, name := range names {
		delete(s.want, name)
	}
}

func (s *shelf) save() {
	head, err := s.Head()
	must(s.t, err)
	must(s.t, s.Commit(head, fmt.Sprint(s.random.Uint64())))
}

// settle does the collector's work, and returns the bytes of the value log's files.
func (s *shelf) settle() (total int64) {
	s.writing.Lock()
	defer s.writing.Unlock()
	for more := true; more; {
		var err error
		more, err = s.collect()
		must(s.t, err)
	}
	for _, path := range s.logs() {
		info, err := os.Stat(path)
		must(s.t, err)
		if path == s.log.path(s.log.active.number) {
			total += s.log.active.size // The rest of the file is a hole.
		} else {
			total += info.Size()
		}
	}
	return total
}

func (s *shelf) logs() []string {
	paths, _ := filepath.Glob(filepath.Join(s.commitsDir(), "*"+logExtension))
	return paths
}

func (s *shelf) check() {
	s.t.Helper()
	names, err := s.List()
	must(s.t, err)
	slices.Sort(names)
	if want := slices.Sorted(maps.Keys(s.want)); !slices.Equal(names, want) {
		s.t.Fatalf("the store has %v, want %v", names, want)
	}
	var data []byte
	for _, name := range names {
		want := s.want[name]
		data, err = s.Get(name, data)
		if err != nil || !bytes.Equal(data, want) {
			s.t.Fatalf("%s has %d bytes that differ from its %d; error: %v", name, len(data), len(want), err)
		}
		offset := s.random.IntN(len(want) + 1)
		data = data[:s.random.IntN(len(want)-offset+1)]
		must(s.t, s.ReadAt(name, int64(offset), data))
		if !bytes.Equal(data, want[offset:][:len(data)]) {
			s.t.Fatalf("%s differs in the %d bytes from %d", name, len(data), offset)
		}
		wantError(s.t, s.ReadAt(name, int64(len(want)), make([]byte, 1)), ErrDamaged)
	}
}

func TestSegmentsOfEverySizeAndKindReadBack(t *testing.T) {
	s := newShelf(t)
	for _, size := range []int{0, 1, largestSmallSegment, largestSmallSegment + 1, chunkBytes, chunkBytes + 1, appendBytes + 5} {
		name := s.add(size)
		s.want[name+"-transient"] = s.want[name]
		must(t, s.PutTransient(name+"-transient", s.want[name]))
	}
	s.check()
	wantError(t, s.ReadAt("missing", 0, make([]byte, 1)), ErrDamaged)
	s.save()
	s.check()
	must(t, s.Close())
	var err error
	s.Badger, err = ReadBadger(s.dir)
	must(t, err)
	s.check()
	s.restart()
	s.drop(slices.Collect(maps.Keys(s.want))...)
	s.check()
	s.restart()
	s.check()
	if size := s.settle(); size > logHeaderBytes {
		t.Errorf("an empty store has %d bytes in its value log", size)
	}
}

func TestBadgerItselfReadsTheChunks(t *testing.T) {
	s := newShelf(t)
	name := s.add(3 * chunkBytes)
	s.save()
	s.restart()
	var data []byte
	must(t, scan(s.db, chunkPrefix, func(_ []byte, item *badger.Item) error {
		value, err := item.ValueCopy(nil)
		data = append(data, value...)
		return err
	}))
	if !bytes.Equal(data, s.want[name]) {
		t.Errorf("Badger has %d bytes that differ from the segment", len(data))
	}
}

func TestSmallSegmentsDoNotPileUpInMemory(t *testing.T) {
	s := newShelf(t)
	for range mostPendingBytes/largestSmallSegment + 10 {
		s.add(largestSmallSegment)
	}
	if len(s.pending) > 10 {
		t.Errorf("%d segments wait in memory", len(s.pending))
	}
	s.check()
	s.restart()
	clear(s.want)
	s.check()
}

func TestSurvivorsMoveOutOfFilesThatAreMostlyGarbage(t *testing.T) {
	s := newShelf(t)
	var doomed []string
	for range 7 {
		s.add(chunkBytes + 1)
		doomed = append(doomed, s.add(5<<20))
	}
	s.save()
	files := len(s.logs())
	s.drop(doomed...)
	// No commit follows, and reads go on while the collector works.
	for deadline := time.Now().Add(time.Minute); len(s.logs()) >= files; s.check() {
		if time.Now().After(deadline) {
			t.Fatal("the collector has freed no file")
		}
	}
	if size := s.settle(); size > 24<<20 {
		t.Errorf("the value log has %d MiB for 2 MiB of segments", size>>20)
	}
	s.check()
	s.kill()
	s.check()
}

func TestSegmentsThatAreNeverCommittedLeaveNothing(t *testing.T) {
	s := newShelf(t)
	s.add(chunkBytes)
	s.save()
	s.restart()
	delete(s.want, s.add(1<<20))
	s.kill()
	s.check()
	if size := s.settle(); size > chunkBytes+1024 {
		t.Errorf("the value log has %d bytes", size)
	}
}

func TestShortRunsLeaveFewFiles(t *testing.T) {
	s := newShelf(t)
	for range 10 {
		s.add(largePiece)
		s.save()
		s.restart()
	}
	s.check()
	if logs := s.logs(); len(logs) > 6 {
		t.Errorf("the value log is %v", logs)
	}
}

func TestStoreGoesOnAfterBadgerIsReopened(t *testing.T) {
	s := newShelf(t)
	s.add(largePiece)
	s.save()
	s.add(largePiece)
	s.add(10)
	must(t, s.whileWriting(s.dropRetired))
	_, err := OpenBadger(s.dir)
	wantError(t, err, ErrLocked)
	s.check()
	s.save()
	s.restart()
	s.check()
}

func TestFailedSyncOfTheValueLogFailsTheCommit(t *testing.T) {
	if badgerSyncsWrites {
		t.Skip("not every system can rename a file that is open")
	}
	s := newShelf(t)
	s.add(largePiece)
	s.save()
	head := s.head
	delete(s.want, s.add(largePiece))
	// The store cannot sync a folder in a log's place, and Badger cannot open one.
	log := s.logs()[0]
	must(t, errors.Join(os.Rename(log, log+".aside"), os.Mkdir(log, 0o700)))
	if s.Commit(head, "lost") == nil {
		t.Fatal("the commit succeeded")
	}
	must(t, errors.Join(os.Remove(log), os.Rename(log+".aside", log)))
	if got, err := s.Head(); got != head {
		t.Fatalf("the head is %q; error: %v", got, err)
	}
	s.add(largePiece)
	s.save()
	s.check()
}

// A ledger puts its commit's own segment first, so a store that only a commit repairs would never be repaired.
func TestStoreRecoversFromAFailedWriteBetweenCommits(t *testing.T) {
	if badgerSyncsWrites {
		t.Skip("not every system can rename a file that is open")
	}
	b := openBooks(t, t.TempDir())
	b.commit(b.piece("kept", "kept", largePiece))
	lost := b.piece("lost", "lost", largePiece)
	log := b.badger.log.path(b.badger.log.active.number)
	must(t, errors.Join(os.Rename(log, log+".aside"), os.Mkdir(log, 0o700)))
	if b.badger.whileWriting(func() error { return b.badger.flush() }) == nil {
		t.Fatal("the flush succeeded")
	}
	must(t, errors.Join(os.Remove(log), os.Rename(log+".aside", log)))

	large := value("large", strings.Repeat("x", largePiece))
	restartWith := func(changes ...Change) (err error) {
		b.Ledger, err = b.Reopen()
		must(t, err)
		return b.Commit(changes)
	}
	if restartWith(large, lost) == nil {
		t.Fatal("a commit has named a segment that may be lost")
	}
	must(t, restartWith(large))
	b.reopen().wantPiece("kept", largePiece)
}

func TestDamageToTheValueLogIsRefused(t *testing.T) {
	flip := func(offset int) func(string) error {
		return func(path string) error {
			data, err := os.ReadFile(path)
			data[offset] ^= 1
			return errors.Join(err, os.WriteFile(path, data, 0o600))
		}
	}
	for how, damage := range map[string]func(path string) error{
		"deleted":        os.Remove,
		"emptied":        func(path string) error { return os.Truncate(path, 0) },
		"cut short":      func(path string) error { return os.Truncate(path, largePiece/2) },
		"header flipped": flip(3),
		"value flipped":  flip(largePiece / 2),
	} {
		for which, name := range []string{"first", "last"} {
			t.Run(name+" "+how, func(t *testing.T) {
				b := openBooks(t, t.TempDir())
				b.commit(b.piece("a", "first", largePiece))
				b = b.reopen()
				b.commit(b.piece("b", "last", largePiece))
				must(t, b.badger.Close())
				must(t, damage(b.badger.log.path(uint32(which+1))))
				// An open changes the files, which must not hide the damage from the next.
				for _, open := range []func(string) (*Badger, error){ReadBadger, OpenBadger, OpenBadger} {
					store, err := open(b.dir)
					if err == nil {
						_, err = (&Ledger{store: store}).Get(name, nil)
						must(t, store.Close())
					}
					wantError(t, err, ErrDamaged)
				}
			})
		}
	}
}

func TestGarbageStaysBoundedThroughKillsAndRestarts(t *testing.T) {
	testserver.Long(t, "is a soak")
	s := newShelf(t)
	var names []string
	for round := range 1500 {
		names = append(names, s.add(1+s.random.IntN(1<<(10+s.random.IntN(13)))))
		s.save()
		// The state grows and shrinks, and some of its segments outlast many others.
		for len(names) > 20+300*(round/400%2) {
			i := s.random.IntN(len(names))
			s.drop(names[i])
			names = slices.Delete(names, i, i+1)
		}
		if round%100 != 99 {
			continue
		}
		s.save()
		switch s.random.IntN(6) {
		case 0:
			s.kill()
		case 1:
			s.restart()
		}
		s.check()
		var live int64
		for _, data := range s.want {
			live += int64(len(data))
		}
		if size := s.settle(); size > live*4/3+40<<20 {
			t.Fatalf("in round %d the value log has %d MiB for %d MiB of segments", round, size>>20, live>>20)
		}
	}
}

// processFigure returns a figure of /proc/self/status, in bytes.
func processFigure(t *testing.T, name string) (bytes int64) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		t.Skip("needs /proc")
	}
	_, rest, _ := strings.Cut(string(status), name+":")
	_, err = fmt.Sscan(rest, &bytes)
	must(t, err)
	return bytes << 10
}

func TestGigabytesTakeNeitherMemoryNorHandles(t *testing.T) {
	testserver.Long(t, "writes gigabytes")
	// Badger keeps its files open when it fails to open a database, as it has in the tests of damage.
	before, _ := os.ReadDir("/proc/self/fd")
	s := newShelf(t)
	mapped := processFigure(t, "RssFile")
	huge := make([]byte, 1<<30+1<<28)
	copy(huge[len(huge)-len(noise()):], noise())
	s.want["huge"] = huge
	must(t, s.Put("huge", huge))
	s.add(largePiece)
	s.save()
	s.check()
	if grown := processFigure(t, "RssFile") - mapped; grown > 32<<20 {
		t.Errorf("%d MiB of the value log stay in memory", grown>>20)
	}
	s.drop("huge")
	if size := s.settle(); size > 40<<20 {
		t.Errorf("the value log still has %d MiB", size>>20)
	}
	if handles, _ := os.ReadDir("/proc/self/fd"); len(handles)-len(before) > 2*retiredSlack {
		t.Errorf("%d more files are open", len(handles)-len(before))
	}
	s.check()
}

func BenchmarkReadAt(b *testing.B) {
	store, err := OpenBadger(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	defer store.Close()
	if err := store.Put("segment", noise()); err != nil {
		b.Fatal(err)
	}
	block := make([]byte, 8<<10)
	for b.Loop() {
		if err := store.ReadAt("segment", rand.Int64N(int64(len(noise())-len(block))), block); err != nil {
			b.Fatal(err)
		}
	}
}
