package kafkatest

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"net/netip"
	"sync"

	"github.com/weir/weir/internal/testing/testserver"
)

// Detour is a way to a real cluster that a test can break without troubling other tests. Brokers tell clients their
// addresses, so a relay behind each proxy puts the proxies' addresses in their place.
type Detour struct {
	// Address is where a client starts.
	Address string

	proxies []*testserver.Proxy
	// swaps pairs each broker's address with its proxy's, both as the protocol spells them.
	swaps [][2][]byte
}

// Detour returns a new one, which lasts until the end of the test.
func (c *Real) Detour() *Detour {
	c.t.Helper()
	d := new(Detour)
	var running sync.WaitGroup
	c.t.Cleanup(running.Wait)
	listeners := map[string]net.Listener{}
	for _, broker := range c.Addresses {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		c.must(err)
		c.t.Cleanup(func() { _ = listener.Close() })
		listeners[broker] = listener
		proxy := testserver.NewProxy(c.t, listener.Addr().String())
		d.proxies = append(d.proxies, proxy)
		d.swaps = append(d.swaps, [2][]byte{spell(broker), spell(proxy.Address())})
	}
	for broker, listener := range listeners {
		running.Go(func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				running.Go(func() { d.relay(client, broker) })
			}
		})
	}
	d.Address = d.proxies[0].Address()
	return d
}

// spell returns a host and then its port in four bytes, which is how every version of every answer has them.
func spell(address string) []byte {
	parsed := netip.MustParseAddrPort(address)
	return binary.BigEndian.AppendUint32([]byte(parsed.Addr().String()), uint32(parsed.Port()))
}

func (d *Detour) relay(client net.Conn, address string) {
	defer client.Close()
	broker, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer broker.Close()
	go func() {
		_, _ = io.Copy(broker, client)
		_ = broker.Close()
	}()
	for {
		answer := make([]byte, 4)
		if _, err := io.ReadFull(broker, answer); err != nil {
			return
		}
		answer = append(answer, make([]byte, binary.BigEndian.Uint32(answer))...)
		if _, err := io.ReadFull(broker, answer[4:]); err != nil {
			return
		}
		for _, swap := range d.swaps {
			if bytes.Contains(answer, swap[0]) {
				answer = bytes.ReplaceAll(answer, swap[0], swap[1])
			}
		}
		if _, err := client.Write(answer); err != nil {
			return
		}
	}
}

// Down cuts every broker off until [Detour.Up].
func (d *Detour) Down() {
	for _, proxy := range d.proxies {
		proxy.Down()
	}
}

// Up lets connections through again.
func (d *Detour) Up() {
	for _, proxy := range d.proxies {
		proxy.Up()
	}
}

// LoseReply is [testserver.Proxy.LoseReply] at each broker.
func (d *Detour) LoseReply(marks ...string) {
	for _, proxy := range d.proxies {
		proxy.LoseReply(marks...)
	}
}

// Lost counts the replies that were lost.
func (d *Detour) Lost() (count int) {
	for _, proxy := range d.proxies {
		count += proxy.Lost()
	}
	return count
}
