package nats

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/testing/conformance/natsserver"
)

func TestAStreamWhoseCreationTimeHasShiftedIsTheSame(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		step Receiver
		// meanwhile follows the time that the stream will claim to be made at.
		meanwhile func(*rig)
	}{
		"its messages are older than it claims to be": {Receiver{}, func(*rig) {}},
		"on_loss does not read it again":              {Receiver{OnLoss: "skip"}, func(*rig) {}},
		"the last message read is deleted":            {Receiver{}, func(r *rig) { r.Must(r.current().DeleteMsg(r.t.Context(), 2)) }},
		"all that was read is purged":                 {Receiver{}, func(r *rig) { r.Must(r.current().Purge(r.t.Context())) }},
		"its messages are newer than it claims to be": {Receiver{}, func(r *rig) {
			r.Must(r.current().Purge(r.t.Context()))
			r.store("in.a", "more")
			r.drains("more")
		}},
		"it has only messages of other subjects": {Receiver{Subject: "in.a"}, func(r *rig) {
			r.Must(r.current().Purge(r.t.Context()))
			r.store("in.b", "x y")
			r.drains("")
		}},
		"the job has read nothing since its start": {Receiver{Start: clients.Latest}, func(r *rig) {
			r.Must(r.current().Purge(r.t.Context()))
			r.store("in.a", "early")
			clear(r.env.Positions)
			r.drains("")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.step.Stream = "in"
			r := rigAt(t, natsserver.RunOld(t), c.step)
			r.drains("")
			r.store("in.a", "1 2")
			r.drains("1 2")
			r.ShiftCreation("in", func() { c.meanwhile(r) })
			r.store("in.a", "3")
			r.drains("3")
			if r.log.Len() > 0 {
				t.Errorf("the log has %q", r.log.String())
			}
		})
	}
}

func (r *rig) current() jetstream.Stream {
	stream, err := r.JS.Stream(r.t.Context(), "in")
	r.Must(err)
	return stream
}

func TestAStreamThatWasMadeAnewIsALossWhateverItsCreationTime(t *testing.T) {
	t.Parallel()
	r := rigAt(t, natsserver.RunOld(t), Receiver{Stream: "in"})
	r.store("in.a", "1 2")
	r.drains("1 2")
	r.remake()
	r.cannotOpen("made anew")
	r.store("in.a", "1 2 3")
	r.cannotOpen("made anew")
	r.ShiftCreation("in", func() {})
	r.cannotOpen("made anew")
	r.step.OnLoss = "skip"
	r.drains("1 2 3")
}

func TestAPositionOfTheFirstVersionStillOpens(t *testing.T) {
	t.Parallel()
	for name, run := range map[string]func(r *rig){
		"as it was": func(r *rig) { r.drains("3") },
		"shifted": func(r *rig) {
			r.ShiftCreation("in", func() {})
			r.drains("3")
		},
		"made anew": func(r *rig) {
			r.remake()
			r.store("in.a", "a b c")
			r.cannotOpen("made anew")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigAt(t, natsserver.RunOld(t), Receiver{Stream: "in"})
			r.store("in.a", "1 2 3")
			created := r.current().CachedInfo().Created.UnixNano()
			r.env.Positions[split] = binary.AppendUvarint(binary.AppendVarint([]byte{1}, created), 3)
			run(r)
			if strings.Contains(r.log.String(), "stream in") {
				t.Errorf("the log has %q", r.log.String())
			}
		})
	}
}
