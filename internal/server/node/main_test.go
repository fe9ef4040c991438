package node

import (
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for JetStream and for heartbeats.
	testserver.RunAtOnce(testserver.Effort(32, 8))
	m.Run()
}
