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

// RegisterReceiver adds a receiver whose options are the struct T (see [Option]), and whose method
//
//	Next(position *S) ([]record.Field, error)
//
// returns the record at a position and moves the position past the record. The position starts as the zero S. It is
// stored like an actor's state (see [RegisterActor]) and committed with the job's state, so each record counts exactly
// once. After a fault the position goes back, so Next must read from the position that it is given.
//
// Next does not wait for input. It returns [ErrCaughtUp] if there is none for now, and [io.EOF] at the end. An error
// from [BadRecord] makes a dead letter, and Next must then move the position too. After any other error, the engine
// waits and tries again. *T may also be a [Checker], an [Opener] and an io.Closer.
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
	input := byte(protocol.InputGoesOn)
	started := time.Now()
	for range most {
		if input != protocol.InputGoesOn || len(effects) >= spi.ChunkBytes || time.Since(started) >= longestRead {
			break
		}
		fields, err := h(&position)
		switch {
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
	reply = append(reply, input)
	reply = record.AppendBytes(reply, saved)
	return append(reply, effects...), err
}
