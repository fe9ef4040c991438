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

func (h *actorHandler[S]) Traits() []record.Field {
	traits := []record.Field{Field("events", is[interface{ events() }](h.logic)), Field("ticks", is[tickHandler[S]](h.logic))}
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
	reply = h.call.reply
	var state []byte
	for i := range h.actors {
		a := &h.actors[i]
		// What a key was given after Delete is kept.
		if reply = append(reply, a.row...); !a.live && reflect.ValueOf(&a.State).Elem().IsZero() {
			continue
		}
		if state, err = appendState(state[:0], &a.State); err != nil {
			return nil, &protocol.Crash{Cause: "its state cannot be saved: " + err.Error()}
		}
		if reply = record.AppendBytes(protocol.AppendEffect(reply, protocol.EffectSave, i), state); a.timed {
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
		if a.live, a.timed = len(state) > 0, r.Byte() != 0; a.timed {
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
			a.new, a.live, h.call.now = !a.live, true, block.Times[row]
			if err := h.logic.Receive(a, Record{&block, row}); err != nil {
				// A record that fails does not bring its key into being.
				if a.live = a.live && (!a.new || a.timed); spi.IsFatal(err) {
					return err
				}
				h.call.reply = protocol.AppendReject(h.call.reply, index, err)
			}
			index++
		}
	}
	return nil
}

func (h *actorHandler[S]) wake(ask byte) error {
	for i := range h.actors {
		a, err := &h.actors[i], error(nil)
		if timer, ok := h.logic.(timerHandler[S]); ask == protocol.AskTimers {
			if h.call.now, a.timed, err = a.timer, false, errNoTimer; ok {
				err = timer.Timer(a)
			}
		} else if ticker, ok := h.logic.(tickHandler[S]); ok {
			err = ticker.Tick(a)
		}
		if spi.IsFatal(err) {
			return err
		} else if err != nil {
			h.call.reply = protocol.AppendReject(h.call.reply, i, err)
		}
	}
	return nil
}

var errNoTimer = errors.New("a timer is due, but the actor has no Timer method")
