package plugin

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/weir/weir/record"
)

// ProtocolVersion is the version of docs/protocol.md that this package speaks. Compiled-in plugins get the same
// requests as programs do, so the two behave alike and share no memory with the engine.
const ProtocolVersion = 1

// The first byte of a request.
const (
	askDescribe = 'D'
	askPlan     = 'P'
	askOpen     = 'O'
	askNext     = 'N'
	askMap      = 'M'
	askWrite    = 'W'
	askReceive  = 'R'
	askTimers   = 'T'
	askTick     = 'K'
)

// The first byte of a reply.
const (
	replyDone  = 'd'
	replyError = 'e'
	replyFatal = 'f'
	replyCrash = 'c'
)

// The first byte of an effect, of which a reply has any number.
const (
	effectEmit   = 'E'
	effectRemove = 'R'
	effectDelete = 'D'
	effectReject = 'X'
	effectSave   = 'S'
)

// What a receiver says of the rest of its input.
const (
	inputGoesOn = iota
	inputCaughtUp
	inputEnded
)

const (
	// frameMark is no part of UTF-8, so a stray print is never taken for a frame.
	frameMark    = 0xF7
	largestFrame = 1 << 30
)

// WriteFrame writes a request or a reply to a program's stream.
func WriteFrame(w io.Writer, body []byte) error {
	if _, err := w.Write(binary.BigEndian.AppendUint32([]byte{frameMark}, uint32(len(body)))); err != nil {
		return err
	}
	_, err := w.Write(body)
	return err
}

// ReadFrame reads what [WriteFrame] wrote. Whatever stands before it goes to stray.
func ReadFrame(r *bufio.Reader, stray io.Writer) ([]byte, error) {
	for {
		if _, err := r.Peek(1); err != nil {
			return nil, err
		}
		text, _ := r.Peek(r.Buffered())
		if at := slices.Index(text, frameMark); at == 0 {
			break
		} else if at > 0 {
			text = text[:at]
		}
		_, _ = stray.Write(text)
		_, _ = r.Discard(len(text))
	}
	var head [5]byte
	if _, err := io.ReadFull(r, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[1:])
	if size > largestFrame {
		return nil, &Crash{Cause: fmt.Sprintf("it sent a frame of %d bytes, and the most is 1GiB", size)}
	}
	body := make([]byte, size)
	_, err := io.ReadFull(r, body)
	return body, err
}

func appendEffect(dst []byte, kind byte, index int) []byte {
	return binary.AppendUvarint(append(dst, kind), uint64(index))
}

func appendFields(dst []byte, fields []record.Field) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(fields)))
	for _, field := range fields {
		dst = record.AppendValue(record.AppendBytes(dst, field.Name), field.Value)
	}
	return dst
}

func readFields(dst []record.Field, r *record.Reader) []record.Field {
	for range r.Count() {
		dst = append(dst, record.Field{Name: r.Text(), Value: r.Value()})
	}
	return dst
}

// effect is one thing that a plugin did in a call. index is that of a record or a key in the request.
type effect struct {
	kind  byte
	timed bool
	index int
	timer int64
	// text is a row's name or a reason, and data is a row's fields or a state.
	text string
	data []byte
}

var errGarbled = &Crash{Cause: "its reply is garbled"}

// readEffects checks a whole reply, so that none of a bad one is acted on. Rejections count in records, and the
// other effects in subjects.
func readEffects(effects []effect, r *record.Reader, kinds string, records, subjects int) ([]effect, error) {
	var fields []record.Field
	for r.Len() > 0 {
		e, limit := effect{kind: r.Byte()}, subjects
		index := r.Uvarint()
		switch e.kind {
		case effectEmit:
			e.text = r.Text()
			rest := r.Rest()
			if fields = readFields(fields[:0], r); !sound(record.Object(fields), 0) {
				return nil, &Crash{Cause: "it emitted a row with text that is not UTF-8, a number that is none, or too many levels"}
			}
			e.data = rest[:len(rest)-r.Len()]
		case effectRemove:
			e.text = r.Text()
		case effectReject:
			e.text, limit = r.Text(), records
		case effectSave:
			if e.data, e.timed = r.Bytes(), r.Byte() != 0; e.timed {
				e.timer = r.Varint()
			}
		}
		if strings.IndexByte(kinds, e.kind) < 0 || index >= uint64(limit) {
			return nil, errGarbled
		}
		e.index = int(index)
		effects = append(effects, e)
	}
	if r.Err() != nil {
		return nil, errGarbled
	}
	return effects, nil
}

// sound reports whether a value keeps the promises that later steps rely on.
func sound(v record.Value, depth int) bool {
	if text, ok := v.AsText(); ok {
		return utf8.ValidString(text)
	}
	if _, whole := v.AsInt(); v.Kind() == record.KindNumber && !whole {
		var spelled [40]byte
		_, ok := record.ParseNumber(record.View(v.AppendJSON(spelled[:0], nil)))
		return ok
	}
	return depth <= record.MaxDepth &&
		!slices.ContainsFunc(v.Items(), func(item record.Value) bool { return !sound(item, depth+1) }) &&
		!slices.ContainsFunc(v.Fields(), func(f record.Field) bool { return !utf8.ValidString(f.Name) || !sound(f.Value, depth+1) })
}

func (e *effect) reason() error { return errors.New(strings.Clone(e.text)) }

// shaper gathers rows into a block for as long as they have the same fields.
type shaper struct {
	record.Block
	row []record.Field
}

// read sets row to some leading fields and then encoded ones, and reports whether it can join the block.
func (s *shaper) read(leading []record.Field, r *record.Reader) (fits bool) {
	s.row = record.Unique(readFields(append(s.row[:0], leading...), r))
	return s.Len == 0 || s.Len < record.BlockRows && s.shaped()
}

func (s *shaper) shaped() bool {
	return slices.EqualFunc(s.row, s.Fields, func(field record.Field, name string) bool { return field.Name == name })
}

// add adds the row that was last read.
func (s *shaper) add() {
	if s.Len == 0 && !s.shaped() {
		// Later steps may hold on to a list of fields.
		names := make([]string, len(s.row))
		for i, field := range s.row {
			names[i] = strings.Clone(field.Name)
		}
		s.Reset(names)
	}
	for i, field := range s.row {
		s.Columns[i] = append(s.Columns[i], field.Value)
	}
	s.Len++
}
