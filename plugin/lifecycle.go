package plugin

import "context"

// Checker is a plugin that checks its options beyond their types, for `weir check`. Check has no side effects. It
// reports the fault of one option with [BadOption].
type Checker interface{ Check() error }

// Opener is a plugin that has something to set up. Each actor that runs a step has its own copy of the step's struct.
// The actor opens its copy first, and calls it from one goroutine at a time. After an error, the engine waits and tries
// again. ctx ends when the copy is no longer used.
type Opener interface {
	Open(ctx context.Context) error
}
