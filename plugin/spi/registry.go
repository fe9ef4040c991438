package spi

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/weir/weir/internal/suggest"
)

// Kind is what a step does in a job.
type Kind string

// The kinds of step.
const (
	KindReceiver  Kind = "receiver"
	KindTransform Kind = "transform"
	KindReducer   Kind = "reducer"
	KindSink      Kind = "sink"
	// KindStructure is the kind of `time`, `union` and `fork`, which shape the plan and are not plugins.
	KindStructure Kind = "structure"
)

// Entry is a registered step.
type Entry struct {
	Name string
	Kind Kind
	// Summary is one sentence on what the step does.
	Summary string
	// New returns a pointer to an empty struct of options.
	New func() any
}

// Registry holds steps and formats by name. A receiver may share its name with a step of another kind, since a step's
// place says which step is meant. Formats and jobs are added before any job is planned. Steps may be added at any time.
type Registry struct {
	// mu guards the steps, since a node adds the steps of a plugin program once the program works.
	mu        sync.RWMutex
	receivers map[string]Entry
	others    map[string]Entry

	formats map[string]Format
	jobs    map[string]BuildJob
}

// Default is the registry that steps add themselves to when their package is imported.
var Default = NewRegistry()

// NewRegistry returns a registry with no steps and no formats.
func NewRegistry() *Registry {
	return &Registry{receivers: map[string]Entry{}, others: map[string]Entry{}, formats: map[string]Format{}}
}

// Register adds the receiver, transform or sink whose options are the struct T to [Default]. It panics if the name is
// taken or *T is no step.
func Register[T any](name, summary string) {
	entry := Entry{Name: name, Summary: summary, New: func() any { return new(T) }}
	switch entry.New().(type) {
	case Receiver:
		entry.Kind = KindReceiver
	case Transform:
		entry.Kind = KindTransform
	case Sink:
		entry.Kind = KindSink
	default:
		panic(fmt.Sprintf("plugin: %T is not a receiver, transform or sink", entry.New()))
	}
	Default.Add(entry)
}

// Add adds a step. It panics if the name is taken.
func (r *Registry) Add(entry Entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	entries := r.entries(entry.Kind == KindReceiver)
	if _, taken := entries[entry.Name]; taken {
		panic(fmt.Sprintf("plugin: two steps are called %q", entry.Name))
	}
	entries[entry.Name] = entry
}

// AddFormat adds a format. It panics if the name is taken.
func (r *Registry) AddFormat(format Format) {
	if _, taken := r.formats[format.Name]; taken {
		panic(fmt.Sprintf("plugin: two formats are called %q", format.Name))
	}
	r.formats[format.Name] = format
}

func (r *Registry) entries(receiver bool) map[string]Entry {
	if receiver {
		return r.receivers
	}
	return r.others
}

// Step finds a receiver, or a step that stands after a receiver.
func (r *Registry) Step(name string, receiver bool) (Entry, bool) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	entry, ok := r.entries(receiver)[name]
	return entry, ok
}

// Steps returns the receivers, or all the other steps, by name.
func (r *Registry) Steps(receiver bool) []Entry {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var sorted []Entry
	for _, name := range slices.Sorted(maps.Keys(r.entries(receiver))) {
		sorted = append(sorted, r.entries(receiver)[name])
	}
	return sorted
}

// Formats returns the names of the formats, in order.
func (r *Registry) Formats() []string { return slices.Sorted(maps.Keys(r.formats)) }

// Format finds a format. The error names the format with the nearest name.
func (r *Registry) Format(name string) (Format, error) {
	format, ok := r.formats[name]
	if !ok {
		return format, BadOption("format", "there is no format %q%s", name, suggest.Suggest(name, r.Formats()))
	}
	return format, nil
}
