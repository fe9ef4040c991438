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

// witness counts the commits.
func (s *Badger) witness() Witness { return Witness(filepath.Join(s.dir, "witness")) }

func (s *Badger) checkWitness(witnessed uint64) error {
	count, err := s.read(countKey, nil)
	if err != nil && !errors.Is(err, badger.ErrKeyNotFound) {
		return damaged(s.dir, err)
	}
	if s.commits, _ = binary.Uvarint(count); s.commits < witnessed {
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

// showsDamage goes by the text of an error, since Badger does not wrap its causes.
func showsDamage(err error) bool {
	return slices.ContainsFunc([]string{"does not exist for table", "EOF", "mismatch"}, func(sign string) bool {
		return strings.Contains(err.Error(), sign)
	})
}

// checkTables reads each of Badger's tables, because Badger deletes them all if its manifest is gone, panics over a
// damaged index where nobody can recover, and takes the keys of a damaged block to be absent.
func checkTables(dir string, used bool) (err error) {
	file, err := os.Open(filepath.Join(dir, badger.ManifestFilename))
	switch {
	case errors.Is(err, fs.ErrNotExist) && used:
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
		// A table that is gone may just have been compacted by a process that has the store open.
		if data, err := os.ReadFile(table.NewFilename(id, dir)); err == nil {
			opened, err := table.OpenInMemoryTable(data, id, &table.Options{})
			if err == nil && opened.VerifyChecksum() != nil {
				err = fmt.Errorf("table %d does not match its checksum", id)
			}
			if err != nil {
				return damaged(dir, err)
			}
		}
	}
	return nil
}

// DeleteBadger deletes the store in dir, which must not be open. The witness goes last, so that a store which is half
// deleted is still seen to be damaged.
func DeleteBadger(dir string) error {
	s := &Badger{dir: dir}
	for _, path := range []string{s.file(""), s.commitsDir(), string(s.witness())} {
		if err := os.RemoveAll(path); err != nil {
			return err
		}
	}
	return nil
}

// HasBadger reports whether dir holds a store.
func HasBadger(dir string) bool {
	_, err := os.Stat((&Badger{dir: dir}).commitsDir())
	return err == nil
}
