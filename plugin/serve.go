package plugin

import (
	"context"

	"github.com/weir/weir/internal/hosting"
)

// Checker is a plugin that checks its options beyond their types, for `weir check`. Check has no side effects. It
// reports the fault of one option with [BadOption].
type Checker interface{ Check() error }

// Opener is a plugin that has something to set up. Each actor that runs a step has its own copy of the step's struct,
// which it opens first and calls from one goroutine at a time. After an error, the engine waits and tries again.
// ctx ends when the copy is no longer used.
type Opener interface {
	Open(ctx context.Context) error
}

// Serve makes this process a plugin program that offers the steps from [RegisterActor], [RegisterTransform],
// [RegisterReceiver] and [RegisterSink]. It exits when weir closes its standard input. What the program prints goes
// to weir's log.
func Serve() { hosting.ServeStdio() }
