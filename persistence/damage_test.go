package persistence

import (
	"errors"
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
