package nats

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Trace is what a reader or writer knows of a stream, to tell it from a later one of the same name.
//
// The creation time alone will not do. A server before 2.15 replaces it with the time of its own start when the stream
// is edited, and shows that after its next start. Messages keep their times, and all those of a stream that was made
// anew are later than any of the old one.
type Trace struct {
	// Created is the stream's creation time as last seen, in Unix nanoseconds.
	Created int64
	// Next is a sequence that the stream had come up to: its next message would get this or a later one.
	Next uint64
	// Stored is a time by which all messages before Next were stored, in Unix nanoseconds, or 0 if that is not known.
	Stored int64
}

// IsOf reports whether a stream is the one of the trace. A stream that has come as far, and has no message from before
// Next, passes for it: none of its messages can be mistaken for another.
func (t Trace) IsOf(info *jetstream.StreamInfo) bool {
	state := info.State
	switch {
	case t.Created == info.Created.UnixNano():
		return true
	case state.Msgs == 0 || state.FirstSeq >= t.Next:
		return state.LastSeq+1 >= t.Next
	case t.Stored != 0:
		return !state.FirstTime.After(time.Unix(0, t.Stored))
	}
	return state.FirstTime.Before(info.Created) // It was not made when it says.
}

// TraceAt returns the trace of a stream at a sequence.
func TraceAt(info *jetstream.StreamInfo, next uint64) Trace {
	trace := Trace{Created: info.Created.UnixNano(), Next: next}
	if last := info.State.LastTime; last.Unix() > 0 {
		trace.Stored = last.UnixNano()
	}
	return trace
}
