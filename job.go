// Package weir builds a job in Go, and runs it in this process or registers it with a weir binary of your own.
//
// A [Job] is a list of steps, as a job file is. A step is the struct of options of any receiver, transform, reducer or
// sink, or a Go function inside [Map], [FlatMap], [Filter], [Reduce], [UpdateState], [Source] or [ForEach].
//
// # Records as Go values
//
// A function takes and gives records as structs. An exported field stands for the record's field that its json tag
// names or, with no tag, for its name in snake case. It may be a string, a bool, a number, a [time.Time], a
// [record.Value], a type that is marshalled as text, or a struct, pointer, slice or map by string of those. Null and
// missing fields give the zero value, and a value that does not fit makes its record a dead letter. What a function
// is given is its own to keep.
//
// Functions are called from several goroutines at once, and again for the same record after a crash.
package weir

import (
	"time"

	_ "github.com/weir/weir/formats" // so that a receiver or sink works with no further import
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/plugin/spi"
)

// Job is a job that is written in Go. Running it changes neither it nor its steps.
type Job struct {
	// Name names the job's folder of saved state. It is "job" by default.
	Name string
	// Batch is the time between results, one second by default.
	Batch time.Duration
	// Zone is where days and hours are cut, UTC by default. It cannot be [time.Local].
	Zone *time.Location
	// Steps starts with a receiver, and ends with a sink or a [Fork]. Relative paths in them start from the working folder.
	Steps spi.Steps
}

// Step is one step of a job.
type Step = spi.Step

// Problems is the error for a bad job: a list of all that is wrong with it.
type Problems = job.Problems

// Problem is one of [Problems]. Its File is the job's name, its Line the place of the step in the job, counted from 1
// in the order written, and its Cause says what is wrong.
type Problem = job.Problem

// Check returns nil if the job is valid, and otherwise its [Problems]. It reads no input and no saved state.
func (j Job) Check() error {
	_, err := j.plan(false)
	return err
}

func (j Job) built() spi.Job { return spi.Job{Batch: j.Batch, Zone: j.Zone, Steps: j.Steps} }

func (j Job) plan(once bool) (*job.Plan, error) {
	spec, err := jobfile.Complete(j.Name, j.built(), ".", spi.Default)
	return job.PlanLoaded(spec, err, spi.Default, once)
}

// Register adds a job to a binary that calls cli.Main, in which name then stands for a job file: `weir run NAME`,
// `weir submit NAME`. Call it before Main. It panics if the name is taken.
//
// build is called whenever the job is planned, on each node, and must give the same job every time; the job's own Name
// is not used. expand replaces variables such as ${INPUT:-in.txt} with the values that they have where the command is
// typed.
func Register(name string, build func(expand func(text string) string) Job) {
	spi.Default.AddJob(name, func(expand func(string) string) spi.Job { return build(expand).built() })
}

// Steps makes a chain of steps. Each is a step's struct of options or a pointer to one, a [Step], or a further chain.
// An option that is left at its zero value has its default.
func Steps(steps ...any) spi.Steps {
	var chain spi.Steps
	for _, step := range steps {
		if inner, isChain := step.(spi.Steps); isChain {
			chain = append(chain, inner...)
		} else {
			chain = append(chain, asStep(step))
		}
	}
	return chain
}

func asStep(step any) Step {
	if ready, ok := step.(Step); ok {
		return ready
	}
	return Step{Options: step}
}

// WithID gives a step the name by which its saved state, its status and its dead letters go.
func WithID(id string, step any) Step {
	named := asStep(step)
	named.ID = id
	return named
}

// OnNode says on which node of a cluster a receiver or sink runs, or with [spi.AnyNode] that any will do.
func OnNode(node string, step any) Step {
	placed := asStep(step)
	placed.Node = node
	return placed
}

// Time is the step that makes the windows after it follow event time. Field names the field that holds it; Layout,
// Disorder, Idle, Keep and Ahead are the options of a job file's `time`.
type Time = job.Time

// Union merges in another stream, whose steps start with its receiver.
func Union(steps ...any) Step { return asStep(job.Union{Steps: Steps(steps...)}) }

// Fork sends the stream down each branch. It is the last step of its chain.
func Fork(branches ...spi.Branch) Step { return asStep(job.Fork{Branches: branches}) }

// Branch is one branch of a [Fork].
func Branch(name string, steps ...any) spi.Branch {
	return spi.Branch{Name: name, Steps: Steps(steps...)}
}
