package message

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"

	"github.com/fxamacker/cbor/v2"

	"github.com/weir/weir/internal/engine/dataflow"
	"github.com/weir/weir/internal/engine/delivery"
	"github.com/weir/weir/internal/engine/inspect"
	"github.com/weir/weir/internal/engine/status"
)

// Envelope is a message on its way to another node. It travels as a header and the message, both in CBOR, followed by
// the data of a chunk, shuffle batch or prepared delivery as it is. All nodes run one version of weir, so the form is
// free to change.
type Envelope struct {
	// To is the ID of a process on the other node.
	To string
	// ReplyTo is the ID of a process on the node From, if the message is a request.
	From, ReplyTo string
	Message       any
}

type header struct {
	_                 struct{} `cbor:",toarray"`
	To, From, ReplyTo string
	Kind              int
}

// kinds lists the messages that can cross nodes.
var kinds = []reflect.Type{
	reflect.TypeFor[Done](),
	reflect.TypeFor[Tick](),
	reflect.TypeFor[Pause](),
	reflect.TypeFor[PositionsCommitted](),
	reflect.TypeFor[Acknowledged](),
	reflect.TypeFor[InputEnded](),
	reflect.TypeFor[ReadRange](),
	reflect.TypeFor[RangeRead](),
	reflect.TypeFor[DropRange](),
	reflect.TypeFor[Chunk](),
	reflect.TypeFor[*dataflow.ShuffleBatch](),
	reflect.TypeFor[Barriers](),
	reflect.TypeFor[Credit](),
	reflect.TypeFor[Mapped](),
	reflect.TypeFor[Cut](),
	reflect.TypeFor[Report](),
	reflect.TypeFor[delivery.Work](),
	reflect.TypeFor[delivery.Result](),
	reflect.TypeFor[delivery.LaneTask](),
	reflect.TypeFor[*delivery.Prepared](),
	reflect.TypeFor[LookDue](),
	reflect.TypeFor[SinkCommit](),
	reflect.TypeFor[Looking](),
	reflect.TypeFor[inspect.Request](),
	reflect.TypeFor[inspect.Result](),
	reflect.TypeFor[status.News](),
	reflect.TypeFor[Failure](),
}

// Paths and keys need not be UTF-8, and a report may be long.
var decoding, _ = cbor.DecOptions{
	UTF8:             cbor.UTF8DecodeInvalid,
	MaxArrayElements: math.MaxInt32,
	MaxMapPairs:      math.MaxInt32,
}.DecMode()

// ErrLocalOnly means that a kind of message is not meant for other nodes.
var ErrLocalOnly = errors.New("the message cannot cross nodes")

// Encode writes an envelope, and recycles a chunk or shuffle batch in it.
func (e Envelope) Encode(w *bytes.Buffer) error {
	kind := slices.Index(kinds, reflect.TypeOf(e.Message))
	if kind < 0 {
		return ErrLocalOnly
	}
	body := e.Message
	var data []byte
	switch m := e.Message.(type) {
	case *delivery.Prepared:
		defer m.Recycle()
		body, data = &delivery.Prepared{Refused: m.Refused}, m.Data
	case *dataflow.ShuffleBatch:
		defer m.Recycle()
		bare := *m
		bare.Data = nil
		body, data = &bare, m.Data
	case Chunk:
		defer RecycleInput(m.Input)
		body, data = m.split()
	}
	if err := cbor.MarshalToBuffer(header{To: e.To, From: e.From, ReplyTo: e.ReplyTo, Kind: kind}, w); err != nil {
		return err
	}
	if err := cbor.MarshalToBuffer(body, w); err != nil {
		return err
	}
	w.Write(data)
	return nil
}

// split returns the message without its data and what only a receiver needs, and the data that has to be sent.
func (c Chunk) split() (Chunk, []byte) {
	data := c.Input.Data
	c.Input = new(*c.Input)
	c.Input.Data = nil
	c.Input.Positions = nil
	c.Input.Parts = nil
	return c, data
}

// Decode reads what [Envelope.Encode] wrote, and keeps no part of it.
func Decode(encoded []byte) (Envelope, error) {
	var h header
	rest, err := decoding.UnmarshalFirst(encoded, &h)
	if err != nil {
		return Envelope{}, err
	}
	if h.Kind < 0 || h.Kind >= len(kinds) {
		return Envelope{}, errors.New("its kind is unknown")
	}
	body := reflect.New(kinds[h.Kind])
	data, err := decoding.UnmarshalFirst(rest, body.Interface())
	if err != nil {
		return Envelope{}, err
	}
	return Envelope{To: h.To, From: h.From, ReplyTo: h.ReplyTo, Message: withData(body.Elem().Interface(), data)}, nil
}

// withData copies the data of a chunk or shuffle batch into a recycled one.
func withData(message any, data []byte) any {
	switch m := message.(type) {
	case *delivery.Prepared:
		prepared := delivery.NewPrepared()
		prepared.Data = append(prepared.Data, data...)
		prepared.Refused = m.Refused
		return prepared
	case *dataflow.ShuffleBatch:
		batch := dataflow.NewShuffleBatch()
		m.Data = append(batch.Data, data...)
		*batch = *m
		return batch
	case Chunk:
		input := NewInput()
		m.Input.Data = append(input.Data, data...)
		*input = *m.Input
		m.Input = input
		return m
	}
	return message
}
