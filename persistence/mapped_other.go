//go:build !linux

package persistence

import "os"

// badgerSyncsWrites is true where only Badger, which has the maps of its logs, is sure to get their pages written.
const badgerSyncsWrites = true

// syncMapped syncs the value log again, because Badger only logs a sync of it that fails.
func syncMapped(path string) error { return syncPath(path, os.O_WRONLY) }

// prepareRange leaves it to the check for free space to keep the disk from filling up.
func prepareRange(string, int64, int64) error { return nil }

// evictUpTo leaves it to the system to take back the pages of a map.
func evictUpTo([]byte, int64) {}
