// Package console writes the rows of the `print` and `stdout` sinks to the job's standard output.
package console

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/weir/weir/plugin/spi"
)

const standardOutput = "standard output"

// console is the job's standard output, as print and stdout use it.
type console struct {
	env *spi.SinkEnv
	// shown is the last sequence that a kept output has. It stays 0 for any other output.
	shown uint64
}

func openConsole(env *spi.SinkEnv) (*console, error) {
	if env.Kept == nil {
		return &console{env: env}, nil
	}
	shown, err := env.Kept.Last(env.Instance)
	return &console{env: env, shown: shown}, outputError(err)
}

// hasShown reports whether a delivery's rows came out before a restart.
func (c *console) hasShown(d *spi.Delivery) bool {
	return c.env.Kept != nil && len(d.Blocks) > 0 && d.Sequence <= c.shown
}

// show writes the text of the deliveries up to a sequence in one call, so that the rows of several sinks never mix.
func (c *console) show(sequence uint64, text []byte) error {
	if len(text) == 0 {
		return nil
	}
	if c.env.Kept == nil || sequence <= c.shown {
		_, err := c.env.Stdout.Write(text)
		return outputError(err)
	}
	c.shown = sequence
	return outputError(c.env.Kept.WriteDelivery(c.env.Instance, sequence, text))
}

func outputError(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.ErrClosedPipe) || errors.Is(err, os.ErrClosed) || isBrokenPipe(err):
		return spi.Fatal(fmt.Errorf("standard output is closed: %w", syscall.EPIPE))
	default:
		return fmt.Errorf("writing to standard output: %w", err)
	}
}
