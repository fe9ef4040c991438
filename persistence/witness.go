package persistence

import (
	"encoding/binary"
	"errors"
	"os"
	"path/filepath"

	"github.com/zeebo/xxh3"
)

// Witness is the path of a file that records how far a store has come, as one number. Badger and JetStream both mistake
// a damaged log for a write that a crash cut short, and silently open as of some earlier moment. A store that is behind
// its witness has lost data in that way.
//
// The number is written only after the data that it counts is durable, and the file is not synced. So a witness may lag
// or be lost, but is never ahead of a healthy store.
type Witness string

// Read returns the number, or 0 if the file is missing or damaged.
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
