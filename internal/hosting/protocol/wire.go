package protocol

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/weir/weir/record"
)

// Version is the version of the protocol.
const Version = 1

// The first byte of a request.
const (
	AskDescribe = 'D'
	AskPlan     = 'P'
	AskOpen     = 'O'
	AskNext     = 'N'
	AskMap      = 'M'
	AskWrite    = 'W'
	AskReceive  = 'R'
	AskTimers   = 'T'
	AskTick     = 'K'
)

// The first byte of a reply.
const (
	ReplyDone  = 'd'
	ReplyError = 'e'
	ReplyFatal = 'f'
	ReplyCrash = 'c'
)

// The first byte of an effect, of which a reply has any number.
const (
	EffectEmit   = 'E'
	EffectRemove = 'R'
	EffectDelete = 'D'
	EffectReject = 'X'
	EffectSave   = 'S'
)

// What a receiver says of the rest of its input.
const (
	InputGoesOn = iota
	InputCaughtUp
	InputEnded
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

// ReadFrame reads what [WriteFrame] wrote. Any bytes before the frame go to stray.
func ReadFrame(r *bufio.Reader, stray io.Writer) ([]byte, error) {
	for {
		if _, err := r.Peek(1); err != nil {
			return nil, err
		}
		text, _ := r.Peek(r.Buffered())
		at := slices.Index(text, frameMark)
		if at == 0 {
			break
		}
		if at > 0 {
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

// AppendEffect appends the start of an effect.
func AppendEffect(dst []byte, kind byte, index int) []byte {
	return binary.AppendUvarint(append(dst, kind), uint64(index))
}

func appendFields(dst []byte, fields []record.Field) []byte {
	dst = binary.AppendUvarint(dst, uint64(len(fields)))
	for _, field := range fields {
		dst = record.AppendValue(record.AppendBytes(dst, field.Name), field.Value)
	}
	return dst
}

// AppendEmit appends the effect that gives a row, for the record or key with an index in the request.
func AppendEmit(dst []byte, index int, name string, fields []record.Field) []byte {
	return appendFields(record.AppendBytes(AppendEffect(dst, EffectEmit, index), name), fields)
}

// AppendReject appends the effect that makes a dead letter.
func AppendReject(dst []byte, index int, reason error) []byte {
	return record.AppendBytes(AppendEffect(dst, EffectReject, index), reason.Error())
}

// Crash is a panic, exit, hang or garbled reply: a plugin's own fault, which a record may have brought about.
type Crash struct {
	Cause string
	// Hung says that the plugin did not answer in time.
	Hung bool
}

func (c *Crash) Error() string { return "the plugin failed: " + c.Cause }

// JSONValue returns a value as encoding/json writes it, and panics if encoding/json cannot write the value.
func JSONValue(value any) record.Value {
	text, err := json.Marshal(value)
	v, parseErr := record.ParseJSON(string(text))
	if err != nil || parseErr != nil {
		panic(fmt.Errorf("a field cannot hold this %T: %w", value, errors.Join(err, parseErr)))
	}
	return v
}
