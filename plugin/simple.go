package plugin

import (
	"errors"
	"io"
	"reflect"
	"time"

	"github.com/weir/weir/internal/hosting"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Emit passes on one record that a transform makes.
type Emit func(fields ...record.Field)

// RegisterTransform adds a step whose options are the struct T (see [Option]), and whose method
//
//	Transform(Record, Emit) error
//
// emits none, one or several records for each that it gets. It keeps nothing between them. An error makes a dead
// letter of the record, in place of what was emitted for it, unless it is [Fatal]. *T may also be a [Checker], an
// [Opener] and an io.Closer.
func RegisterTransform[T any, P interface {
	*T
	Transform(Record, Emit) error
}](name, summary string) {
	hosting.Define(name, spi.KindTransform, summary, func() (any, hosting.Handler) {
		options := P(new(T))
		return options, transformHandler(options.Transform)
	})
}

type transformHandler func(Record, Emit) error

func (h transformHandler) Handle(reply []byte, _ byte, r *record.Reader) ([]byte, error) {
	var block record.Block
	r.Block(&block)
	var row int
	emit := func(fields ...record.Field) { reply = protocol.AppendEmit(reply, row, "", fields) }
	for row = range block.Len {
		before := len(reply)
		if err := h(Record{&block, row}, emit); spi.IsFatal(err) {
			return nil, err
		} else if err != nil {
			reply = protocol.AppendReject(reply[:before], row, err)
		}
	}
	return reply, nil
}

// RegisterReceiver adds a receiver whose options are the struct T (see [Option]), and whose method
//
//	Next(position *S) ([]record.Field, error)
//
// returns the record at a position and moves the position past it. The position starts as the zero S and is committed
// with the job's state, like that of [RegisterActor], so each record counts exactly once. After a fault it goes back,
// and Next must go by it.
//
// Next does not wait for input. It returns [ErrCaughtUp] if there is none for now, and [io.EOF] at the end. An error
// from [BadRecord] is a dead letter, and must move the position too. After any other, the engine waits and tries
// again. *T may also be a [Checker], an [Opener] and an io.Closer.
func RegisterReceiver[T, S any, P interface {
	*T
	Next(position *S) ([]record.Field, error)
}](name, summary string) {
	mustBeStorable(name, reflect.TypeFor[S]())
	hosting.Define(name, spi.KindReceiver, summary, func() (any, hosting.Handler) {
		options := P(new(T))
		return options, receiverHandler[S](options.Next)
	})
}

type receiverHandler[S any] func(position *S) ([]record.Field, error)

func (h receiverHandler[S]) Handle(reply []byte, _ byte, r *record.Reader) ([]byte, error) {
	const longestRead = 50 * time.Millisecond
	var position S
	most := r.Uvarint()
	if err := readState(r.Bytes(), &position); err != nil {
		return nil, err
	}
	var effects []byte
	input, started := byte(protocol.InputGoesOn), time.Now()
	for n := uint64(0); n < most && input == protocol.InputGoesOn && len(effects) < spi.ChunkBytes && time.Since(started) < longestRead; n++ {
		switch fields, err := h(&position); {
		case err == nil:
			effects = protocol.AppendEmit(effects, 0, "", fields)
		case IsBadRecord(err):
			effects = protocol.AppendReject(effects, 0, err)
		case errors.Is(err, spi.ErrCaughtUp):
			input = protocol.InputCaughtUp
		case err == io.EOF: //nolint:errorlint // a wrapped EOF is a fault
			input = protocol.InputEnded
		default:
			return nil, err
		}
	}
	saved, err := appendState(nil, &position)
	return append(record.AppendBytes(append(reply, input), saved), effects...), err
}

// RegisterSink adds a sink whose options are the struct T (see [Option]), and whose method
//
//	Write(Record) error
//
// gets each committed row at least once. If *T has a method `Flush() error`, rows count as written once that returns,
// and otherwise once Write does. An error from [BadRecord] makes a dead letter. After any other, the engine waits and
// gives the rows again. *T may also be a [Checker], an [Opener] and an io.Closer.
func RegisterSink[T any, P interface {
	*T
	Write(Record) error
}](name, summary string) {
	hosting.Define(name, spi.KindSink, summary, func() (any, hosting.Handler) {
		options := P(new(T))
		return options, sinkHandler{options}
	})
}

type sinkHandler struct {
	logic interface{ Write(Record) error }
}

func (h sinkHandler) Handle(reply []byte, _ byte, r *record.Reader) ([]byte, error) {
	var block record.Block
	r.Block(&block)
	for row := range block.Len {
		if err := h.logic.Write(Record{&block, row}); IsBadRecord(err) {
			reply = protocol.AppendReject(reply, row, err)
		} else if err != nil {
			return nil, err
		}
	}
	if flusher, ok := h.logic.(interface{ Flush() error }); ok {
		return reply, flusher.Flush()
	}
	return reply, nil
}
