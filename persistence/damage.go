package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"
)

// witness returns the file that counts the store's commits.
func (s *Badger) witness() Witness { return Witness(filepath.Join(s.dir, "witness")) }

// loadHead loads the head and the count of commits, and fails if the store has fewer commits than were witnessed.
func (s *Badger) loadHead(witnessed uint64) error {
	err := s.view(countKey, func(count []byte) error {
		s.commits, _ = binary.Uvarint(count)
		return nil
	})
	if err == nil || errors.Is(err, badger.ErrKeyNotFound) {
		err = s.view(headKey, func(head []byte) error {
			s.head = string(head)
			return nil
		})
	}
	if err != nil && !errors.Is(err, badger.ErrKeyNotFound) {
		return damaged(s.dir, err)
	}
	if s.commits < witnessed {
		return damaged(s.dir, fmt.Errorf("it holds %d of the %d commits that were made", s.commits, witnessed))
	}
	return nil
}

func damaged(where string, cause any) error {
	return fmt.Errorf("%w, in %s: %v; %s", ErrDamaged, where, cause, AfterDamage)
}

// AfterDamage is the advice that goes with [ErrDamaged].
const AfterDamage = "start afresh with `--reset all`, " +
	"or delete the job's state (on a node, with `weir remove`) and restore a backup"

// showsDamage reports whether damage caused an error of Badger's. It matches the text, because Badger does not wrap its
// causes.
func showsDamage(err error) bool {
	signs := []string{"does not exist for table", "EOF", "mismatch", badger.ErrInvalidDataKeyID.Error()}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(err.Error(), sign) })
}

// checkTables verifies Badger's manifest and tables before Badger opens them, because Badger handles damage badly. It
// deletes every table if the manifest is gone, panics over a damaged index where no caller can recover, and treats the
// keys of a damaged block as absent. A store that hasCommits must have a manifest.
func checkTables(dir string, hasCommits bool) (err error) {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	switch {
	case errors.Is(err, fs.ErrNotExist) && hasCommits:
		return damaged(dir, "its MANIFEST is missing")
	case err != nil:
		return nil // the store is new, or Badger will say what is wrong
	}
	defer file.Close()
	defer func() {
		if recover() != nil {
			err = damaged(dir, "a table cannot be read")
		}
	}()
	manifest, _, err := badger.ReplayManifestFile(file, 0, badger.DefaultOptions("").WithLogger(nil))
	if err != nil {
		return damaged(dir, err)
	}
	for id := range manifest.Tables {
		if err := checkTable(dir, id); err != nil {
			return damaged(dir, err)
		}
	}
	return nil
}

func checkTable(dir string, id uint64) error {
	data, err := os.ReadFile(table.NewFilename(id, dir))
	if err != nil {
		return nil // Badger will say what is wrong.
	}
	opened, err := table.OpenInMemoryTable(data, id, &table.Options{})
	if err != nil {
		return err
	}
	if opened.VerifyChecksum() != nil {
		return fmt.Errorf("table %d does not match its checksum", id)
	}
	return nil
}
