package testserver

import (
	"net"
	"testing"
)

func TestAPortIsGivenOutOnce(t *testing.T) {
	const offset = 2000
	given := map[int]bool{}
	// Ports that were picked at random and not reserved would repeat some 20 times.
	for range 400 {
		first := FreePort(t, offset)
		for _, port := range []int{first, first + offset} {
			if given[port] || port < firstPort || port >= endPort {
				t.Fatalf("port %d is given out twice, or is out of range", port)
			}
			given[port] = true
		}
	}
}

func TestAPortWithAListenerIsNotReserved(t *testing.T) {
	listener := listen(t)
	defer listener.Close()
	if reserve(t, listener.Addr().(*net.TCPAddr).Port) {
		t.Error("the port is taken for free")
	}
}
