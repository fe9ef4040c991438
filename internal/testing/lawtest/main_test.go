package lawtest

import (
	"os"
	"runtime/debug"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// TestMain runs more tests at once than there are cores, since they mostly wait for batches and the disk.
func TestMain(m *testing.M) {
	testserver.RunAtOnce(8)
	// Each start of a job leaves megabytes of garbage, and the tests start thousands.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(1 << 30)
	os.Exit(m.Run())
}
