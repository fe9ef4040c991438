package persistence

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

func TestDamageToBadgersOwnFilesIsRefused(t *testing.T) {
	cut := func(keep func(size int64) int64) func(string) error {
		return func(path string) error {
			info, err := os.Stat(path)
			if err != nil {
				return err
			}
			return os.Truncate(path, keep(info.Size()))
		}
	}
	for name, c := range map[string]struct {
		files  string
		damage func(path string) error
	}{
		"manifest cut short": {"MANIFEST", cut(func(size int64) int64 { return size - 3 })},
		"manifest deleted":   {"MANIFEST", os.Remove},
		"table cut in half":  {"*.sst", cut(func(size int64) int64 { return size / 2 })},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			store, err := OpenBadger(dir)
			must(t, err)
			must(t, errors.Join(store.Put("piece", []byte("data")), store.Commit("", "piece"), store.Close()))
			paths, _ := filepath.Glob(filepath.Join(dir, "commits", c.files))
			must(t, c.damage(paths[0]))
			if store, err = OpenBadger(dir); err == nil {
				must(t, store.Close())
			}
			if !errors.Is(err, ErrDamaged) {
				t.Errorf("opening it gave %v", err)
			}
		})
	}
}

func TestDamageToAnyBlockOfATableIsRefused(t *testing.T) {
	dir, head := t.TempDir(), ""
	store, err := OpenBadger(dir)
	must(t, err)
	// The versions of the count of commits fill the first block, so that the head is in another.
	for n := range 600 {
		must(t, store.Commit(head, fmt.Sprint(n)))
		head = fmt.Sprint(n)
	}
	must(t, store.Close())
	paths, _ := filepath.Glob(filepath.Join(dir, "commits", "*.sst"))
	data, err := os.ReadFile(paths[0])
	must(t, err)
	for at := 100; at < len(data); at += 1000 {
		data[at] ^= 1
		must(t, os.WriteFile(paths[0], data, 0o600))
		data[at] ^= 1
		if store, err = ReadBadger(dir); err == nil {
			got, _ := store.Head()
			must(t, store.Close())
			t.Errorf("with byte %d flipped, the store opens with the head %q", at, got)
		} else if !errors.Is(err, ErrDamaged) {
			t.Errorf("with byte %d flipped, opening gave %v", at, err)
		}
	}
}

func TestDamageToASegmentsOwnFileIsRefused(t *testing.T) {
	b := openBooks(t, t.TempDir())
	must(t, b.PutTransient("output", content("output", largePiece)))
	b.commit(Change{Key: "a", Entry: Entry{Segment: "output"}})
	b.wantPiece("output", largePiece)
	path := b.badger.file("output")
	must(t, os.Truncate(path, largePiece/2))
	_, err := b.Get("output", nil)
	wantError(t, err, ErrDamaged)
	wantError(t, b.badger.ReadAt("output", largePiece/2, make([]byte, 1)), ErrDamaged)
	must(t, os.Remove(path))
	_, err = b.Get("output", nil)
	wantError(t, err, ErrDamaged)
}
