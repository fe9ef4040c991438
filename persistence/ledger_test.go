package persistence

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/testing/testserver"
)

const largePiece = 2 * leastFileBytes

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

// books is a ledger with its store.
type books struct {
	*Ledger
	t      *testing.T
	dir    string
	badger *Badger
}

func openBooks(t *testing.T, dir string) *books {
	t.Helper()
	store, err := OpenBadger(dir)
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	ledger, err := OpenLedger(store)
	must(t, err)
	return &books{ledger, t, dir, store}
}

func (b *books) reopen() *books {
	must(b.t, b.badger.Close())
	return openBooks(b.t, b.dir)
}

// afterKill opens a copy of the files as they are, without the store having closed.
func (b *books) afterKill() *books {
	dir := b.t.TempDir()
	must(b.t, os.CopyFS(dir, os.DirFS(b.dir)))
	return openBooks(b.t, dir)
}

func content(name string, size int) []byte { return bytes.Repeat([]byte(name), size)[:size] }

// piece puts a piece, and returns the change that names it.
func (b *books) piece(key, name string, size int) Change {
	must(b.t, b.Put(name, content(name, size)))
	return Change{Key: key, Entry: Entry{Segment: name}}
}

func (b *books) commit(changes ...Change) {
	b.t.Helper()
	must(b.t, b.Commit(changes))
}

func (b *books) wantPiece(name string, size int) {
	b.t.Helper()
	if data, err := b.Get(name, nil); err != nil || !bytes.Equal(data, content(name, size)) {
		b.t.Fatalf("piece %s has %d bytes, want %d; error: %v", name, len(data), size, err)
	}
}

func (b *books) values() map[string]string {
	view, release := b.View()
	defer release()
	values := map[string]string{}
	for key, entry := range view.Under("") {
		values[key] = string(entry.Value)
	}
	return values
}

// wantStored checks which pieces the store has, other than commits.
func (b *books) wantStored(want ...string) {
	b.t.Helper()
	b.commit() // small pieces go with the next commit
	names, err := b.badger.List()
	must(b.t, err)
	names = slices.DeleteFunc(names, func(name string) bool { return strings.HasPrefix(name, "commit-") })
	if slices.Sort(names); !slices.Equal(names, want) {
		b.t.Fatalf("the store has %v, want %v", names, want)
	}
}

func value(key, text string) Change { return Change{Key: key, Entry: Entry{Value: []byte(text)}} }

func TestLedgerAgreesWithAMapAcrossSnapshotsAndReopening(t *testing.T) {
	b, want, random, snapshots := openBooks(t, t.TempDir()), map[string]string{}, rand.New(rand.NewPCG(1, 2)), 0
	for i := range 120 {
		var changes []Change
		for range random.IntN(8) {
			key := fmt.Sprint("key/", random.IntN(20))
			if random.IntN(4) == 0 {
				changes = append(changes, Change{Key: key, Delete: true})
				delete(want, key)
			} else {
				want[key] = strings.Repeat(fmt.Sprint(i), random.IntN(2000))
				changes = append(changes, value(key, want[key]))
			}
		}
		if b.commit(changes...); i > 0 && len(b.chain) == 1 {
			snapshots++
		}
		if i%25 == 24 || len(b.chain) == 1 {
			b = b.reopen()
		}
		if !maps.Equal(b.values(), want) {
			t.Fatalf("after commit %d the ledger differs from the map", i)
		}
	}
	if snapshots < 2 || snapshots > 20 {
		t.Errorf("120 commits made %d snapshots", snapshots)
	}
}

func TestKillKeepsTheLastCommitAndCollectDeletesTheRest(t *testing.T) {
	b := openBooks(t, t.TempDir())
	b.piece("", "stray-small", 10)
	b.commit(b.piece("a", "small", 10), b.piece("b", "large", largePiece), value("c", "1"))
	b.piece("", "later-small", 10)
	b.piece("", "later-large", largePiece)
	b.wantPiece("later-small", 10)

	b = b.afterKill()
	must(t, b.Collect())
	b.wantStored("large", "small")
	b = b.reopen()
	b.wantPiece("small", 10)
	b.wantPiece("large", largePiece)
	if got := b.values(); len(got) != 3 || got["c"] != "1" {
		t.Errorf("the ledger holds %v", got)
	}
}

func TestEarlierOwnerIsFenced(t *testing.T) {
	b := openBooks(t, t.TempDir())
	b.commit(value("owner", "first"))
	second, err := OpenLedger(b.badger)
	must(t, err)
	must(t, second.Commit([]Change{value("owner", "second")}))
	wantError(t, b.Commit([]Change{value("owner", "first again")}), ErrFenced)
	if got := b.reopen().values()["owner"]; got != "second" {
		t.Errorf("the owner is %q", got)
	}
}

func TestStoreIsOpenOnlyOnce(t *testing.T) {
	b := openBooks(t, t.TempDir())
	_, err := OpenBadger(b.dir)
	wantError(t, err, ErrLocked)
	b.reopen().commit()
	wantError(t, b.Commit(nil), errClosed)
}

func TestViewKeepsItsEntriesAndPieces(t *testing.T) {
	b := openBooks(t, t.TempDir())
	b.commit(b.piece("a", "small", 10), b.piece("b", "large", largePiece))
	view, release := b.View()
	_, releaseOther := b.View()
	releaseOther()
	releaseOther()
	b.commit(b.piece("a", "newer", 10), Change{Key: "b", Delete: true})
	b.wantStored("large", "newer", "small")
	b.wantPiece(view.Get("a").Segment, 10)
	b.wantPiece(view.Get("b").Segment, largePiece)
	release()
	b.commit()
	b.wantStored("newer")
}

func TestEntryThatIsSetAgainKeepsItsPiece(t *testing.T) {
	b := openBooks(t, t.TempDir())
	change := b.piece("a", "kept", largePiece)
	b.commit(change)
	b.commit(change)
	b.wantStored("kept")
}

func TestUnderGivesAPrefixInOrder(t *testing.T) {
	b := openBooks(t, t.TempDir())
	b.commit(value("step/1/b", ""), value("step/10/c", ""), value("step/1/a", ""), value("dead/1", ""))
	view, release := b.View()
	defer release()
	var got []string
	for rest := range view.Under("step/1/") {
		got = append(got, rest)
	}
	if !slices.Equal(got, []string{"a", "b"}) {
		t.Errorf("got %v", got)
	}
}

func TestBadPiecesAreRefused(t *testing.T) {
	for _, c := range []struct {
		name   string
		change func(data []byte) []byte // nil deletes the piece
		want   error
	}{
		{"a changed bit", func(data []byte) []byte { data[len(data)/2] ^= 1; return data }, ErrDamaged},
		{"cut short", func(data []byte) []byte { return data[:len(data)-1] }, ErrDamaged},
		{"empty", func(data []byte) []byte { return data[:0] }, ErrDamaged},
		{"missing", func([]byte) []byte { return nil }, ErrDamaged},
		{"an unknown version", func(data []byte) []byte {
			data = append(data[:len(data)-9], formatVersion+1)
			return binary.LittleEndian.AppendUint64(data, xxh3.Hash(data))
		}, ErrVersion},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := openBooks(t, t.TempDir())
			spoil := func(name string) {
				data, err := b.badger.Get(name, nil)
				must(t, errors.Join(err, b.badger.Delete([]string{name})))
				if data = c.change(data); data != nil {
					must(t, b.badger.Put(name, data))
				}
			}
			b.commit(b.piece("a", "large", largePiece), value("b", strings.Repeat("x", largePiece)))
			b.commit(value("c", "1"))
			spoil("large")
			_, err := b.Get("large", nil)
			wantError(t, err, c.want)
			spoil(b.chain[0])
			_, err = OpenLedger(b.badger)
			wantError(t, err, c.want)
		})
	}
}

func TestCommitMayBeLargerThanATransaction(t *testing.T) {
	const size = largestSmallSegment / 2
	b := openBooks(t, t.TempDir())
	var changes []Change
	for i := range 4 * b.badger.db.MaxBatchSize() / size {
		changes = append(changes, b.piece(fmt.Sprint(i), fmt.Sprint("piece-", i), size))
	}
	b.commit(changes...)
	b = b.reopen()
	for i := range changes {
		b.wantPiece(changes[i].Segment, size)
		changes[i].Delete, changes[i].Segment = true, ""
	}
	b.commit(changes...)
	b.wantStored()
}

func folderBytes(t *testing.T, dir string) (total int64) {
	must(t, filepath.WalkDir(dir, func(_ string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		if info, err := file.Info(); err == nil { // Badger may have just deleted it
			total += info.Size()
		}
		return nil
	}))
	return total
}

func TestDiskUseStaysFlat(t *testing.T) {
	testserver.Long(t, "is a soak")
	// Each kind of piece adds up to more than twice the bound.
	const commits, smallPieces, size, bound = 300, 8, 30 << 10, 32 << 20
	b := openBooks(t, t.TempDir())
	for i := range commits {
		changes := []Change{b.piece("large", fmt.Sprint("large-", i), smallPieces*size)}
		for j := range smallPieces {
			changes = append(changes, b.piece(fmt.Sprint(j), fmt.Sprint("small-", i, "-", j), size))
		}
		b.commit(changes...)
	}
	must(t, b.badger.Close()) // An open store has files that are mostly holes.
	if used := folderBytes(t, b.dir); used > bound {
		t.Errorf("the store takes %d MiB for half a MiB of live pieces", used>>20)
	}
}

// droppingStore fails every commit, and drops what was put for it.
type droppingStore struct{ *Memory }

var errNoRoom = errors.New("no room")

func (s droppingStore) Commit(string, string) error {
	names, _ := s.List()
	return errors.Join(errNoRoom, s.Delete(names))
}

func TestSegmentThatWentWithAFailedCommitIsNoDamage(t *testing.T) {
	ledger, err := OpenLedger(droppingStore{NewMemory()})
	if err != nil || ledger.Put("state", []byte("data")) != nil || ledger.Commit(nil) == nil {
		t.Fatal("want a put, and a commit that fails", err)
	}
	if err := ledger.ReadAt("state", 0, make([]byte, 4), 0); !errors.Is(err, errNoRoom) || errors.Is(err, ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestSegmentLastsWhileAnyEntryNamesIt(t *testing.T) {
	store := NewMemory()
	ledger, err := OpenLedger(store)
	if err != nil || ledger.Put("shared", []byte("data")) != nil {
		t.Fatal(err)
	}
	name := func(key string) Change { return Change{Key: key, Entry: Entry{Segment: "shared"}} }
	remove := func(key string) Change { return Change{Key: key, Delete: true} }
	for i, changes := range [][]Change{{name("a")}, {remove("a"), name("b"), remove("a"), name("c")}, {remove("b")}, {remove("c")}} {
		if err := ledger.Commit(changes); err != nil {
			t.Fatal(err)
		}
		if _, err := ledger.Get("shared", nil); (err == nil) != (i < 3) {
			t.Errorf("after commit %d, reading the segment gives %v", i, err)
		}
	}
}
