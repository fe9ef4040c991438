package plugin

import "github.com/weir/weir/internal/hosting"

// Serve makes this process a plugin program that offers the steps from [RegisterActor], [RegisterTransform],
// [RegisterReceiver] and [RegisterSink]. It exits when weir closes its standard input. What the program prints goes
// to weir's log.
func Serve() { hosting.ServeStdio() }
