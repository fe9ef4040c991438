package windows

import "github.com/weir/weir/record"

// Envelope starts each message from a router to a windowed operator. It is encoded as a byte of flags, followed by the
// fields that are set.
type Envelope struct {
	// Span is the record's pane. For sessions, it runs from the message's first event to just after its last.
	Span Span
	// Provenance is what [keyed.Shuffle.AppendProvenance] gave, if the operator may have to refuse the record.
	Provenance []byte
}

const (
	hasSpan = 1 << iota
	hasProvenance
)

// Append encodes the envelope.
func (e Envelope) Append(dst []byte) []byte {
	flags := len(dst)
	dst = append(dst, 0)
	if e.Span != (Span{}) {
		dst[flags] |= hasSpan
		dst = e.Span.Append(dst)
	}
	if e.Provenance != nil {
		dst[flags] |= hasProvenance
		dst = record.AppendBytes(dst, e.Provenance)
	}
	return dst
}

// OpenEnvelope returns a message's envelope, and the rest of its payload.
func OpenEnvelope(payload []byte) (Envelope, []byte) {
	var e Envelope
	flags, rest := payload[0], payload[1:]
	if flags&hasSpan != 0 {
		e.Span = readSpan(rest)
		rest = rest[SpanBytes:]
	}
	if flags&hasProvenance != 0 {
		r := record.NewReader(rest)
		e.Provenance = r.Bytes()
		rest = r.Rest()
	}
	return e, rest
}
