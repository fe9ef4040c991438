package plugin

import (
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
// emits none, one or several records for each record that it gets, and keeps no state between records. An error that
// is not [Fatal] makes a dead letter of the record, and discards what was emitted for the record. *T may also be a
// [Checker], an [Opener] and an io.Closer.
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
		err := h(Record{&block, row}, emit)
		if spi.IsFatal(err) {
			return nil, err
		}
		if err != nil {
			reply = protocol.AppendReject(reply[:before], row, err)
		}
	}
	return reply, nil
}
