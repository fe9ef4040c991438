// Package flumeagent runs real Flume agents for tests, and plays one in those that have no Java or need a broken
// sender. It shares no code with the receiver, and carries no promise to other modules.
package flumeagent

import (
	"bufio"
	"context"
	"crypto/md5"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"

	"github.com/hamba/avro/v2"
)

// Event is a Flume event.
type Event struct {
	Headers map[string]string
	Body    []byte
}

// Events makes an event of each body.
func Events[S ~string | ~[]byte](bodies ...S) []Event {
	events := make([]Event, len(bodies))
	for i, body := range bodies {
		events[i].Body = []byte(body)
	}
	return events
}

// WriteEvents encodes an array of events.
func WriteEvents(w *avro.Writer, events []Event) {
	if len(events) > 0 {
		w.WriteLong(int64(len(events)))
	}
	for _, event := range events {
		for name, value := range event.Headers {
			w.WriteLong(1)
			w.WriteString(name)
			w.WriteString(value)
		}
		w.WriteLong(0)
		w.WriteBytes(event.Body)
	}
	w.WriteLong(0)
}

// ReadEvents decodes what [WriteEvents] wrote.
func ReadEvents(r *avro.Reader) (events []Event) {
	for count := r.ReadLong(); count > 0; count = r.ReadLong() {
		for range count {
			event := Event{Headers: map[string]string{}}
			for r.ReadLong() > 0 {
				event.Headers[r.ReadString()] = r.ReadString()
			}
			event.Body = r.ReadBytes()
			events = append(events, event)
		}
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

// protocol is as much of Flume's as [Call] uses.
const protocol = `{"protocol":"AvroSourceProtocol","namespace":"org.apache.flume.source.avro","types":[` +
	`{"type":"enum","name":"Status","symbols":["OK","FAILED","UNKNOWN"]},{"type":"record","name":"AvroFlumeEvent","fields":[` +
	`{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}],"messages":{"appendBatch":{` +
	`"request":[{"name":"events","type":{"type":"array","items":"AvroFlumeEvent"}}],"response":"Status"}}}`

// Handshake returns what comes before a connection's first call. It spells the protocol out, since a real source
// ignores a call from a client whose hash it does not know.
func Handshake() []byte {
	hash := md5.Sum([]byte(protocol))
	w := avro.NewWriter(nil, 512)
	_, _ = w.Write(hash[:])
	w.WriteLong(1)
	w.WriteString(protocol)
	_, _ = w.Write(hash[:]) // a guess at the source's
	w.WriteLong(0)          // no metadata
	return w.Buffer()
}

// Call encodes a call of appendBatch, after a handshake if it is a connection's first.
func Call(first bool, events []Event) []byte {
	w := avro.NewWriter(nil, 512)
	if first {
		_, _ = w.Write(Handshake())
	}
	w.WriteLong(0)
	w.WriteString("appendBatch")
	WriteEvents(w, events)
	return w.Buffer()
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
