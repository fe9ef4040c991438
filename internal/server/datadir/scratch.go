package datadir

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/weir/weir/persistence"
)

const (
	scratchPrefix = ".weir-once-"
	// scratchGrace is far longer than a run takes to lock the folder that it has made.
	scratchGrace = time.Minute
)

// Scratch makes a folder for a batch job's state in parent, or among the system's temporary files if that is empty.
func Scratch(parent string) (string, error) {
	if parent != "" {
		if err := os.MkdirAll(parent, 0o700); err != nil {
			return "", err
		}
	}
	removeAbandoned(cmp.Or(parent, os.TempDir()))
	return os.MkdirTemp(parent, scratchPrefix)
}

// removeAbandoned deletes the folders of batch jobs that were killed, since records are in them. A folder whose store
// can be opened has no process.
func removeAbandoned(parent string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), scratchPrefix) {
			continue
		}
		if info, err := entry.Info(); err != nil || time.Since(info.ModTime()) < scratchGrace {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		if store, err := persistence.ReadBadger(dir); err == nil && store.Close() == nil {
			_ = os.RemoveAll(dir) // the next run tries again
		}
	}
}
