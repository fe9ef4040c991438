package persistence

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"
)

// formatVersion is a byte that follows the data of every segment, and is itself followed by an 8-byte checksum.
// Segments of earlier versions have the same layout. Where the meaning of the data has changed, the step that owns the
// segment migrates it.
const formatVersion = 3

// Put writes a segment for a later commit to name. It may use the spare capacity of data.
func (l *Ledger) Put(name string, data []byte) error {
	data = append(data, formatVersion)
	return l.store.Put(name, binary.LittleEndian.AppendUint64(data, xxh3.Hash(data)))
}

// Get reads a segment and checks its checksum and version. It uses the memory of buffer if buffer is large enough.
func (l *Ledger) Get(name string, buffer []byte) ([]byte, error) {
	data, err := l.store.Get(name, buffer)
	if errors.Is(err, ErrDamaged) {
		return nil, fmt.Errorf("%w; %s", err, AfterDamage)
	}
	if err != nil {
		return nil, err
	}
	end := len(data) - 8
	if end < 1 || xxh3.Hash(data[:end]) != binary.LittleEndian.Uint64(data[end:]) {
		return nil, fmt.Errorf("%w: piece %s does not match its checksum; %s", ErrDamaged, name, AfterDamage)
	}
	if version := data[end-1]; version < 1 || version > formatVersion {
		return nil, fmt.Errorf("%w: it is version %d, and the newest known is %d", ErrVersion, version, formatVersion)
	}
	return data[:end-1], nil
}

// ReadAt fills buffer with a range of a segment's data, and checks it against the [xxh3.Hash] that its writer kept, of
// which checksum is the low half.
func (l *Ledger) ReadAt(name string, offset int64, buffer []byte, checksum uint32) error {
	err := l.store.ReadAt(name, offset, buffer)
	if errors.Is(err, ErrDamaged) {
		return fmt.Errorf("%w; %s", err, AfterDamage)
	}
	if err == nil && uint32(xxh3.Hash(buffer)) != checksum {
		return fmt.Errorf("%w: piece %s does not match its checksum; %s", ErrDamaged, name, AfterDamage)
	}
	return err
}

// Discard deletes a segment that was put, and that no commit has named or will name.
func (l *Ledger) Discard(name string) error { return l.store.Delete([]string{name}) }

// CopyRange is [Store.ReadAt] for a store that has a segment's data at hand.
func CopyRange(buffer, data []byte, name string, offset int64) error {
	if offset+int64(len(buffer)) > int64(len(data)) {
		return fmt.Errorf("%w: piece %s is missing or cut short", ErrDamaged, name)
	}
	copy(buffer, data[offset:])
	return nil
}
