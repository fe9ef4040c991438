package testserver

import (
	"fmt"
	"math/rand/v2"
	"net"
	"runtime"
	"syscall"
	"testing"
)

// Tests take their ports from firstPort up to endPort, where those of the scripts in .ci/servers begin. All lie below
// the range from which systems give a port to an outgoing connection, or to a listener on port 0.
const (
	firstPort = 12000
	endPort   = 28000
)

// FreePort returns a loopback port on which nothing listens. No other test, in any process, is given it until this one
// ends, so it stays free while a server starts or restarts. The same holds for the port at each offset from it.
func FreePort(t testing.TB, offsets ...int) int {
	t.Helper()
	for range endPort - firstPort {
		port := firstPort + rand.IntN(endPort-firstPort)
		reserved := reserve(t, port)
		for _, offset := range offsets {
			reserved = reserved && port+offset < endPort && reserve(t, port+offset)
		}
		if reserved {
			return port
		}
	}
	t.Fatal("no port is free")
	return 0
}

// FreeAddress is [FreePort] as host:port.
func FreeAddress(t testing.TB, offsets ...int) string {
	t.Helper()
	return loopback(FreePort(t, offsets...))
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// reserve holds the UDP port of the same number as a lock, which every process sees and none can leave behind.
func reserve(t testing.TB, port int) bool {
	lock, err := net.ListenPacket("udp", loopback(port))
	if err != nil {
		return false
	}
	t.Cleanup(func() { _ = lock.Close() })
	return canListen(port)
}

func canListen(port int) bool {
	// A child that is forked meanwhile would keep the listener open until it has started its program. On some other
	// systems net.Listen takes this lock itself, and could deadlock.
	if runtime.GOOS == "linux" {
		syscall.ForkLock.RLock()
		defer syscall.ForkLock.RUnlock()
	}
	listener, err := net.Listen("tcp", loopback(port))
	return err == nil && listener.Close() == nil
}
