package files

import (
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for the next look at a folder.
	testserver.RunAtOnce(testserver.Effort(8, 2))
	m.Run()
}
