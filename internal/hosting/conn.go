package hosting

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const defaultTimeout = 30 * time.Second

// Conn leads to one running copy of a plugin.
type Conn interface {
	// Call sends a request and returns the reply, which is valid until the next call. Call returns early when ctx
	// ends. Calls never overlap, and after an error the only further call is Close.
	Call(ctx context.Context, request []byte) (reply []byte, err error)
	// Close stops the plugin. It is called once, possibly during Call.
	Close()
}

// Dial starts a copy of a plugin.
type Dial func(log *slog.Logger) (Conn, error)

// exchange makes one call, and returns a reader of the reply's body. A reply that reports a failure becomes an error,
// and so does a call that outlasts a timeout above 0.
func exchange(ctx context.Context, conn Conn, request []byte, timeout time.Duration) (record.Reader, error) {
	limited := ctx
	if timeout > 0 {
		var cancel func()
		limited, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	reply, err := conn.Call(limited, request)
	switch {
	case ctx.Err() != nil:
		err = ctx.Err()
	case errors.Is(err, context.DeadlineExceeded):
		err = &protocol.Crash{Cause: fmt.Sprintf("it did not answer within %v", timeout), Hung: true}
	case err != nil:
	case len(reply) == 0:
		err = errGarbled
	case reply[0] == protocol.ReplyDone:
		return record.NewReader(reply[1:]), nil
	case reply[0] == protocol.ReplyError:
		err = errors.New(string(reply[1:]))
	case reply[0] == protocol.ReplyFatal:
		err = spi.Fatal(errors.New(string(reply[1:])))
	case reply[0] == protocol.ReplyCrash:
		err = &protocol.Crash{Cause: string(reply[1:])}
	default:
		err = errGarbled
	}
	return record.Reader{}, err
}

// askOnce starts a plugin for one request, whose reply is a value.
func askOnce(ctx context.Context, dial Dial, log *slog.Logger, request []byte, answer any) error {
	conn, err := dial(log)
	if err != nil {
		return err
	}
	defer conn.Close()
	r, err := exchange(ctx, conn, request, defaultTimeout)
	if err != nil {
		return err
	}
	v := r.Value()
	if r.Err() != nil {
		return errGarbled
	}
	return json.Unmarshal(v.AppendJSON(nil, time.UTC), answer)
}
