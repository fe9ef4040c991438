package hosting

import (
	"bytes"
	"context"
	"log/slog"

	"github.com/weir/weir/internal/hosting/protocol"
)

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
	request = bytes.Clone(request) // The plugin may keep it, and the caller reuses it.
	replies := make(chan []byte, 1)
	call := func() {
		reply := append([]byte{protocol.ReplyCrash}, "it ended its goroutine"...)
		defer func() {
			c.idle <- struct{}{}
			replies <- reply
		}()
		reply = c.answer(request)
	}
	if ctx.Done() == nil { // Nothing can interrupt the call, so it needs no goroutine.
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

// Close does not wait for a call that hangs, since a goroutine cannot be stopped. The plugin is then closed if and
// when that call returns.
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
