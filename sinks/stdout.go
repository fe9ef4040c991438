// Package sinks holds the sinks that need no server: print, stdout and files. Only the steps' option structs are
// promised to other modules.
package sinks

import (
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/sinks/internal/console"
)

func init() {
	spi.Register[Stdout]("stdout", "Writes every row to standard output, for other programs to read.")
}

// Stdout is the stdout step.
type Stdout struct {
	// Format stands in for that of WriteOptions, so that it can be the main option.
	Format string `weir:"format,main" default:"json" doc:"How rows are written."`
	spi.WriteOptions
}

// HasColumns implements [spi.EncodingSink].
func (s *Stdout) HasColumns(registry *spi.Registry) bool {
	return spi.WriteOptions{Format: s.Format}.HasColumns(registry)
}

// PlanSink implements [spi.Sink].
func (s *Stdout) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	options := s.WriteOptions
	options.Format = s.Format
	return console.PlanStdout(p, options)
}
