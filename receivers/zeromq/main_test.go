package zeromq

import (
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for a sender to fall silent.
	testserver.RunAtOnce(8)
	m.Run()
}
