package plugin

import (
	"github.com/weir/weir/internal/hosting"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// RegisterSink adds a sink whose options are the struct T (see [Option]), and whose method
//
//	Write(Record) error
//
// gets each committed row at least once. If *T has a method `Flush() error`, rows count as written once Flush returns,
// and otherwise once Write returns. An error from [BadRecord] makes a dead letter. After any other error, the engine
// waits and gives the rows again. *T may also be a [Checker], an [Opener] and an io.Closer.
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
		err := h.logic.Write(Record{&block, row})
		if IsBadRecord(err) {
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
