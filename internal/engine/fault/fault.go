// Package fault carries an error out of code that cannot return one, such as a callback of a step's operator.
package fault

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// Must panics with err unless it is nil. The nearest [Guard] turns the panic back into err.
func Must(err error) {
	if err != nil {
		panic(err)
	}
}

// Guard turns a panic into an error. The error has the stack if the panic comes from a bug and not from [Must].
func Guard(call func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case runtime.Error:
			err = fmt.Errorf("panic: %w\n%s", cause, debug.Stack())
		case error:
			err = cause
		default:
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return call()
}
