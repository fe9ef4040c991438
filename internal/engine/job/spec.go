// Package job turns a job file into a checked plan of stages.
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
	// Dir is its absolute folder.
	Dir  string
	Name string
	// Named says that the name was written, and does not come from the file's.
	Named bool
	// Registered names the job in the registry that the steps came from, and is empty if they were written out.
	Registered string
	Batch      time.Duration
	Zone       *time.Location
	Steps      spi.Steps
	// Answers, if set, has what plugins said when the job was accepted, and takes what they say when it is planned.
	Answers *protocol.Answers
}

// Time is the step that makes windows follow a field.
type Time struct {
	Field    string         `weir:"field,main,required" doc:"The field that holds each record's time."`
	Layout   string         `weir:"layout" doc:"A strftime pattern, or unix, unix_ms, unix_us or unix_ns. By default ISO 8601 and epoch numbers are read."`
	Disorder *time.Duration `weir:"disorder" default:"5s" doc:"How long a window waits for records that are out of order."`
	Idle     time.Duration  `weir:"idle" default:"1m" doc:"How long a silent input holds windows open."`
	Keep     *time.Duration `weir:"keep" default:"1h" doc:"How long a closed window can be corrected by late records."`
	Ahead    *time.Duration `weir:"ahead" default:"1d" doc:"A record stamped further past the clock is a dead letter."`
}

// Union is the step that merges in another stream.
type Union struct {
	Steps spi.Steps `weir:"steps,inline,required" doc:"The steps of the other stream, starting with its receiver."`
}

// Fork is the step that sends a stream down several branches.
type Fork struct {
	Branches spi.Branches `weir:"branches,inline,required" doc:"A name and steps for each branch."`
}

func init() {
	for _, entry := range []spi.Entry{
		{Name: "time", Summary: "Makes the windows from here on follow a field, not arrival.", New: func() any { return new(Time) }},
		{Name: "union", Summary: "Merges in another stream.", New: func() any { return new(Union) }},
		{Name: "fork", Summary: "Sends the stream down each branch.", New: func() any { return new(Fork) }},
	} {
		entry.Kind = spi.KindStructure
		spi.Default.Add(entry)
	}
}
