package plugin

import (
	"fmt"
	"reflect"
	"time"

	"github.com/weir/weir/internal/hosting"
	"github.com/weir/weir/internal/hosting/protocol"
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
// An error that is not [Fatal] makes a dead letter: of the record for Receive, and of the key for Timer and Tick. An
// error undoes nothing, so check a record before changing the state. A panic or a hang undoes the call. Calls may be
// repeated after a fault, so what they do outside the [Actor] happens at least once.
//
// S is stored as CBOR, by the names of its fields. RegisterActor panics if any field is not exported, or is an
// interface.
func RegisterActor[T, S any, P interface {
	*T
	Receive(*Actor[S], Record) error
}](name, summary string) {
	mustBeStorable(name, reflect.TypeFor[S]())
	// A method with the right name and the wrong signature would silently never be called.
	implemented := map[string]bool{"Timer": is[timerHandler[S]](P(nil)), "Tick": is[tickHandler[S]](P(nil))}
	for method, has := range implemented {
		if _, named := reflect.TypeFor[P]().MethodByName(method); named && !has {
			panic(fmt.Sprintf("plugin: %s of %s must be a func(%v) error",
				method, name, reflect.TypeFor[*Actor[S]]()))
		}
	}
	hosting.Define(name, hosting.KindActor, summary, func() (any, hosting.Handler) {
		options := P(new(T))
		return options, &actorHandler[S]{logic: options}
	})
}

func is[I any](v any) bool {
	_, ok := v.(I)
	return ok
}

type (
	receiveHandler[S any] interface{ Receive(*Actor[S], Record) error }
	timerHandler[S any]   interface{ Timer(*Actor[S]) error }
	tickHandler[S any]    interface{ Tick(*Actor[S]) error }
)

// Events is embedded in the options of a keyed actor whose output is plain records, such as alerts: each
// [Actor.Emit] adds a record, which is neither kept nor ever replaced. Without Events, an actor's output is a table.
type Events struct{}

func (Events) events() {}

// Actor is one key of a keyed actor. It is valid only during the call that it is passed to.
//
// Its rows start with the `by` fields. A row is identified by the key and a name, and stands until it is replaced or
// removed. Later steps get what has changed at the end of each batch.
type Actor[S any] struct {
	// State is saved by the engine. It is the zero S for a new key.
	State S

	call  *actorCall
	index int32 // among the keys of the request
	live  bool  // the key exists, so its state is saved even if that is zero
	timed bool
	new   bool
	timer int64
	key   record.Value
	// row is the effect of the last Emit in a table. Each Emit replaces the row, so only the last need be sent.
	row []byte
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

// Now returns the time of the record, of the timer, or in Tick of the job's clock. The clock is event time after
// a `time` step, and otherwise arrival time.
func (a *Actor[S]) Now() time.Time { return time.Unix(0, a.call.now).UTC() }

// Emit sets the key's own row, whose name is empty. With [Events], it adds a record.
func (a *Actor[S]) Emit(fields ...record.Field) { a.EmitAs("", fields...) }

// EmitAs sets one of the key's rows. With [Events], the name means nothing.
func (a *Actor[S]) EmitAs(name string, fields ...record.Field) {
	if name == "" && !a.call.events {
		a.row = protocol.AppendEmit(a.row[:0], int(a.index), name, fields)
	} else {
		a.call.reply = protocol.AppendEmit(a.call.reply, int(a.index), name, fields)
	}
}

// Remove withdraws one of the key's rows, if the row exists.
func (a *Actor[S]) Remove(name string) {
	if name == "" {
		a.row = a.row[:0]
	}
	a.call.reply = protocol.AppendEffect(a.call.reply, protocol.EffectRemove, int(a.index))
	a.call.reply = record.AppendBytes(a.call.reply, name)
}

// Delete forgets the key's state and timer, and withdraws its rows.
func (a *Actor[S]) Delete() {
	*a = Actor[S]{call: a.call, index: a.index, key: a.key, row: a.row[:0]}
	a.call.reply = protocol.AppendEffect(a.call.reply, protocol.EffectDelete, int(a.index))
}

// SetTimer starts the key's one timer, or moves it. Timer is called at the end of the first batch that takes the
// job's clock to that time.
func (a *Actor[S]) SetTimer(at time.Time) {
	a.timed = true
	a.timer = unixNanos(at)
	a.live = true
}

// CancelTimer stops the key's timer.
func (a *Actor[S]) CancelTimer() { a.timed = false }
