package flume

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/klauspost/compress/flate"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/receivers/internal/peers"
)

// What answers are made of, as Avro encodes it.
const (
	// An agent's protocol always counts as known and equal to ours: its calls are read by their names.
	handshakeAgreed = "\x00\x00\x00\x00"
	// No metadata, no error, and a Status.
	answerOK     = "\x00\x00\x00"
	answerFailed = "\x00\x00\x02"
)

// slowCall is half of the time after which an avro sink gives up on a call by default.
const slowCall = 10 * time.Second

// source is the Avro source that agents push to.
type source struct {
	inbox *peers.Inbox
	tls   *tls.Config
	// overdue counts the calls that have waited slowCall for the spool. Their agents will send them again and again, so
	// while there are any, new calls are refused and not kept as duplicates.
	overdue atomic.Int32
}

func newSource(inbox *peers.Inbox, certificates clients.Certificates) (*source, error) {
	if !certificates.Given() {
		return &source{inbox: inbox}, nil
	}
	config, err := certificates.Config()
	if err != nil {
		return nil, err
	}
	if config.RootCAs != nil {
		config.ClientCAs, config.ClientAuth = config.RootCAs, tls.RequireAndVerifyClientCert
	}
	// Agents on Netty 3 offer TLS 1.3 if their Java has it, and then hang in its handshake.
	older := config.Clone()
	older.MaxVersion = tls.VersionTLS12
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Contains(hello.SupportedVersions, tls.VersionTLS12) {
			return older, nil
		}
		return config, nil
	}
	return &source{inbox: inbox, tls: config}, nil
}

func (s *source) serve(ctx context.Context, p *peers.Peer) error {
	w, err := s.unwrap(p)
	f := frame{in: peers.Stream{Reader: w.in}}
	for first := true; err == nil; first = false {
		if err = f.open(); err != nil {
			break
		}
		var answer string
		if first {
			skipHandshake(&f)
			answer = handshakeAgreed
		}
		var status string
		if status, err = s.call(ctx, &f, p); err == nil {
			_, err = w.Write(framed(f.serial, []byte(answer+status)))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return explained(err, s.inbox)
}

// wire is a connection whose reading and writing may have gone through layers.
type wire struct {
	net.Conn
	in  *bufio.Reader
	out io.Writer
}

func newWire(conn net.Conn) wire { return wire{conn, bufio.NewReaderSize(conn, peers.ReadBytes), conn} }

func (w wire) Read(b []byte) (int, error)  { return w.in.Read(b) }
func (w wire) Write(b []byte) (int, error) { return w.out.Write(b) }

// unwrap takes off TLS and deflate. Flume 1.9 encrypts what it has deflated, and 1.11 deflates what it has encrypted.
func (s *source) unwrap(p *peers.Peer) (wire, error) {
	w := newWire(p)
	deflated, err := w.inflate()
	if err != nil {
		return w, err
	}
	if s.tls != nil {
		secure := tls.Server(w, s.tls)
		if err := secure.Handshake(); err != nil {
			return w, fmt.Errorf("no TLS handshake; the sink needs `ssl = true` and must trust cert_file: %w", err)
		}
		w = newWire(secure)
		if !deflated {
			_, err = w.inflate()
		}
		return w, err
	}
	start, err := w.in.Peek(2)
	if err == nil && start[0] == 0x16 && start[1] == 3 {
		err = errors.New("the sink has `ssl = true`; give this step cert_file and key_file")
	}
	return w, err
}

// inflate takes off deflate if it is there. Nothing negotiates that, but neither TLS nor a frame, which starts with a
// small serial number, looks like a zlib header.
func (w *wire) inflate() (deflated bool, err error) {
	start, err := w.in.Peek(2)
	if err != nil || start[0] != 0x78 || (int(start[0])<<8|int(start[1]))%31 != 0 {
		return false, err
	}
	_, _ = w.in.Discard(len(start)) // they are buffered
	// The stream never ends, so it has no checksum. A call must not wait for a flush marker, which may come late.
	w.in = bufio.NewReaderSize(flate.NewReaderOpts(w.in, flate.WithPartialBlock()), peers.ReadBytes/4)
	w.out = &deflater{w.out, []byte{0x78, 0x01}}
	return true, nil
}

// deflater writes a zlib stream that is flushed after each write. A zlib.Writer would cost each connection a megabyte.
type deflater struct {
	to io.Writer
	// pending is the stream's header at first.
	pending []byte
}

func (d *deflater) Write(b []byte) (int, error) {
	out := bytes.NewBuffer(d.pending)
	if err := flate.StatelessDeflate(out, b, false, nil); err != nil {
		return 0, err
	}
	d.pending = out.Bytes()[:0]
	_, err := d.to.Write(out.Bytes())
	return len(b), err
}

func skipHandshake(f *frame) {
	if f.skip(hashBytes); f.present() {
		f.skip(f.length())
	}
	if f.skip(hashBytes); f.present() {
		f.skipMap()
	}
}

// call reads the rest of a frame and returns the answer. Nothing of a broken call is kept.
func (s *source) call(ctx context.Context, f *frame, p *peers.Peer) (answer string, err error) {
	withHeaders := len(s.inbox.Reading.Meta) > 0
	f.skipMap()
	switch name := f.text(nameBytes); name {
	case "": // a handshake alone
		return "", f.close()
	case "append":
		err = readEvent(f, p, withHeaders)
	case "appendBatch":
		_, err = readEvents(f, p, withHeaders)
	default:
		err = fmt.Errorf("it calls %q, where an avro sink calls append or appendBatch", name)
	}
	if f.fail(err); f.close() != nil {
		return "", f.err
	}
	if s.overdue.Load() > 0 {
		p.Forget()
		return answerFailed, nil
	}
	slow := time.AfterFunc(slowCall, func() { s.overdue.Add(1) })
	if err = makeDurable(ctx, s.inbox, p); !slow.Stop() {
		s.overdue.Add(-1)
	}
	return answerOK, err
}
