package state

import (
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	// segmentBytes is about the most that a segment holds. It fits one message of NATS, and is what a node has to fetch
	// in order to read anything of it.
	segmentBytes = 1000 << 10
	// sliceBytes is the size from which a log or a run goes on in another slice.
	sliceBytes = segmentBytes / 2
)

// segment is one operator's hold on a stored segment.
type segment struct {
	// manifest has only the segment's name until it is committed, and not even that while the segment is being filled.
	manifest Manifest
	// groups are the state's own among those of the manifest.
	groups Groups
	// bytes is the operator's share of the segment's size.
	bytes int64
	// users counts the slices in use.
	users int
	// tables has those that the manifest names, less those that compaction has dealt with.
	tables []*table
}

func (s *segment) isCommitted() bool { return s.manifest.Sequence != 0 }

func (s *segment) weight() int64 { return s.bytes + int64(len(s.manifest.Data)) }

// segments packs slices into segments, reads them back, and knows which segments are still needed.
type segments struct {
	reader Reader
	writer Writer
	groups Groups

	// committed and fresh are oldest first. The fresh ones have been written since the last commit.
	committed, fresh []*segment
	// filling is the last of the fresh ones if it is still in buffer.
	filling *segment
	buffer  []byte
	// unused has those that have lost their last user.
	unused []*segment

	// weight is that of the committed ones, and written counts the bytes of the fresh ones.
	weight, written int64
	// sequence is that of the last manifest.
	sequence uint64
	// foreign says that the last manifest is not for exactly the state's key groups.
	foreign bool
	// credit is how many bytes compaction may write.
	credit int64
}

func checksumOf(data []byte) uint32 { return uint32(xxh3.Hash(data)) }

// write stores data, and returns the slice of its last bytes, from checked on.
func (s *segments) write(data []byte, checked int) slice {
	if len(s.buffer)+len(data) > segmentBytes {
		s.flush()
	}
	if s.filling == nil {
		s.filling = &segment{groups: s.groups}
		s.fresh = append(s.fresh, s.filling)
	}
	tail := data[checked:]
	written := slice{segment: s.filling, offset: len(s.buffer) + checked, length: len(tail), checksum: checksumOf(tail)}
	s.buffer = append(s.buffer, data...)
	s.filling.users++
	s.filling.bytes += int64(len(data))
	s.written += int64(len(data))
	return written
}

// flush ends the segment that is being filled.
func (s *segments) flush() {
	if s.filling == nil {
		return
	}
	s.filling.manifest.Segment = s.writer.WriteSegment(s.buffer)
	s.filling = nil
	s.buffer = reuse(s.buffer)
}

// reuse empties a buffer, and lets go of one that a huge value has stretched.
func reuse(buffer []byte) []byte {
	if cap(buffer) > 4*segmentBytes {
		return nil
	}
	return buffer[:0]
}

// read returns a slice's bytes in new memory.
func (s *segments) read(at *slice) []byte {
	if at.segment == s.filling {
		return slices.Clone(s.buffer[at.offset : at.offset+at.length])
	}
	data := make([]byte, at.length)
	if err := s.reader.ReadAt(at.segment.manifest.Segment, int64(at.offset), data, at.checksum); err != nil {
		panic(err)
	}
	return data
}

// retain counts a part's slices as in use.
func (s *segments) retain(p *part) {
	for used := range p.slices() {
		used.segment.users++
	}
}

// release takes a part's logs from it, and all its runs but the oldest few.
func (s *segments) release(p *part, keptRuns int) {
	released := part{runs: p.runs[keptRuns:], logs: p.logs}
	for used := range released.slices() {
		used.segment.users--
		if used.segment.users == 0 {
			s.unused = append(s.unused, used.segment)
		}
	}
	p.runs = slices.Delete(p.runs, keptRuns, len(p.runs))
	p.logs = nil
	p.loggedMarks = 0
}

// discardUnused deletes the fresh segments that nothing uses any more, so that a long epoch with many evictions does not
// fill the disk. No loop may be under way.
func (s *segments) discardUnused() {
	isGarbage := func(unused *segment) bool { return unused.users == 0 && unused != s.filling && !unused.isCommitted() }
	if !slices.ContainsFunc(s.unused, isGarbage) {
		return
	}
	for _, fresh := range s.fresh {
		if isGarbage(fresh) {
			s.writer.Discard(fresh.manifest.Segment)
		}
	}
	s.fresh = slices.DeleteFunc(s.fresh, isGarbage)
	s.unused = slices.DeleteFunc(s.unused, isGarbage)
}
