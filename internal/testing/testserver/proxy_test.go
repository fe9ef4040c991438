package testserver

import (
	"bufio"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// echo starts a server that sends each line back, and returns a proxy to it and the number of lines that it has got.
func echo(t *testing.T) (*Proxy, *atomic.Int32) {
	listener, got := listen(t), new(atomic.Int32)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				for lines := bufio.NewScanner(conn); lines.Scan(); {
					got.Add(1)
					fmt.Fprintln(conn, lines.Text())
				}
			}()
		}
	}()
	return NewProxy(t, listener.Addr().String()), got
}

// dial returns a function that sends a line and reports whether it came back.
func dial(t *testing.T, p *Proxy) func(line string) bool {
	conn, err := net.Dial("tcp", p.Address())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(Patience))
	replies := bufio.NewScanner(conn)
	return func(line string) bool {
		fmt.Fprintln(conn, line)
		return replies.Scan() && replies.Text() == line
	}
}

func TestNothingPassesWhileTheProxyIsDown(t *testing.T) {
	p, got := echo(t)
	early := dial(t, p)
	if !early("a") {
		t.Fatal("no reply before the outage")
	}
	p.Down()
	if early("b") || dial(t, p)("c") {
		t.Error("a reply came during the outage")
	}
	p.Up()
	if !dial(t, p)("d") || got.Load() != 2 {
		t.Errorf("after the outage the server has got %d lines, want 2", got.Load())
	}
}

func TestOnlyTheReplyAfterTheLastMarkIsLost(t *testing.T) {
	p, got := echo(t)
	send := dial(t, p)
	p.LoseReply("INSERT", "COMMIT")
	if !send("COMMIT") || !send("INSERT") {
		t.Fatal("a reply was lost too soon")
	}
	if send("COMMIT") || got.Load() != 3 || p.Lost() != 1 {
		t.Errorf("the server got %d lines and %d replies were lost, want 3 and 1", got.Load(), p.Lost())
	}
	if !dial(t, p)("INSERT COMMIT") {
		t.Error("a second reply was lost")
	}
}
