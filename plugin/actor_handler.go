package plugin

import (
	"encoding/binary"
	"errors"
	"reflect"

	"github.com/weir/weir/internal/hosting"
	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func init() {
	hosting.NewActorHandler = func(name string, actor, logic any) hosting.Handler {
		return actor.(interface {
			newHandler(string, any) hosting.Handler
		}).newHandler(name, logic)
	}
}

func (*Actor[S]) newHandler(name string, logic any) hosting.Handler {
	mustBeStorable(name, reflect.TypeFor[S]())
	return &actorHandler[S]{logic: logic.(receiveHandler[S])}
}

// actorHandler answers the requests to a keyed actor.
type actorHandler[S any] struct {
	logic  receiveHandler[S]
	actors []Actor[S]
	call   actorCall
}

// Traits returns what the reply to a plan request says about the actor.
func (h *actorHandler[S]) Traits() []record.Field {
	traits := []record.Field{
		Field("events", is[interface{ events() }](h.logic)),
		Field("ticks", is[tickHandler[S]](h.logic)),
	}
	if reader, ok := h.logic.(interface{ Reads() []string }); ok {
		traits = append(traits, Field("reads", append([]string{}, reader.Reads()...)))
	}
	return traits
}

func (h *actorHandler[S]) Handle(reply []byte, ask byte, r *record.Reader) ([]byte, error) {
	h.call = actorCall{reply: reply, now: r.Varint(), events: is[interface{ events() }](h.logic)}
	err := h.readKeys(r)
	switch {
	case err != nil:
	case ask == protocol.AskReceive:
		err = h.receive(r)
	default:
		err = h.wake(ask)
	}
	if err != nil {
		return nil, err
	}
	return h.appendStates(h.call.reply)
}

// appendStates ends a reply with each key's own row, state and timer.
func (h *actorHandler[S]) appendStates(reply []byte) ([]byte, error) {
	var state []byte
	var err error
	for i := range h.actors {
		a := &h.actors[i]
		reply = append(reply, a.row...)
		// A state that was set after Delete is saved, although the key is no longer live.
		if !a.live && reflect.ValueOf(&a.State).Elem().IsZero() {
			continue
		}
		state, err = appendState(state[:0], &a.State)
		if err != nil {
			return nil, &protocol.Crash{Cause: "its state cannot be saved: " + err.Error()}
		}
		reply = protocol.AppendEffect(reply, protocol.EffectSave, i)
		reply = record.AppendBytes(reply, state)
		if a.timed {
			reply = binary.AppendVarint(append(reply, 1), a.timer)
		} else {
			reply = append(reply, 0)
		}
	}
	return reply, nil
}

func (h *actorHandler[S]) readKeys(r *record.Reader) error {
	n := r.Count()
	if n > cap(h.actors) {
		h.actors = make([]Actor[S], n, 2*n)
	}
	h.actors = h.actors[:n]
	for i := range h.actors {
		a := &h.actors[i]
		*a = Actor[S]{call: &h.call, index: int32(i), key: r.Value(), row: a.row[:0]}
		state := r.Bytes()
		a.live = len(state) > 0
		a.timed = r.Byte() != 0
		if a.timed {
			a.timer = r.Varint()
		}
		if err := readState(state, &a.State); err != nil {
			return err
		}
	}
	return nil
}

func (h *actorHandler[S]) receive(r *record.Reader) error {
	var block record.Block
	for index := 0; r.Len() > 0; {
		r.Block(&block)
		for row := range block.Len {
			key := r.Uvarint()
			if key == 0 {
				continue
			}
			a := &h.actors[key-1]
			a.new = !a.live
			a.live = true
			h.call.now = block.Times[row]
			if err := h.logic.Receive(a, Record{&block, row}); err != nil {
				// A record that fails does not bring its key into being, unless it has set a timer.
				a.live = a.live && (!a.new || a.timed)
				if spi.IsFatal(err) {
					return err
				}
				h.call.reply = protocol.AppendReject(h.call.reply, index, err)
			}
			index++
		}
	}
	return nil
}

// wake calls Timer or Tick for each key of the request.
func (h *actorHandler[S]) wake(ask byte) error {
	for i := range h.actors {
		a := &h.actors[i]
		var err error
		if ask == protocol.AskTimers {
			err = h.fireTimer(a)
		} else if ticker, ok := h.logic.(tickHandler[S]); ok {
			err = ticker.Tick(a)
		}
		if spi.IsFatal(err) {
			return err
		}
		if err != nil {
			h.call.reply = protocol.AppendReject(h.call.reply, i, err)
		}
	}
	return nil
}

func (h *actorHandler[S]) fireTimer(a *Actor[S]) error {
	h.call.now = a.timer
	a.timed = false
	timer, ok := h.logic.(timerHandler[S])
	if !ok {
		return errNoTimer
	}
	return timer.Timer(a)
}

var errNoTimer = errors.New("a timer is due, but the actor has no Timer method")
