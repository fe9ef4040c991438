package flume

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/weir/weir/receivers/internal/credentials"
	"github.com/weir/weir/receivers/internal/peers"
	"github.com/weir/weir/record"
)

const (
	headerBytes = 1 << 20
	mostHeaders = 4096
	// brokenHeaders is a count that only a broken sender has. It bounds the work on a call that holds nothing.
	brokenHeaders = 1 << 20
	// noteBytes is at least what holding a header's name or value costs beyond its text.
	noteBytes = 8
)

// readEvent gives the peer the next event, which is a map of headers and a body under either protocol.
func readEvent(f *frame, p *peers.Peer, withHeaders bool) error {
	count, size := 0, int64(0)
	tooMany := func() bool { return count > mostHeaders || size > headerBytes-noteBytes }
	for range f.items {
		if count++; count > brokenHeaders {
			f.fail(fmt.Errorf("an event has over %d headers", brokenHeaders))
		}
		for range 2 {
			length := f.length()
			if size += int64(length) + noteBytes; !withHeaders || tooMany() {
				f.skip(length)
			} else if err := p.Note(f, length); err != nil {
				return err
			}
		}
	}
	length := f.length()
	err := f.err
	switch {
	case err != nil:
	case withHeaders && tooMany():
		err = p.Refuse(f, length, "the event has over 4096 headers, or over 1MiB of them; without `meta` it would be read")
	default:
		err = p.Body(f, length)
	}
	if err != nil {
		return err
	}
	return p.End()
}

// readEvents reads an array of events, and returns how many it had.
func readEvents(f *frame, p *peers.Peer, withHeaders bool) (count int, err error) {
	for range f.items {
		if err := readEvent(f, p, withHeaders); err != nil {
			return count, err
		}
		count++
	}
	return count, f.err
}

// explained gives the way on from a batch that is too large.
func explained(err error, inbox *peers.Inbox) error {
	if errors.Is(err, peers.ErrTooMuch) {
		return fmt.Errorf("a batch holds over %s; lower the sink's batch-size, or raise `max_call`", humanize.IBytes(uint64(inbox.Limit-headerBytes)))
	}
	return err
}

// newHeaders returns a function that makes an object of names and values in turn, valid until its next call.
func newHeaders() func(notes [][]byte) record.Value {
	var fields []record.Field
	var screen credentials.Screen
	return func(notes [][]byte) record.Value {
		clear(fields)
		for fields = fields[:0]; len(notes) >= 2; notes = notes[2:] {
			fields = screen.Append(fields, record.View(notes[0]), record.Text(record.View(notes[1])))
		}
		return record.Object(record.Unique(fields))
	}
}
