package nats

import (
	"bytes"
	"fmt"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// message is one row's bytes.
type message struct {
	// place counts the rows before it in its delivery.
	place int
	body  []byte
}

// encoder writes each row as a small file of its own, which is how the receiver reads a message.
type encoder struct {
	writing *spi.Writing
	// reused is set where nothing starts a file.
	reused  spi.Encoder
	longest int

	row      record.Block
	arena    []byte
	messages []message
}

func newEncoder(writing *spi.Writing, options spi.WriteOptions, longest int) *encoder {
	e := &encoder{writing: writing, longest: longest}
	if options.Encoding == "" && (options.Format == "json" || options.Format == "lines") {
		e.reused = writing.NewEncoder()
	}
	return e
}

// encode returns messages that are valid until its next call.
func (e *encoder) encode(d *spi.Delivery) ([]message, []spi.RefusedRow) {
	var refused []spi.RefusedRow
	var reason error
	reject := func(_ int, err error) { reason = err }
	e.arena, e.messages = e.arena[:0], e.messages[:0]
	place := 0
	for n, block := range d.Blocks {
		for row := range block.Len {
			format, start := e.reused, len(e.arena)
			if format == nil {
				format = e.writing.NewEncoder()
			}
			e.row.Take(block, []int32{int32(row)})
			reason = nil
			e.arena = format.Append(e.arena, &e.row, reject)
			body := e.arena[start:]
			if !bytes.HasSuffix(body, []byte("\x00\n")) { // which is one character in UTF-16
				body = bytes.TrimSuffix(body, []byte("\n"))
			}
			if reason == nil && len(body) > e.longest {
				reason = fmt.Errorf("the message has %d bytes, and the server takes at most %d", len(body), e.longest)
			}
			if reason == nil {
				e.messages = append(e.messages, message{place + row, body})
			} else {
				refused = append(refused, spi.RefusedRow{Block: n, Row: row, Reason: reason})
			}
		}
		place += block.Len
	}
	return e.messages, refused
}
