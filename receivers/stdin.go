// Package receivers holds the built-in receivers that need no client library: files, socket, stdin and generate. Only
// the steps' option structs are promised to other modules.
package receivers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers/internal/sniff"
)

func init() {
	spi.Register[Stdin]("stdin", "Reads standard input until it ends.")
}

// Stdin is the `stdin` receiver.
type Stdin struct {
	Linger *time.Duration `weir:"linger" default:"5s" doc:"How long the input must be still before the last record of multiline is taken as whole."`
	spi.ReadOptions
}

// PlanReceiver implements [spi.Receiver].
func (s *Stdin) PlanReceiver(p *spi.Planner) (spi.ReceiverPlan, error) {
	reading, err := planStream(p, s.ReadOptions, s.Linger)
	return spi.ReceiverPlan{Source: "stdin", Reading: reading, Listen: copyStdin}, err
}

func planStream(p *spi.Planner, options spi.ReadOptions, linger *time.Duration) (*spi.Reading, error) {
	reading, err := options.Plan(p)
	if err == nil && linger != nil {
		reading.Linger = *linger
	}
	return reading, err
}

func copyStdin(ctx context.Context, env *spi.ReceiverEnv, spool spi.Spool) error {
	if env.Stdin == nil {
		return spi.Fatal(errors.New("this job has no standard input; use `weir run`, or receive from files or a socket"))
	}
	spool.Up()
	err := spool.Copy(ctx, "stdin", sniff.TextOnly(env.Stdin))
	if err == nil || ctx.Err() != nil {
		return err
	}
	// A second try would start in the middle of a record, and without the header.
	return spi.Fatal(fmt.Errorf("reading standard input: %w", err))
}
