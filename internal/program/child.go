package program

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/weir/weir/internal/hosting"
	"github.com/weir/weir/internal/hosting/protocol"
)

// grace is how long a child has to exit once its input has ended.
const grace = 2 * time.Second

// Dial returns a way to start the program at path.
func Dial(path string) hosting.Dial {
	limiter := newLimiter() // shared, so that restarts do not lift the limit
	return func(log *slog.Logger) (hosting.Conn, error) {
		log = log.With("program", filepath.Base(path))
		c := &child{
			cmd: exec.Command(path), replies: make(chan []byte, 1), exited: make(chan struct{}), silent: make(chan struct{}),
			stderr: &lineLog{log: log, limiter: limiter, level: slog.LevelInfo, message: "plugin says"},
			stray:  &lineLog{log: log, limiter: limiter, level: slog.LevelWarn, message: strayMessage},
		}
		if err := c.start(); err != nil {
			return nil, err
		}
		return c, nil
	}
}

const strayMessage = "plugin prints to standard output, which is for replies; print to standard error"

// child is one running copy of a program.
type child struct {
	cmd           *exec.Cmd
	stdin         io.WriteCloser
	outputs       []*os.File
	stderr, stray *lineLog
	draining      sync.WaitGroup

	asked   atomic.Bool
	replies chan []byte
	// silent is closed once no more replies can come, and fault then says why if the child is not simply gone.
	silent chan struct{}
	fault  error
	exited chan struct{}
	killed atomic.Bool
}

func (c *child) start() (err error) {
	// weir's own settings include its token, and addresses that may hold passwords.
	c.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(strings.ToUpper(v), "WEIR_") })
	c.cmd.SysProcAttr = attributes()
	// With pipes of our own, Wait does not depend on grandchildren that hold them open.
	for _, stream := range []*io.Writer{&c.cmd.Stdout, &c.cmd.Stderr} {
		r, w, err := os.Pipe()
		if err != nil {
			c.closeOutputs()
			return err
		}
		defer w.Close()
		*stream, c.outputs = w, append(c.outputs, r)
	}
	if c.stdin, err = c.cmd.StdinPipe(); err == nil {
		started := make(chan error)
		go c.run(started)
		err = <-started
	}
	if err != nil {
		c.closeOutputs()
		return err
	}
	c.draining.Go(c.readReplies)
	c.draining.Go(func() {
		_, _ = io.Copy(c.stderr, c.outputs[1]) // it ends with the child
		c.stderr.close()
	})
	return nil
}

// run keeps its thread for the child's life, because Linux takes the end of that thread for the parent's death.
func (c *child) run(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	err := c.cmd.Start()
	if started <- err; err == nil {
		_ = c.cmd.Wait() // the outcome is in ProcessState
		killGroup(c.cmd.Process)
		close(c.exited)
	}
}

func (c *child) readReplies() {
	defer c.stray.close()
	r := bufio.NewReader(c.outputs[0])
	for {
		reply, err := protocol.ReadFrame(r, c.stray)
		if err == nil && c.asked.Swap(false) {
			c.replies <- reply
			continue
		}
		if err == nil {
			c.fault = &protocol.Crash{Cause: "it sent a reply that was not asked for"}
		} else if errors.As(err, new(*protocol.Crash)) {
			c.fault = err
		}
		close(c.silent)
		_, _ = io.Copy(io.Discard, r)
		return
	}
}

// Call implements [hosting.Conn].
func (c *child) Call(ctx context.Context, request []byte) ([]byte, error) {
	defer context.AfterFunc(ctx, c.kill)()
	c.asked.Store(true)
	if protocol.WriteFrame(c.stdin, request) == nil {
		select {
		case reply := <-c.replies:
			return reply, nil
		case <-c.exited:
		case <-c.silent:
			if c.fault != nil {
				c.kill()
				return nil, c.fault
			}
		}
	}
	c.finish()
	select {
	case reply := <-c.replies: // its last words
		return reply, nil
	default:
		return nil, cmp.Or(ctx.Err(), c.cause())
	}
}

// cause says why a child has gone.
func (c *child) cause() error {
	if c.killed.Load() {
		return &protocol.Crash{Cause: "it closed its standard input or output"}
	}
	if killedFromOutside(c.cmd.ProcessState) {
		return fmt.Errorf("%s was ended from outside (%v)", filepath.Base(c.cmd.Path), c.cmd.ProcessState)
	}
	cause := fmt.Sprintf("%s ended (%v)", filepath.Base(c.cmd.Path), c.cmd.ProcessState)
	if last := cmp.Or(c.stderr.lastLine(), c.stray.lastLine()); last != "" {
		cause += " after printing: " + last
	}
	return &protocol.Crash{Cause: cause}
}

func (c *child) kill() {
	select {
	case <-c.exited:
	default:
		c.killed.Store(true)
		killGroup(c.cmd.Process)
		_ = c.cmd.Process.Kill() // it may have exited
		_ = c.stdin.Close()
	}
}

// finish returns when the child is gone and its output is read.
func (c *child) finish() {
	killing := time.AfterFunc(grace, c.kill)
	<-c.exited
	killing.Stop()
	closing := time.AfterFunc(grace, c.closeOutputs)
	c.draining.Wait()
	closing.Stop()
}

func (c *child) closeOutputs() {
	for _, output := range c.outputs {
		_ = output.Close()
	}
}

// Close implements [hosting.Conn].
func (c *child) Close() {
	_ = c.stdin.Close() // it is closed already if the child has gone
	c.finish()
	c.closeOutputs()
}
