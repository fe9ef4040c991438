package node

import (
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for JetStream and for heartbeats.
	testserver.RunAtOnce(8)
	m.Run()
}
