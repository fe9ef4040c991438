package state

import (
	"encoding/binary"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// Manifest says what a segment holds for some key groups, and what else has happened to their tables.
//
// The manifests that have a key group tell its history, in order of sequence. The groups of a manifest are all among
// those of a later one, or else none is: an operator that takes over some of a manifest's groups replaces it with a copy
// for only those. Several manifests then name one segment.
type Manifest struct {
	Sequence uint64
	Groups   Groups
	// Segment is empty if the manifest needs none.
	Segment string
	// Data is the size of the segment and the [Size] of the operator's state, as uvarints, and then records.
	Data []byte
}

// Size is how much state there is.
type Size struct{ Keys, Bytes int64 }

// SizeOf returns the size of a step's state, given all its manifests.
func SizeOf(manifests []Manifest) (total Size) {
	var counted Groups
	for i := len(manifests) - 1; i >= 0; i-- {
		if m := manifests[i]; !counted.Overlaps(m.Groups) {
			counted = counted.Union(m.Groups)
			header, _ := readHeader(m.Data)
			total.Keys += header.Keys
			total.Bytes += header.Bytes
		}
	}
	return total
}

type header struct {
	segmentBytes int64
	Size
}

func (h header) appendTo(dst []byte) []byte {
	return appendNumbers(dst, h.segmentBytes, h.Keys, h.Bytes)
}

func readHeader(data []byte) (h header, records record.Reader) {
	r := record.NewReader(data)
	h.segmentBytes = int64(r.Uvarint())
	h.Keys = int64(r.Uvarint())
	h.Bytes = int64(r.Uvarint())
	return h, r
}

// A record is its kind, a key group or allGroups, and a body with its length. It is about the table that the last
// kindTable has named. These numbers are stored.
const (
	kindTable  = iota + 1 // name, start, end, time of the last change: the table exists
	kindDrop              // the table is deleted
	kindUnmark            // the marks of all earlier manifests are void
	kindClear             // the part's slices are deleted
	kindLog               // a slice: one more log
	kindRun               // runs kept, marked, a piece: a run that replaces the part's logs and its other runs
	kindPiece             // a piece: more of the last run
	kindSize              // entries and bytes of the part

	// allGroups stands for those of the manifest.
	allGroups = keyed.KeyGroups
)

func appendNumbers(dst []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, uint64(n))
	}
	return dst
}

func appendRecord(dst []byte, kind, group byte, body []byte) []byte {
	return record.AppendBytes(append(dst, kind, group), body)
}

func appendTableID(dst []byte, id keyed.TableID, changed int64) []byte {
	dst = record.AppendBytes(dst, id.Name)
	for _, n := range [...]int64{id.Start, id.End, changed} {
		dst = binary.AppendVarint(dst, n)
	}
	return dst
}

func appendSlice(dst []byte, s *slice) []byte {
	dst = appendNumbers(dst, int64(s.offset), int64(s.length))
	return binary.LittleEndian.AppendUint32(dst, s.checksum)
}

func readSlice(r *record.Reader, in *segment) slice {
	s := slice{segment: in, offset: int(r.Uvarint()), length: int(r.Uvarint())}
	if checksum := r.Next(4); len(checksum) == 4 {
		s.checksum = binary.LittleEndian.Uint32(checksum)
	}
	return s
}

func appendPiece(dst []byte, p *piece) []byte {
	return appendSlice(appendNumbers(dst, int64(p.first), p.bytes), &p.index)
}

func readPiece(r *record.Reader, in *segment) *piece {
	return &piece{first: uint32(r.Uvarint()), bytes: int64(r.Uvarint()), index: readSlice(r, in)}
}

// narrowed returns a copy of the manifest for some of its groups, which bear their share of the segment.
func (m Manifest) narrowed(to Groups) Manifest {
	h, records := readHeader(m.Data)
	h.segmentBytes = h.segmentBytes * int64(to.Len()) / int64(m.Groups.Len())
	data := h.appendTo(nil)
	for records.Len() > 0 {
		kind, group, body := records.Byte(), records.Byte(), records.Bytes()
		// The size of an undivided table counts the other groups too.
		if group == allGroups && kind != kindSize || group != allGroups && to.Has(group) {
			data = appendRecord(data, kind, group, body)
		}
	}
	return Manifest{Sequence: m.Sequence, Groups: to, Segment: m.Segment, Data: data}
}
