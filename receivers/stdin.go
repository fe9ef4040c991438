// Package receivers holds the built-in receivers that need no client library: files, socket, stdin and generate. Only
// the steps' option structs are promised to other modules.
package receivers

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/plugin"
	"github.com/weir/weir/receivers/internal/sniff"
)

func init() {
	plugin.Register[Stdin]("stdin", "Reads standard input until it ends.")
}

// Stdin is the `stdin` receiver.
type Stdin struct {
	Linger *time.Duration `weir:"linger" default:"5s" doc:"How long the input must be still before the last record of multiline is taken as whole."`
	plugin.ReadOptions
}

// PlanReceiver implements [plugin.Receiver].
func (s *Stdin) PlanReceiver(p *plugin.Planner) (plugin.ReceiverPlan, error) {
	reading, err := planStream(p, s.ReadOptions, s.Linger)
	return plugin.ReceiverPlan{Source: "stdin", Reading: reading, Listen: copyStdin}, err
}

func planStream(p *plugin.Planner, options plugin.ReadOptions, linger *time.Duration) (*plugin.Reading, error) {
	reading, err := options.Plan(p)
	if err == nil && linger != nil {
		reading.Linger = *linger
	}
	return reading, err
}

func copyStdin(ctx context.Context, env *plugin.ReceiverEnv, spool plugin.Spool) error {
	if env.Stdin == nil {
		return plugin.Fatal(errors.New("this job has no standard input; use `weir run`, or receive from files or a socket"))
	}
	spool.Up()
	err := spool.Copy(ctx, "stdin", sniff.TextOnly(env.Stdin))
	if err == nil || ctx.Err() != nil {
		return err
	}
	// A second try would start in the middle of a record, and without the header.
	return plugin.Fatal(fmt.Errorf("reading standard input: %w", err))
}
