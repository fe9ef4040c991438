package checkpoint

import (
	"fmt"
	"strconv"

	"github.com/weir/weir/internal/engine/job"
)

// The keys that belong to the job as a whole. Those that end in a slash are prefixes.
const (
	identityKey = "identity"
	progressKey = "progress"
	// seenPrefix is followed by STEP/FIELD, for a watched field that some record has had.
	seenPrefix = "seen/"
	// DeadLetterPrefix is followed by a time and the name of a segment of dead letters.
	DeadLetterPrefix = "dead/"
	// stepPrefix is followed by a step's [job.Step.Number], a slash and a [Kind].
	stepPrefix = "step/"
)

// Kind is a kind of entry that one step owns. Those that end in a slash are prefixes.
type Kind string

// The entries of a receiver.
const (
	// Position is followed by the name of a split, and says how far the split has been read.
	Position Kind = "position/"
)

// The entries of a reducer.
const (
	// manifests is followed by a [manifestName], and holds the data of a [state.Manifest].
	manifests Kind = "state/"
	// changelogs is followed by FROM-TO/SEGMENT, for one segment of a [changelog].
	changelogs Kind = "log/"
	// edge is followed by an [EdgeName], and holds an [Edge].
	edge Kind = "edge/"
	// Zone is the job's time zone, once a time has gone into the reducer's state.
	Zone Kind = "zone"
	// Migrated is set once the state is no longer that of format 1, for a reducer to which that matters.
	Migrated Kind = "migrated"
)

// The entries of a sink.
const (
	// output is followed by a sequence, and holds an undelivered [OutputSegment].
	output Kind = "out/"
	// NextSequence numbers the sink's next segment of output.
	NextSequence Kind = "next"
	// Durable is the last sequence that the sink has made durable. That output may not have been deleted yet.
	Durable Kind = "durable"
	// Note is what the sink's writer last gave to [spi.SinkEnv.Commit].
	Note Kind = "note"
	// Inherited is the note of a write that was half done when the backup was taken from which the job was restored.
	Inherited Kind = "inherited"
	// Refused is followed by a sequence, and names the rows left out of a delivery that is not durable yet.
	Refused Kind = "refused/"
	// MarksRemovals is set once the sink has got a column for removed rows which its plan does not ask for.
	MarksRemovals Kind = "marks"
	// Prepared is set once [spi.SinkPlan.Before] has run.
	Prepared Kind = "before"
	// Partial is set once the sink may have been sent a row that the state does not keep.
	Partial Kind = "partial"
	// Retracted is set once the sink has been sent a removal.
	Retracted Kind = "removed"
	// refills counts how often the sink's destination has been filled again.
	refills Kind = "refills"
	// lost is the sink's durable sequence when a loss last stopped the job.
	lost Kind = "lost"
	// Moved is set from an edit that changes the sink's destination until a writer has opened there.
	Moved Kind = "moved"
)

// Key returns the key, or the prefix, of this kind of entry for the step with some [job.Step.Number].
func (k Kind) Key(step int) string { return StepPrefix(step) + string(k) }

// StepPrefix returns the start of every key of a step.
func StepPrefix(step int) string { return stepPrefix + strconv.Itoa(step) + "/" }

// OutputKey returns the key of one segment of a sink's undelivered output.
func OutputKey(sink int, sequence uint64) string {
	return fmt.Sprintf("%s%020d", output.Key(sink), sequence)
}

// SeenKey returns the key that is set once some record has had a watched field.
func SeenKey(watch *job.Watch) string { return seenPrefix + watch.Step.Handle + "/" + watch.Field }

// EdgeName names an edge among those of its reducer. The name outlasts edits, as long as the state at both ends does.
func EdgeName(to, input int) string { return fmt.Sprintf("%d.%d", to, input) }

// EdgeKey returns the key of the [Edge] between two steps.
func EdgeKey(from, to, input int) string { return edge.Key(from) + EdgeName(to, input) }

const spoolSplitPrefix = "spool@"

// SpoolSplit names the split that is a receiver's spool. A spool is on one node's disk, so each node has its own.
func SpoolSplit(node string) string { return spoolSplitPrefix + node }
