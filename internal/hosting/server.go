package hosting

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"slices"
	"strings"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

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

// answer returns a reply that is valid until the next call. Plugins may keep parts of the request.
func (s *server) answer(request []byte) (reply []byte) {
	defer func() {
		if cause := recover(); cause != nil {
			reply = fmt.Appendf([]byte{protocol.ReplyCrash}, "panic: %v%s", cause, panicSite())
		}
	}()
	r := record.NewReader(request)
	ask := r.Byte()
	reply, err := s.dispatch(append(s.reply[:0], protocol.ReplyDone), ask, &r)
	crash, crashed := errors.AsType[*protocol.Crash](err)
	switch {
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

// panicSite returns the file and line of the innermost stack frame that is the plugin author's.
func panicSite() string {
	callers := make([]uintptr, 32)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		isOurs := strings.Contains(f.Function, "/weir/plugin.") ||
			strings.Contains(f.Function, "/weir/internal/hosting")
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
	return s.planOrOpen(reply, ask, r)
}

// planOrOpen makes the step that a request names and checks its options. For an open request, it also opens the step.
func (s *server) planOrOpen(reply []byte, ask byte, r *record.Reader) ([]byte, error) {
	kind := spi.Kind(r.Text())
	name := r.Text()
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
		s.opened = options
		s.handler = h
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
