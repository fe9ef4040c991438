package socket

import (
	"bytes"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	suite "github.com/weir/weir/internal/testing/conformance/sinks"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// collector reads one connection after another. While it is down, it resets them.
type collector struct {
	mu      sync.Mutex
	streams []byte
	current *net.TCPConn
	down    bool
}

func (c *collector) serve(listener net.Listener) {
	for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
		c.change(func() { c.current = conn.(*net.TCPConn) })
		stream, _ := io.ReadAll(conn)
		c.change(func() { c.streams = append(c.streams, stream[:bytes.LastIndexByte(stream, '\n')+1]...) })
		_ = conn.Close()
	}
}

func (c *collector) change(apply func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if apply(); c.down && c.current != nil {
		_ = c.current.SetLinger(0)
		_ = c.current.Close()
	}
}

func (c *collector) Down() { c.change(func() { c.down = true }) }
func (c *collector) Up()   { c.change(func() { c.down = false }) }

func TestThePromiseHolds(t *testing.T) {
	suite.Run(t, suite.Target{Step: "socket", Lags: true, Unfit: `{"n":0,"word":"😭"}`, New: func(t testing.TB, shape suite.Shape) suite.Destination {
		listener, c := listen(t), &collector{}
		go c.serve(listener)
		// An overloaded machine may keep the collector from reading for a long while.
		options := map[string]any{"connect": listener.Addr().String(), "hold": "1m"}
		if shape.Refuses {
			options["encoding"] = "gbk"
		}
		return suite.Destination{Options: options, Faults: c, Read: func() (rows []suite.Row, err error) {
			c.change(func() { rows, err = suite.JSONRows(c.streams) })
			return rows, err
		}}
	}})
}

// pair is a writer of CSV and the server's end of its connection.
type pair struct {
	*testing.T
	writer   spi.Writer
	listener net.Listener
	server   *net.TCPConn
}

func connect(t *testing.T, hold, timeout time.Duration) *pair {
	p, header := &pair{T: t, listener: listen(t)}, true
	sink := Sink{Connect: p.listener.Addr().String(), Hold: hold, Timeout: timeout, WriteOptions: spi.WriteOptions{Format: "csv", Header: &header}}
	plan, err := sink.PlanSink(&spi.Planner{Zone: time.UTC})
	must(t, err)
	p.writer, err = plan.Open(t.Context(), &spi.SinkEnv{})
	must(t, err)
	t.Cleanup(func() { _ = p.writer.Close() })
	p.accept()
	return p
}

func (p *pair) accept() {
	conn, err := p.listener.Accept()
	must(p, err)
	p.server = conn.(*net.TCPConn)
	p.Cleanup(func() { _ = conn.Close() })
}

func (p *pair) write(sequence uint64, word string) (spi.Receipt, error) {
	block := &record.Block{Len: 1, Fields: []string{"word"}, Columns: [][]record.Value{{record.Text(word)}}}
	return p.writer.Write(p.Context(), &spi.Delivery{Sequence: sequence, Blocks: []*record.Block{block}})
}

// outcome gives empty batches until the first delivery is durable or the writer fails.
func (p *pair) outcome(receipt spi.Receipt, err error) error {
	testserver.Wait(p, "an outcome", func() bool {
		if err == nil && receipt.Durable == 0 {
			receipt, err = p.writer.Write(p.Context(), &spi.Delivery{Sequence: 1, EndsBatch: true})
		}
		return err != nil || receipt.Durable > 0
	})
	return err
}

func TestRowsThatTheServerNeverReadAreNotDurable(t *testing.T) {
	t.Run("it closed before", func(t *testing.T) {
		p := connect(t, time.Second, time.Hour)
		must(t, p.server.Close())
		if p.outcome(p.write(1, "a")) == nil {
			t.Error("a row for a closed connection is durable")
		}
	})
	t.Run("it closes with rows unread", func(t *testing.T) {
		p := connect(t, time.Hour, time.Hour)
		_, err := p.write(1, "a")
		must(t, err)
		_, err = p.server.Read(make([]byte, 1))
		must(t, err)
		must(t, p.server.Close())
		if _, err := p.writer.Write(t.Context(), &spi.Delivery{Sequence: 1, Flush: true}); err == nil {
			t.Error("an unread row is durable")
		}
	})
	t.Run("it stops reading", func(t *testing.T) {
		p := connect(t, time.Nanosecond, 100*time.Millisecond)
		must(t, p.server.SetReadBuffer(4096))
		size := 64 << 20
		if seesAcknowledgements {
			size = 1 << 20 // this may fit in our own buffer
		}
		if err := p.outcome(p.write(1, strings.Repeat("a", size))); err == nil || !strings.Contains(err.Error(), "has taken nothing") {
			t.Errorf("got %v, want a stall", err)
		}
	})
}

func TestRowsAreDurableAfterTheHoldOnAnOpenConnection(t *testing.T) {
	p := connect(t, 20*time.Millisecond, time.Hour)
	_, err := p.server.Write([]byte("a greeting\n"))
	must(t, err)
	if seesAcknowledgements {
		// So does netcat when its own input ends.
		must(t, p.server.CloseWrite())
	}
	must(t, p.outcome(p.write(1, "a")))
}

func TestEachConnectionHasItsOwnHeader(t *testing.T) {
	p := connect(t, time.Millisecond, time.Hour)
	for i, word := range []string{"a", "b"} {
		sequence := uint64(i + 1)
		_, err := p.write(sequence, word)
		must(t, err)
		receipt, err := p.writer.Write(t.Context(), &spi.Delivery{Sequence: sequence, Flush: true})
		must(t, err)
		if i > 0 {
			p.accept()
		}
		stream, err := io.ReadAll(p.server)
		must(t, err)
		if string(stream) != "word\n"+word+"\n" || receipt.Durable != sequence {
			t.Errorf("connection %d has %q, and %d is durable", sequence, stream, receipt.Durable)
		}
	}
}
