package windows

import (
	"encoding/binary"
	"strings"

	"github.com/weir/weir/internal/engine/keyed"
)

const (
	cellsTable = "cells"
	// largeEntry is the size in bytes above which an entry is appended to, and kept decoded.
	largeEntry       = 1 << 10
	mostDecodedBytes = 32 << 20
)

// cellStore merges frames into the entries of tables, and decodes those entries.
//
// A small entry is always one frame. Rewriting a large one, such as a set of distinct values, for each message would
// take quadratic time. So new frames are appended to it, and it is rewritten only once it has doubled. A large entry
// that is emitted again and again is also kept decoded, so that only its new frames need merging. Whoever rewrites or
// deletes a large entry must call uncache.
type cellStore struct {
	Aggregation
	spec  *Spec
	frame []byte

	decoded      map[decodedKey]*decodedCell
	decodedBytes int
}

type decodedKey struct {
	table keyed.Table
	key   string
}

type decodedCell struct {
	cell   Cell
	merged int // how many bytes of the entry the cell holds
}

func newCellStore(spec *Spec, a Aggregation) *cellStore {
	return &cellStore{Aggregation: a, spec: spec, decoded: map[decodedKey]*decodedCell{}}
}

// worthCombining reports whether it pays to write frames and more as one frame, rather than one after the other.
func worthCombining(frames, more []byte) bool {
	return len(frames) <= largeEntry || hasDoubled(frames, more)
}

// hasDoubled reports whether what follows the first frame is as large as that frame.
func hasDoubled(frames, more []byte) bool {
	first, width := binary.Uvarint(frames)
	appended := len(frames) - width - int(first) + len(more)
	return appended >= int(first)
}

// add merges a frame into a key's entry.
func (s *cellStore) add(table keyed.Table, key keyed.Key, frame []byte) {
	stored, found := table.Get(key)
	if !found {
		table.Put(key, frame)
		return
	}
	if !worthCombining(stored, frame) {
		table.Append(key, frame)
		return
	}
	if len(stored) > largeEntry {
		s.uncache(table, key)
	}
	s.frame = s.Scratch.Combine(s.frame[:0], stored, frame)
	table.Put(key, s.frame)
}

// delete deletes a key's entry.
func (s *cellStore) delete(table keyed.Table, key keyed.Key) {
	s.uncache(table, key)
	table.Delete(key)
}

// decode returns the cell of a stored entry, valid until the next call.
func (s *cellStore) decode(table keyed.Table, key keyed.Key, stored []byte) Cell {
	if len(stored) <= largeEntry || s.spec.Emit == EmitClosed {
		s.Scratch.Load(stored, nil)
		return s.Scratch
	}
	cached := s.decoded[decodedKey{table, key.Text}]
	if cached == nil {
		if s.decodedBytes > mostDecodedBytes {
			s.uncacheAll()
		}
		cached = &decodedCell{cell: s.NewCell()}
		s.decoded[decodedKey{table, strings.Clone(key.Text)}] = cached
	}
	cached.cell.Merge(stored[cached.merged:])
	s.decodedBytes += len(stored) - cached.merged
	cached.merged = len(stored)
	return cached.cell
}

// isEmpty is [Cell.Empty], without the call where the answer is known.
func (s *cellStore) isEmpty(cell Cell) bool { return s.spec.Retracts && cell.Empty() }

func (s *cellStore) uncache(table keyed.Table, key keyed.Key) {
	if cached := s.decoded[decodedKey{table, key.Text}]; cached != nil {
		s.decodedBytes -= cached.merged
		delete(s.decoded, decodedKey{table, key.Text})
	}
}

func (s *cellStore) uncacheAll() {
	clear(s.decoded)
	s.decodedBytes = 0
}
