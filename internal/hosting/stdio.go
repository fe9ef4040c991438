package hosting

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
)

// ServeStdio answers requests on standard input with the defined steps, and exits when the input ends.
func ServeStdio() {
	if info, err := os.Stdin.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		fmt.Fprintln(os.Stderr,
			"This is a plugin for weir. Put it in the plugins folder, and `weir steps` lists what it offers.")
		os.Exit(2)
	}
	in := bufio.NewReader(os.Stdin)
	out := os.Stdout
	os.Stdout = os.Stderr // so that what the plugin prints stays out of the replies
	ctx, cancel := context.WithCancel(context.Background())
	requests := make(chan []byte, 1)
	go func() {
		for {
			request, err := protocol.ReadFrame(in, io.Discard)
			if err != nil {
				break
			}
			requests <- request
		}
		cancel()
		close(requests)
		time.AfterFunc(time.Second, func() { os.Exit(1) }) // a call that hangs must not keep the process alive
	}()
	s := server{ctx: ctx, log: slog.Default()}
	for request := range requests {
		reply := s.answer(request)
		if err := protocol.WriteFrame(out, reply); err != nil {
			break
		}
	}
	s.close()
	os.Exit(0)
}
