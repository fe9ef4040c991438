package actors

import (
	"bytes"
	"errors"
	"testing"

	"github.com/weir/weir/actors/internal/message"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
)

func TestANodesFailureIsNotOvertakenByTheLossThatFollowsIt(t *testing.T) {
	g := &generation{name: "job-1", spawned: make(chan struct{}), ended: make(chan error, 1)}
	close(g.spawned)

	var encoded bytes.Buffer
	failure := failureOf("b", spi.Fatal(errors.New("cannot listen")))
	if err := (message.Envelope{To: g.name, Message: failure}).Encode(&encoded); err != nil {
		t.Fatal(err)
	}
	// The link makes these two calls for consecutive frames.
	g.receive(encoded.Bytes())
	g.end(persistence.ErrUnavailable)

	if err := <-g.ended; !spi.IsFatal(err) {
		t.Errorf("the generation ended with %q", err)
	}
}
