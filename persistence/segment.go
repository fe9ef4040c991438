package persistence

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/zeebo/xxh3"
)

// formatVersion is a byte that follows the data of every segment, and is itself followed by an 8-byte checksum.
// Segments of earlier versions have the same layout. Where the meaning of the data has changed, the step that owns the
// segment migrates it.
const formatVersion = 3

// Put writes a segment for a later commit to name. It may use the spare capacity of data. It does not wait for a
// [Remote], so its error may be that of an earlier put.
func (l *Ledger) Put(name string, data []byte) error {
	if remote, isRemote := l.store.(Remote); isRemote {
		return l.puts.start(remote, name, seal(data))
	}
	return l.store.Put(name, seal(data))
}

// PutTransient is [Ledger.Put] for a segment that will soon be deleted, such as output on its way to a sink.
func (l *Ledger) PutTransient(name string, data []byte) error {
	if store, ok := l.store.(TransientStore); ok {
		return store.PutTransient(name, seal(data))
	}
	return l.Put(name, data)
}

func seal(data []byte) []byte {
	data = append(data, formatVersion)
	return binary.LittleEndian.AppendUint64(data, xxh3.Hash(data))
}

// Get reads a segment and checks its checksum and version. It uses the memory of buffer if buffer is large enough.
func (l *Ledger) Get(name string, buffer []byte) ([]byte, error) {
	data, err := l.store.Get(name, buffer)
	isWhole := err == nil && matchesChecksum(data)
	if remote, isRemote := l.store.(Remote); isRemote && err == nil && !isWhole {
		data, err = remote.Refetch(name, buffer)
		isWhole = err == nil && matchesChecksum(data)
	}
	if errors.Is(err, ErrDamaged) {
		return nil, l.explainMissing(err)
	}
	if err != nil {
		return nil, err
	}
	if !isWhole {
		return nil, fmt.Errorf("%w: piece %s does not match its checksum; %s", ErrDamaged, name, AfterDamage)
	}
	end := len(data) - 8
	if version := data[end-1]; version < 1 || version > formatVersion {
		return nil, fmt.Errorf("%w: it is version %d, and the newest known is %d", ErrVersion, version, formatVersion)
	}
	return data[:end-1], nil
}

// explainMissing returns the failure of a put or a commit if there has been one. A segment that never arrived is no
// damage, and neither is one that a store has dropped with the commit that was to make it durable.
func (l *Ledger) explainMissing(damage error) error {
	l.moving.Lock()
	moveFailure := l.moveFailure
	l.moving.Unlock()
	if err := cmp.Or(l.AwaitPuts(), moveFailure); err != nil {
		return err
	}
	return fmt.Errorf("%w; %s", damage, AfterDamage)
}

func matchesChecksum(data []byte) bool {
	end := len(data) - 8
	return end >= 1 && xxh3.Hash(data[:end]) == binary.LittleEndian.Uint64(data[end:])
}

// ReadAt fills buffer with a range of a segment's data, and checks it against the [xxh3.Hash] that its writer kept, of
// which checksum is the low half.
func (l *Ledger) ReadAt(name string, offset int64, buffer []byte, checksum uint32) error {
	err := l.store.ReadAt(name, offset, buffer)
	isWhole := err == nil && uint32(xxh3.Hash(buffer)) == checksum
	if remote, isRemote := l.store.(Remote); isRemote && err == nil && !isWhole {
		var data []byte
		data, err = remote.Refetch(name, nil)
		if err == nil {
			err = CopyRange(buffer, data, name, offset)
		}
		isWhole = err == nil && uint32(xxh3.Hash(buffer)) == checksum
	}
	if errors.Is(err, ErrDamaged) {
		return l.explainMissing(err)
	}
	if err == nil && !isWhole {
		return fmt.Errorf("%w: piece %s does not match its checksum; %s", ErrDamaged, name, AfterDamage)
	}
	return err
}

// IsCommit reports whether a segment is one of a ledger's commits.
func IsCommit(name string) bool { return strings.HasPrefix(name, "commit-") }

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
