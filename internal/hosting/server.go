package hosting

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// KindActor is how a keyed actor describes itself. To the engine it is a reducer.
const KindActor spi.Kind = "actor"

// Handler answers the requests that carry records.
type Handler interface {
	Handle(reply []byte, ask byte, r *record.Reader) ([]byte, error)
}

// definition is a step that is written in Go, one record at a time.
type definition struct {
	description
	new func() (options any, h Handler)
}

var definitions []definition

// Define registers a step. create returns a new struct of its options, and the handler that goes with that.
func Define(name string, kind spi.Kind, summary string, create func() (any, Handler)) {
	options, _ := create()
	d := description{Name: name, Kind: kind, Summary: summary, Options: describeOptions(options)}
	entry, err := d.entry(dialSelf)
	if err != nil {
		panic("plugin: " + err.Error())
	}
	spi.Default.Add(entry)
	definitions = append(definitions, definition{d, create})
}

// ServeStdio answers requests on standard input with the defined steps, and exits when that ends.
func ServeStdio() {
	if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		fmt.Fprintln(os.Stderr, "This is a plugin for weir. Put it in the plugins folder, and `weir steps` lists what it offers.")
		os.Exit(2)
	}
	in, out := bufio.NewReader(os.Stdin), os.Stdout
	os.Stdout = os.Stderr
	ctx, cancel := context.WithCancel(context.Background())
	requests := make(chan []byte, 1)
	go func() {
		for request, err := protocol.ReadFrame(in, io.Discard); err == nil; request, err = protocol.ReadFrame(in, io.Discard) {
			requests <- request
		}
		cancel()
		close(requests)
		time.AfterFunc(time.Second, func() { os.Exit(1) }) // a call that hangs must not keep the process alive
	}()
	s := server{ctx: ctx, log: slog.Default()}
	for request := range requests {
		if protocol.WriteFrame(out, s.answer(request)) != nil {
			break
		}
	}
	s.close()
	os.Exit(0)
}

// server is the plugin's end of a [Conn].
type server struct {
	ctx     context.Context
	log     *slog.Logger
	opened  any
	handler Handler
	reply   []byte
	// unlisted, if set, is offered in place of the registered steps.
	unlisted *definition
}

// answer returns a reply that is valid until the next. Plugins may keep parts of the request.
func (s *server) answer(request []byte) (reply []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			reply = fmt.Appendf([]byte{protocol.ReplyCrash}, "panic: %v%s", cause, panicSite())
		}
	}()
	r := record.NewReader(request)
	reply, err := s.dispatch(append(s.reply[:0], protocol.ReplyDone), r.Byte(), &r)
	switch crash, crashed := errors.AsType[*protocol.Crash](err); {
	case crashed:
		return append([]byte{protocol.ReplyCrash}, crash.Cause...)
	case spi.IsFatal(err):
		return append([]byte{protocol.ReplyFatal}, err.Error()...)
	case err != nil:
		return append([]byte{protocol.ReplyError}, err.Error()...)
	}
	s.reply = reply
	return reply
}

// panicSite names the innermost of the author's own frames.
func panicSite() string {
	callers := make([]uintptr, 32)
	for frames, more := runtime.CallersFrames(callers[:runtime.Callers(3, callers)]), true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		isOurs := strings.Contains(f.Function, "/weir/plugin.") || strings.Contains(f.Function, "/weir/internal/hosting")
		if !isOurs && !strings.HasPrefix(f.Function, "runtime.") {
			return fmt.Sprintf(" (%s:%d)", f.File, f.Line)
		}
	}
	return ""
}

func (s *server) dispatch(reply []byte, ask byte, r *record.Reader) ([]byte, error) {
	if ask == protocol.AskDescribe {
		all := catalog{Version: protocol.Version}
		for _, d := range definitions {
			all.Steps = append(all.Steps, d.description)
		}
		return record.AppendValue(reply, protocol.JSONValue(all)), nil
	}
	if ask != protocol.AskPlan && ask != protocol.AskOpen {
		return s.handler.Handle(reply, ask, r)
	}
	kind, name := spi.Kind(r.Text()), r.Text()
	offered := definitions
	if s.unlisted != nil {
		offered = []definition{*s.unlisted}
	}
	at := slices.IndexFunc(offered, func(d definition) bool { return d.Name == name && d.Kind == kind })
	if at < 0 {
		return nil, fmt.Errorf("the program no longer has a step called %q", name)
	}
	options, h := offered[at].new()
	err := setOptions(options, r.Value())
	if checker, ok := options.(interface{ Check() error }); ok && err == nil {
		err = checker.Check()
	}
	if ask == protocol.AskPlan {
		planned := []record.Field{{Name: "problems", Value: protocol.JSONValue(problemsOf(err))}}
		if actor, ok := h.(interface{ Traits() []record.Field }); ok && err == nil {
			planned = append(planned, actor.Traits()...)
		}
		return record.AppendValue(reply, record.Object(planned)), nil
	}
	if opener, ok := options.(interface{ Open(context.Context) error }); ok && err == nil {
		err = opener.Open(s.ctx)
	}
	if err == nil {
		s.opened, s.handler = options, h
	}
	return reply, err
}

func (s *server) close() {
	var err error
	defer func() {
		if cause := recover(); cause != nil || err != nil {
			s.log.Warn("cannot close the plugin", "error", err, "panic", cause)
		}
	}()
	if closer, ok := s.opened.(io.Closer); ok {
		err = closer.Close()
	}
}

// selfConn leads to a compiled-in plugin.
type selfConn struct {
	server
	cancel func()
	// idle holds a token unless a call is under way.
	idle chan struct{}
}

func dialSelf(log *slog.Logger) (Conn, error) {
	ctx, cancel := context.WithCancel(context.Background())
	c := &selfConn{server{ctx: ctx, log: log}, cancel, make(chan struct{}, 1)}
	c.idle <- struct{}{}
	return c, nil
}

func (c *selfConn) Call(ctx context.Context, request []byte) ([]byte, error) {
	select {
	case <-c.idle:
	case <-c.ctx.Done():
		return nil, c.ctx.Err()
	}
	request, replies := bytes.Clone(request), make(chan []byte, 1)
	call := func() {
		reply := append([]byte{protocol.ReplyCrash}, "it ended its goroutine"...)
		defer func() {
			c.idle <- struct{}{}
			replies <- reply
		}()
		reply = c.answer(request)
	}
	if ctx.Done() == nil {
		call()
		return <-replies, nil
	}
	go call()
	select {
	case reply := <-replies:
		return reply, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Close leaves a call that hangs to itself, since a goroutine cannot be stopped.
func (c *selfConn) Close() {
	c.cancel()
	select {
	case <-c.idle:
		c.close()
	default:
		go func() {
			<-c.idle
			c.close()
		}()
	}
}
