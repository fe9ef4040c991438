// Package sinks holds the sinks that need no server: print, stdout and files. Only the steps' option structs are
// promised to other modules.
package sinks

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/weir/weir/plugin"
)

func init() {
	plugin.Register[Stdout]("stdout", "Writes every row to standard output, for other programs to read.")
}

const standardOutput = "standard output"

// Stdout is the stdout step.
type Stdout struct {
	// Format stands in for that of WriteOptions, so that it can be the main option.
	Format string `weir:"format,main" default:"json" doc:"How rows are written."`
	plugin.WriteOptions
}

// PlanSink implements [plugin.Sink].
func (s *Stdout) PlanSink(p *plugin.Planner) (plugin.SinkPlan, error) {
	options := s.WriteOptions
	options.Format = s.Format
	writing, err := options.Plan(p)
	if err != nil {
		return plugin.SinkPlan{}, err
	}
	return plugin.SinkPlan{
		Destination: standardOutput,
		Promise:     plugin.AtLeastOnce, IgnoresIDs: true, Reach: plugin.Console,
		Open: func(_ context.Context, env *plugin.SinkEnv) (plugin.Writer, error) {
			return &stdoutWriter{out: env.Stdout, encoder: writing.NewEncoder()}, nil
		},
	}, nil
}

type stdoutWriter struct {
	out     io.Writer
	encoder plugin.Encoder
	buffer  []byte
}

func (w *stdoutWriter) Write(_ context.Context, d *plugin.Delivery) (plugin.Receipt, error) {
	receipt := plugin.Receipt{Durable: d.Sequence}
	w.buffer = w.buffer[:0]
	for i, block := range d.Blocks {
		w.buffer = w.encoder.Append(w.buffer, block, func(row int, reason error) {
			receipt.Refused = append(receipt.Refused, plugin.RefusedRow{Block: i, Row: row, Reason: reason})
		})
	}
	if err := show(w.out, w.buffer); err != nil {
		return plugin.Receipt{}, err
	}
	return receipt, nil
}

func (w *stdoutWriter) Close() error { return nil }

// show writes whole rows in one call, so that those of several sinks never mix.
func show(out io.Writer, rows []byte) error {
	if len(rows) == 0 {
		return nil
	}
	_, err := out.Write(rows)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, io.ErrClosedPipe) || errors.Is(err, os.ErrClosed) || isBrokenPipe(err):
		return plugin.Fatal(fmt.Errorf("standard output is closed: %w", syscall.EPIPE))
	default:
		return fmt.Errorf("writing to standard output: %w", err)
	}
}
