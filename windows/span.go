package windows

import (
	"cmp"
	"encoding/binary"

	"github.com/weir/weir/internal/engine/keyed"
)

// Span is the times [Start, End).
type Span struct{ Start, End int64 }

// SpanBytes is the size of an encoded span.
const SpanBytes = 16

// Instant returns the span that holds only t.
func Instant(t int64) Span { return Span{t, t + 1} }

// Aligned returns the span that holds t, when time is cut at the multiples of width.
func Aligned(t, width int64) Span {
	start := t - (t%width+width)%width
	return Span{start, start + width}
}

// Has reports whether t is in the span.
func (s Span) Has(t int64) bool { return s.Start <= t && t < s.End }

func (s Span) overlaps(other Span) bool { return s.Start < other.End && other.Start < s.End }

// Cover returns the shortest span that holds both spans.
func (s Span) Cover(other Span) Span { return Span{min(s.Start, other.Start), max(s.End, other.End)} }

// Append encodes the span. The encoding is stored, in state and in row IDs.
func (s Span) Append(dst []byte) []byte {
	dst = binary.LittleEndian.AppendUint64(dst, uint64(s.Start))
	return binary.LittleEndian.AppendUint64(dst, uint64(s.End))
}

// Table returns the ID of the span's table in the series that has this name.
func (s Span) Table(name string) keyed.TableID {
	return keyed.TableID{Name: name, Start: s.Start, End: s.End}
}

func readSpan(b []byte) Span {
	return Span{int64(binary.LittleEndian.Uint64(b)), int64(binary.LittleEndian.Uint64(b[8:]))}
}

// compareSpans orders spans as they close: by End, and then by Start.
func compareSpans(a, b Span) int {
	return cmp.Or(cmp.Compare(a.End, b.End), cmp.Compare(a.Start, b.Start))
}
