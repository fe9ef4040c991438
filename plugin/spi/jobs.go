package spi

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Job is a job that is written in Go. Package weir builds and registers these.
type Job struct {
	// Batch and Zone have the defaults of a job file where they are zero.
	Batch time.Duration
	Zone  *time.Location
	// Steps may lack their names and defaults.
	Steps Steps
}

// BuildJob makes a registered job. expand replaces the $VARIABLES in a text as a job file's are.
type BuildJob func(expand func(text string) string) Job

// AddJob adds a job. It panics if the name is taken.
func (r *Registry) AddJob(name string, build BuildJob) {
	if _, taken := r.jobs[name]; taken {
		panic(fmt.Sprintf("plugin: two jobs are called %q", name))
	}
	if r.jobs == nil {
		r.jobs = map[string]BuildJob{}
	}
	r.jobs[name] = build
}

// Job finds a registered job.
func (r *Registry) Job(name string) (BuildJob, bool) {
	build, ok := r.jobs[name]
	return build, ok
}

// Jobs returns the names of the registered jobs, in order.
func (r *Registry) Jobs() []string { return slices.Sorted(maps.Keys(r.jobs)) }
