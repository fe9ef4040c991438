package persistence

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"
)

// Witness names a file with a number that says how far a store has come. Badger and JetStream both take damage to a log
// for the end of a write that a crash cut short, and open as of some earlier moment. A store that is behind its witness
// has done that.
//
// The number is written after what it counts is durable, and is not synced. So it may lag or be lost, but is never
// ahead.
type Witness string

// Read returns 0 if the file is missing or damaged.
func (w Witness) Read() uint64 {
	data, _ := os.ReadFile(string(w))
	if len(data) != 16 || xxh3.Hash(data[:8]) != binary.LittleEndian.Uint64(data[8:]) {
		return 0
	}
	return binary.LittleEndian.Uint64(data)
}

// Write replaces the number.
func (w Witness) Write(number uint64) error {
	if err := os.MkdirAll(filepath.Dir(string(w)), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(string(w), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	data := binary.LittleEndian.AppendUint64(nil, number)
	_, err = file.Write(binary.LittleEndian.AppendUint64(data, xxh3.Hash(data)))
	return errors.Join(err, file.Close())
}
