// Package testserver helps tests reach real servers and put faults in the way.
package testserver

import (
	"crypto/rand"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

// Patience is how long a test waits for something that is due at once. It allows for an overloaded machine.
const Patience = 90 * time.Second

// Address returns the value of a variable such as WEIR_TEST_MYSQL, or skips the test if it is not set.
func Address(t testing.TB, variable string) string {
	t.Helper()
	address := os.Getenv(variable)
	if address == "" {
		t.Skipf("this needs a server, and %s does not name one; .ci/run starts it", variable)
	}
	return address
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// Name returns a name for a table, index or topic that no other test or run uses. It starts with "weir_" and has only
// small letters and digits after that.
func Name() string { return "weir_" + strings.ToLower(rand.Text()[:12]) }

// Wait returns once done reports true, or fails the test after [Patience]. what completes "waited for".
func Wait(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; !done(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited %v for %s", Patience, what)
		}
		time.Sleep(pause)
	}
}
