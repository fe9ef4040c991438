package lawtest

import (
	"flag"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"testing"
)

// TestMain runs more tests at once than there are cores, since they mostly wait for batches and the disk.
func TestMain(m *testing.M) {
	// A value on the command line is parsed later, and wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(8, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	// Each start of a job leaves megabytes of garbage, and the tests start thousands.
	debug.SetGCPercent(400)
	debug.SetMemoryLimit(1 << 30)
	os.Exit(m.Run())
}
