package testserver

import (
	"flag"
	"os"
	"runtime"
	"strconv"
	"testing"
)

// longVariable asks for the long run, as .ci/run does. The quick run is the default, and has some test of every feature.
const longVariable = "WEIR_TEST_LONG"

func isLong() bool { return os.Getenv(longVariable) == "1" }

// Long skips the test in the quick run. why completes "this", as in "is a soak".
func Long(t testing.TB, why string) {
	t.Helper()
	if !isLong() {
		t.Skipf("this %s, so it runs only with %s=1; .ci/run sets that", why, longVariable)
	}
}

// Effort returns the first value in the quick run and the second in the long one. It is for a number of seeds or rounds.
func Effort[T any](quick, long T) T {
	if isLong() {
		return long
	}
	return quick
}

// RunAtOnce lets at least n parallel tests run at once, for a package whose tests mostly wait. TestMain calls it.
func RunAtOnce(n int) {
	// A value on the command line is parsed later, and wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(n, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
}
