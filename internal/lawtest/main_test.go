package lawtest

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"
)

// TestMain runs more tests at once than there are cores, since they mostly wait for batches and the disk.
func TestMain(m *testing.M) {
	// A value on the command line is parsed later, and wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(8, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}
