package plugin

import (
	"encoding/binary"
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/weir/weir/record"
)

// RegisterActor adds a keyed actor: a step whose options are the struct T (see [Option]), and which keeps a state S
// for each key. The engine adds the option `by`, which names the fields of the key. It is called as
// RegisterActor[T, S], and *T has the method
//
//	Receive(*Actor[S], Record) error  // one of the key's records, in the order read
//
// and may have these, as well as those of [Checker], [Opener] and io.Closer:
//
//	Timer(*Actor[S]) error  // the key's timer is due
//	Tick(*Actor[S]) error   // a batch ends in which the key had records
//	Reads() []string        // the only fields that Receive needs, which spares decoding the others
//
// An error makes a dead letter of the record, or for Timer and Tick of the key, unless it is [Fatal]. It undoes
// nothing, so check a record before changing the state. A panic or a hang undoes the call. Calls may be repeated after
// a fault, so what they do outside the [Actor] happens at least once.
//
// S is stored as CBOR, by the names of its fields. RegisterActor panics if any of them is not exported, or is an
// interface.
func RegisterActor[T, S any, P interface {
	*T
	Receive(*Actor[S], Record) error
}](name, summary string) {
	mustBeStorable(name, reflect.TypeFor[S]())
	for method, has := range map[string]bool{"Timer": is[timerHandler[S]](P(nil)), "Tick": is[tickHandler[S]](P(nil))} {
		if _, named := reflect.TypeFor[P]().MethodByName(method); named && !has {
			panic(fmt.Sprintf("plugin: %s of %s must be a func(%v) error", method, name, reflect.TypeFor[*Actor[S]]()))
		}
	}
	define(name, kindActor, summary, func() (any, handler) {
		options := P(new(T))
		return options, &actorHandler[S]{logic: options}
	})
}

func is[I any](v any) bool {
	_, ok := v.(I)
	return ok
}

type (
	timerHandler[S any] interface{ Timer(*Actor[S]) error }
	tickHandler[S any]  interface{ Tick(*Actor[S]) error }
)

// Events is embedded in the options of a keyed actor whose output is plain records, such as alerts: each
// [Actor.Emit] adds one, which is neither kept nor ever replaced. Without it, an actor's output is a table.
type Events struct{}

func (Events) events() {}

// Actor is one key of a keyed actor. It is valid during the call that is given it.
//
// Its rows start with the `by` fields. A row is identified by the key and a name, and stands until it is replaced or
// removed. Later steps get what has changed at the end of each batch.
type Actor[S any] struct {
	// State is saved by the engine. It is the zero S for a new key.
	State S

	call       *actorCall
	index      int32
	live       bool
	timed, new bool
	timer      int64
	key        record.Value
	row        []byte // the last of Emit, if that replaces
}

// actorCall is what the keys of one request share.
type actorCall struct {
	reply  []byte
	now    int64
	events bool
}

// Key returns the value of the `by` field, a list if there are several, or null if there is none.
func (a *Actor[S]) Key() record.Value { return a.key }

// IsNew reports whether this is the first call for the key, or the first since Delete.
func (a *Actor[S]) IsNew() bool { return a.new }

// Now returns the time of the record, of the timer, or in Tick that of the job's clock. The clock is event time after
// a `time` step, and otherwise arrival time.
func (a *Actor[S]) Now() time.Time { return time.Unix(0, a.call.now).UTC() }

// Emit sets the key's own row, whose name is empty. With [Events], it adds a record.
func (a *Actor[S]) Emit(fields ...record.Field) { a.EmitAs("", fields...) }

// EmitAs sets one of the key's rows. With [Events], the name means nothing.
func (a *Actor[S]) EmitAs(name string, fields ...record.Field) {
	if name == "" && !a.call.events {
		a.row = appendEmit(a.row[:0], int(a.index), name, fields)
	} else {
		a.call.reply = appendEmit(a.call.reply, int(a.index), name, fields)
	}
}

func appendEmit(dst []byte, index int, name string, fields []record.Field) []byte {
	return appendFields(record.AppendBytes(appendEffect(dst, effectEmit, index), name), fields)
}

// Remove withdraws one of the key's rows, if it stands.
func (a *Actor[S]) Remove(name string) {
	if name == "" {
		a.row = a.row[:0]
	}
	a.call.reply = record.AppendBytes(appendEffect(a.call.reply, effectRemove, int(a.index)), name)
}

// Delete forgets the key's state and timer, and withdraws its rows.
func (a *Actor[S]) Delete() {
	*a = Actor[S]{call: a.call, index: a.index, key: a.key, row: a.row[:0]}
	a.call.reply = appendEffect(a.call.reply, effectDelete, int(a.index))
}

// SetTimer starts the key's one timer, or moves it. Timer is called at the end of the first batch that takes the
// job's clock to that time.
func (a *Actor[S]) SetTimer(at time.Time) { a.timed, a.timer, a.live = true, unixNanos(at), true }

// CancelTimer stops the key's timer.
func (a *Actor[S]) CancelTimer() { a.timed = false }

// actorHandler answers the requests to a keyed actor.
type actorHandler[S any] struct {
	logic interface {
		Receive(*Actor[S], Record) error
	}
	actors []Actor[S]
	call   actorCall
}

func (h *actorHandler[S]) traits() []record.Field {
	traits := []record.Field{Field("events", is[interface{ events() }](h.logic)), Field("ticks", is[tickHandler[S]](h.logic))}
	if reader, ok := h.logic.(interface{ Reads() []string }); ok {
		traits = append(traits, Field("reads", append([]string{}, reader.Reads()...)))
	}
	return traits
}

func (h *actorHandler[S]) handle(reply []byte, ask byte, r *record.Reader) ([]byte, error) {
	h.call = actorCall{reply: reply, now: r.Varint(), events: is[interface{ events() }](h.logic)}
	err := h.readKeys(r)
	switch {
	case err != nil:
	case ask == askReceive:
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
			return nil, &Crash{Cause: "its state cannot be saved: " + err.Error()}
		}
		if reply = record.AppendBytes(appendEffect(reply, effectSave, i), state); a.timed {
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
				if a.live = a.live && (!a.new || a.timed); IsFatal(err) {
					return err
				}
				h.call.reply = appendReject(h.call.reply, index, err)
			}
			index++
		}
	}
	return nil
}

func (h *actorHandler[S]) wake(ask byte) error {
	for i := range h.actors {
		a, err := &h.actors[i], error(nil)
		if timer, ok := h.logic.(timerHandler[S]); ask == askTimers {
			if h.call.now, a.timed, err = a.timer, false, errNoTimer; ok {
				err = timer.Timer(a)
			}
		} else if ticker, ok := h.logic.(tickHandler[S]); ok {
			err = ticker.Tick(a)
		}
		if IsFatal(err) {
			return err
		} else if err != nil {
			h.call.reply = appendReject(h.call.reply, i, err)
		}
	}
	return nil
}

var errNoTimer = errors.New("a timer is due, but the actor has no Timer method")

func appendReject(dst []byte, index int, reason error) []byte {
	return record.AppendBytes(appendEffect(dst, effectReject, index), reason.Error())
}
