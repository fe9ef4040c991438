// Package flumeagent runs real Flume agents for tests, and plays one in those that have no Java or need a broken
// sender. It shares no code with the receiver.
package flumeagent

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
)

// Event is a Flume event.
type Event struct {
	Headers map[string]string `avro:"headers"`
	Body    []byte            `avro:"body"`
}

// Events makes an event of each body.
func Events[S ~string | ~[]byte](bodies ...S) []Event {
	events := make([]Event, len(bodies))
	for i, body := range bodies {
		events[i].Body = []byte(body)
	}
	return events
}

// Frame puts content into a frame, in buffers of the given size.
func Frame(serial uint32, content []byte, size int) []byte {
	out := binary.BigEndian.AppendUint32(make([]byte, 0, len(content)+len(content)/size*4+12), serial)
	out = binary.BigEndian.AppendUint32(out, uint32((len(content)+size-1)/size))
	for buffer := range slices.Chunk(content, size) {
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(buffer))), buffer...)
	}
	return out
}

// BufferBytes is the size of Java's buffers.
const BufferBytes = 8 << 10

// ReadFrame returns a frame's serial number and content.
func ReadFrame(r io.Reader) (serial uint32, content []byte, err error) {
	var head [2]uint32
	err = binary.Read(r, binary.BigEndian, &head)
	for n := head[1]; n > 0 && err == nil; n-- {
		var size uint32
		if err = binary.Read(r, binary.BigEndian, &size); err == nil {
			start := len(content)
			content = append(content, make([]byte, size)...)
			_, err = io.ReadFull(r, content[start:])
		}
	}
	return head[0], content, err
}

// ErrFailed is the status FAILED.
var ErrFailed = errors.New("the source answered FAILED")

// AvroSink pushes events as Flume's avro sink does.
type AvroSink struct {
	Address string

	conn   net.Conn
	serial uint32
}

// Append returns nil if the events were acknowledged. After any error but [ErrFailed], the next call connects anew.
func (s *AvroSink) Append(ctx context.Context, events []Event) (err error) {
	first := s.conn == nil
	if first {
		if s.conn, err = new(net.Dialer).DialContext(ctx, "tcp", s.Address); err != nil {
			return err
		}
	}
	conn := s.conn
	spare := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer func() {
		if !spare() { // the connection is closed, even if the call got through
			s.Close()
		}
	}()
	s.serial++
	var answer []byte
	if _, err = conn.Write(Frame(s.serial, Call(first, events), BufferBytes)); err == nil {
		_, answer, err = ReadFrame(bufio.NewReaderSize(conn, 64))
	}
	if err != nil {
		s.Close()
		return err
	}
	if answer[len(answer)-1] != 0 {
		return ErrFailed
	}
	return nil
}

// Close ends the connection, if there is one.
func (s *AvroSink) Close() {
	if s.conn != nil {
		_ = s.conn.Close()
		s.conn = nil
	}
}
