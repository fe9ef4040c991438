package persistence

import (
	"bytes"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

var cachedSizes = map[string]int{"small": 1000, "large": 300_000}

func cacheIn(t *testing.T, dir string) *Cache {
	c := NewCache(dir, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { c.Close() })
	return c
}

func fillCache(t *testing.T, c *Cache) {
	t.Helper()
	for name, size := range cachedSizes {
		if !c.Put(name, content(name, size)) {
			t.Fatal("the cache does not take", name)
		}
	}
}

func wantCached(t *testing.T, c *Cache) {
	t.Helper()
	for name, size := range cachedSizes {
		whole, found := c.Get(name, nil)
		part := make([]byte, 100)
		hasPart := c.ReadAt(name, 7, part)
		if !found || !hasPart || !bytes.Equal(whole, content(name, size)) || !bytes.Equal(part, whole[7:107]) {
			t.Fatalf("%s is missing or has changed", name)
		}
	}
}

func TestCacheOutlastsACloseAKillAndIdleness(t *testing.T) {
	dir, killed := filepath.Join(t.TempDir(), "cache"), filepath.Join(t.TempDir(), "cache")
	c := cacheIn(t, dir)
	fillCache(t, c)
	c.Tend()
	must(t, os.CopyFS(killed, os.DirFS(dir)))
	wantCached(t, cacheIn(t, killed))

	c.usedAt.Store(0)
	c.Tend()
	if c.store != nil {
		t.Error("the idle database is open")
	}
	wantCached(t, c)
	c.Close()

	c = cacheIn(t, dir)
	wantCached(t, c)
	c.Drop(c.Names())
	c.Close()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		t.Error("the empty cache has left its folder")
	}
}

func TestCacheThatDoesNotOpenStartsAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	c := cacheIn(t, dir)
	fillCache(t, c)
	c.Close()
	must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		return os.WriteFile(path, []byte("something else"), 0o600)
	}))

	var log strings.Builder
	c = NewCache(dir, slog.New(slog.NewTextHandler(&log, nil)))
	defer c.Close()
	if _, found := c.Get("large", nil); found {
		t.Error("a segment came from the damaged cache")
	}
	// The advice to reset the job would be wrong.
	if text := log.String(); !strings.Contains(text, "deleting") || strings.Contains(text, "--reset") {
		t.Errorf("the log has %q", text)
	}
	fillCache(t, c)
	wantCached(t, c)
}

func TestCacheStopsGrowingAndThenGivesWayAsItsDiskFills(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "cache")
	c, free := cacheIn(t, dir), uint64(2*roomToGrow)
	c.checkSpace = func(_ string, needed uint64) error {
		if needed > free {
			return errors.New("full")
		}
		return nil
	}
	fillCache(t, c)

	free = roomToGrow
	c.Tend()
	if c.Put("another", []byte("data")) {
		t.Error("the cache has grown")
	}
	wantCached(t, c)

	free = roomToStay - 1
	c.Tend()
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) || !c.IsEmpty() {
		t.Error("the cache has kept its space")
	}

	free = 2 * roomToGrow
	fillCache(t, c)
	wantCached(t, c)
}
