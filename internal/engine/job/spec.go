// Package job turns a job's steps into a checked plan, and matches the plan to the job's saved state.
//
// A [Spec] is the job as written. [NewPlan] checks the spec and builds a [Plan], which is the graph that the engine
// runs. [Plan.Match] then decides which saved state belongs to which step, and refuses an edit that would lose state. A
// [Path] lets the engine retract rows that an earlier plan sent to a sink.
package job

import (
	"time"

	"github.com/weir/weir/internal/hosting/protocol"
	"github.com/weir/weir/plugin/spi"
)

// Spec is a job as its author wrote it, with variables expanded, paths resolved and defaults filled in.
type Spec struct {
	// File names the job file in messages.
	File string
	// Dir is the absolute path of the job file's folder.
	Dir  string
	Name string
	// Named is true if the author wrote the name, and false if it comes from the file's name.
	Named bool
	// Registered names the job in the registry that the steps came from, and is empty if they were written out.
	Registered string
	Batch      time.Duration
	Zone       *time.Location
	Steps      spi.Steps
	// Answers, if set, holds the answers that plugins gave when the job was accepted. Planning adds new answers to it.
	Answers *protocol.Answers
}
