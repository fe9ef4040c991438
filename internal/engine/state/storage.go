package state

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// Reader gives a state what has been stored of it.
type Reader interface {
	// Manifests returns those of all the step's operators, by rising sequence.
	Manifests() []Manifest
	// ReadAt fills buffer from a segment, which may be one that is not committed yet. It fails unless the bytes have
	// the checksum, which is the low half of their xxh3.
	ReadAt(segment string, offset int64, buffer []byte, checksum uint32) error
}

// Writer stores a state. A table's methods cannot return an error, so a writer that fails must panic.
type Writer interface {
	// WriteSegment stores data, which it does not keep, and returns its name.
	WriteSegment(data []byte) string
	// Discard deletes a segment that no manifest has named.
	Discard(segment string)
	// Put adds a manifest to the next commit, in place of any with the same sequence and groups.
	Put(m Manifest)
	// Delete takes a manifest out with the next commit. A segment goes when no manifest of any operator names it.
	Delete(m Manifest)
}

// MemoryStorage is the [Reader] and [Writer] of all of a step's operators, for tests. Whatever is put is committed at
// once, so all operators must be opened before any commits.
type MemoryStorage struct {
	segments  map[string][]byte
	manifests map[manifestKey]Manifest
	written   int
}

type manifestKey struct {
	sequence uint64
	groups   Groups
}

// NewMemoryStorage returns the storage of an empty state.
func NewMemoryStorage() *MemoryStorage {
	return &MemoryStorage{segments: map[string][]byte{}, manifests: map[manifestKey]Manifest{}}
}

// Manifests implements [Reader].
func (m *MemoryStorage) Manifests() []Manifest {
	return slices.SortedFunc(maps.Values(m.manifests), func(a, b Manifest) int {
		return cmp.Or(cmp.Compare(a.Sequence, b.Sequence), slices.Compare(a.Groups[:], b.Groups[:]))
	})
}

// ReadAt implements [Reader].
func (m *MemoryStorage) ReadAt(segment string, offset int64, buffer []byte, checksum uint32) error {
	data := m.segments[segment]
	copy(buffer, data[min(int(offset), len(data)):])
	if checksumOf(buffer) != checksum {
		return fmt.Errorf("segment %q lacks the %d bytes at %d", segment, len(buffer), offset)
	}
	return nil
}

// WriteSegment implements [Writer].
func (m *MemoryStorage) WriteSegment(data []byte) string {
	m.written++
	name := strconv.Itoa(m.written)
	m.segments[name] = bytes.Clone(data)
	return name
}

// Discard implements [Writer].
func (m *MemoryStorage) Discard(segment string) { delete(m.segments, segment) }

// Put implements [Writer].
func (m *MemoryStorage) Put(manifest Manifest) {
	m.manifests[manifestKey{manifest.Sequence, manifest.Groups}] = manifest
}

// Delete implements [Writer].
func (m *MemoryStorage) Delete(manifest Manifest) {
	delete(m.manifests, manifestKey{manifest.Sequence, manifest.Groups})
}

// Collect deletes the segments that no manifest names. Every operator must have committed.
func (m *MemoryStorage) Collect() {
	named := map[string]bool{}
	for _, manifest := range m.manifests {
		named[manifest.Segment] = true
	}
	maps.DeleteFunc(m.segments, func(name string, _ []byte) bool { return !named[name] })
}
