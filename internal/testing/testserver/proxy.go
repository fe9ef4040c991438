package testserver

import (
	"bytes"
	"net"
	"sync"
	"testing"
)

// Proxy passes TCP connections from a loopback port to a server, and breaks them on request.
type Proxy struct {
	listener net.Listener
	server   string
	running  sync.WaitGroup

	mu    sync.Mutex
	links map[*link]struct{}
	down  bool
	// hung says that connections are taken, and that whatever is sent on any of them is lost.
	hung bool
	// marks is what the request whose reply is to be lost holds, or nil while no reply is to be lost.
	marks [][]byte
	lost  int
}

// link is one connection through the proxy. The proxy's mutex guards all but the two ends.
type link struct {
	client, server net.Conn
	// matched counts the marks seen so far, and tail is what may be the start of the next.
	matched int
	tail    []byte
	// doomed says that the link breaks as soon as the server says anything.
	doomed bool
}

// NewProxy starts a proxy to a server's host:port, which lasts until the end of the test.
func NewProxy(t testing.TB, server string) *Proxy {
	t.Helper()
	p := &Proxy{listener: listen(t), server: server, links: map[*link]struct{}{}}
	p.running.Go(p.accept)
	t.Cleanup(func() {
		_ = p.listener.Close()
		p.Down()
		p.running.Wait()
	})
	return p
}

// Address returns the proxy's host:port.
func (p *Proxy) Address() string { return p.listener.Addr().String() }

// Down breaks every connection, and each new one until [Proxy.Up]. The port is kept, so nothing else can take it.
func (p *Proxy) Down() {
	p.mu.Lock()
	p.down = true
	p.mu.Unlock()
	p.Cut()
}

// Hang keeps connections open, old and new, and passes nothing on.
func (p *Proxy) Hang() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.hung = true
}

// unlessHung is a connection's end for writing.
type unlessHung struct {
	net.Conn
	proxy *Proxy
}

func (c unlessHung) Write(data []byte) (int, error) {
	c.proxy.mu.Lock()
	hung := c.proxy.hung
	c.proxy.mu.Unlock()
	if hung {
		return len(data), nil
	}
	return c.Conn.Write(data)
}

// Up lets connections through again.
func (p *Proxy) Up() {
	p.mu.Lock()
	p.hung = false
	defer p.mu.Unlock()
	p.down = false
}

// Cut breaks the connections that are open now.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		l.close()
	}
}

// LoseReply breaks one connection after the server has got a request and before the client gets its reply. That
// request is the next by which a connection has sent all the marks, in order, such as "INSERT" and then "COMMIT". With
// no marks it is the very next. The marks cannot be seen through TLS or compression.
func (p *Proxy) LoseReply(marks ...string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.marks = make([][]byte, len(marks))
	for i, mark := range marks {
		p.marks[i] = []byte(mark)
	}
	for l := range p.links {
		l.matched, l.tail = 0, nil
	}
}

// Lost returns how many replies have been lost.
func (p *Proxy) Lost() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lost
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	server, err := net.DialTimeout("tcp", p.server, Patience)
	if err != nil {
		_ = client.Close()
		return
	}
	l := &link{client: client, server: server}
	defer l.close()
	if !p.admit(l) {
		return
	}
	p.running.Go(func() {
		pass(unlessHung{server, p}, client, func(data []byte) bool { p.watch(l, data); return true })
		// The server may still answer what it has got.
		_ = server.(*net.TCPConn).CloseWrite()
	})
	pass(unlessHung{client, p}, server, func([]byte) bool { return p.mayReply(l) })
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (p *Proxy) admit(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.down {
		p.links[l] = struct{}{}
	}
	return !p.down
}

// pass copies until either end fails or allow refuses what was read.
func pass(to, from net.Conn, allow func(data []byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !allow(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

// watch looks for the marks in what a client sends.
func (p *Proxy) watch(l *link, data []byte) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.marks == nil {
		return
	}
	l.tail = append(l.tail, data...)
	for _, mark := range p.marks[l.matched:] {
		_, rest, found := bytes.Cut(l.tail, mark)
		if !found {
			l.tail = l.tail[max(0, len(l.tail)-len(mark)):]
			return
		}
		l.tail = rest
		l.matched++
	}
	l.doomed, p.marks = true, nil
}

func (p *Proxy) mayReply(l *link) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if l.doomed {
		p.lost++
	}
	return !l.doomed
}

func (l *link) close() {
	_ = l.client.Close()
	_ = l.server.Close()
}
