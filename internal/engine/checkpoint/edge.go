package checkpoint

import (
	"slices"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
)

// Edge says how a reducer's rows have gone down one edge so far. After an edit, it tells what has to be sent again or
// retracted.
type Edge struct {
	// Recipe is a hash, as Code and Look are. It is empty for an edge that is new.
	Recipe string `json:"recipe"`
	// Cached says that the edge's retraction cache has every row that was sent.
	Cached bool `json:"remembered"`
	// Zone is the job's. Format 1 has neither Zone nor the fields after it.
	Zone string `json:"zone,omitempty"`
	// Names is [job.Edge.Names]. Path is set for an edge to a sink whose rows are not cached.
	Names []string  `json:"names"`
	Path  *job.Path `json:"path,omitempty"`
	// Code is [job.Edge.Code]. Look and Key are those of the sink.
	Code string   `json:"code,omitempty"`
	Look string   `json:"look,omitempty"`
	Key  []string `json:"key,omitempty"`
	// Resend says that the sink may hold anything by now.
	Resend bool `json:"resend,omitempty"`
}

// Edge returns the zero value for an edge that is new.
func (c *Checkpoint) Edge(key string) Edge { return Decode[Edge](c.Get(key)) }

// IsNew reports whether no row has gone down the edge yet.
func (e Edge) IsNew() bool { return e.Recipe == "" }

// IsFormat1 reports whether the edge was last stored in format 1.
func (e Edge) IsFormat1() bool { return !e.IsNew() && e.Zone == "" }

// Renamed returns the fields of an old row, with those of a table's key under the names that they have now.
func (e Edge) Renamed(fields, key []string) []string {
	if len(e.Key) != len(key) || slices.Equal(e.Key, key) {
		return fields
	}
	fields = slices.Clone(fields)
	for i, name := range fields {
		if at := slices.Index(e.Key, name); at >= 0 {
			fields[i] = key[at]
		} else if slices.Contains(key, name) {
			fields[i] = "" // Another field has taken this name.
		}
	}
	return fields
}

// resend returns the changes that make reducers send their current rows to a sink.
func (c *Checkpoint) resend(sink *job.Sink) []persistence.Change {
	var changes []persistence.Change
	for _, input := range sink.Inputs {
		if input.Identified {
			key := EdgeKey(input.From.Number, sink.Number, 0)
			saved := c.Edge(key)
			saved.Resend = true
			changes = append(changes, Set(key, saved))
		}
	}
	return changes
}
