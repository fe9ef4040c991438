package checkpoint

import (
	"fmt"
	"iter"

	"github.com/weir/weir/internal/engine/job"
)

// SegmentBytes is about the most that a segment of output or of dead letters holds.
const SegmentBytes = 1 << 20

// leastWeight is what even a tiny segment counts for against a limit. Each is an entry in the ledger too, so their
// number needs a bound as well as their size.
const leastWeight = 4 << 10

// OutputSegment describes the rows of one delivery to a sink.
type OutputSegment struct {
	// Name is stored as the entry's segment, and not in its JSON.
	Name      string `json:"-" cbor:"name"`
	Sequence  uint64 `json:"sequence"`
	Bytes     int64  `json:"bytes"`
	Rows      int64  `json:"rows"`
	Time      int64  `json:"time"`
	EndsBatch bool   `json:"ends_batch,omitempty"`
	// Former says that it removes rows of the job as it was before an edit, which do not fit the sink's columns now.
	Former bool `json:"former,omitempty"`
	// Node is the one that wrote it, and so has it at hand. It is not stored.
	Node string `json:"-" cbor:"node"`
}

// Weight is what the segment counts for against the limit of a sink's outbox.
func (s OutputSegment) Weight() int64 { return max(s.Bytes, leastWeight) }

// Output returns a sink's undelivered output, in order.
func (c *Checkpoint) Output(sink int) []OutputSegment {
	var segments []OutputSegment
	for _, entry := range c.Under(output.Key(sink)) {
		segment := Decode[OutputSegment](entry)
		segment.Name = entry.Segment
		segments = append(segments, segment)
	}
	return segments
}

// DurableSequence returns the last sequence that a sink has made durable, or 0.
func (c *Checkpoint) DurableSequence(sink int) uint64 {
	return Decode[uint64](c.Get(Durable.Key(sink)))
}

// SinkInstance is [spi.SinkEnv.Instance].
func (c *Checkpoint) SinkInstance(identity Identity, sink *job.Sink) string {
	instance := fmt.Sprintf("%sn%d", identity.Instance, sink.Number)
	if n := c.refills(sink); n > 0 {
		instance += fmt.Sprintf("r%d", n)
	}
	return instance
}

// DeadLetterSegment describes a segment of dead letters.
type DeadLetterSegment struct {
	// Name is stored as the entry's segment, and not in its JSON.
	Name  string `json:"-"`
	Count int64  `json:"count"`
	Bytes int64  `json:"bytes"`
}

// Weight is what the segment counts for against the limit of a job's dead letters.
func (s DeadLetterSegment) Weight() int64 { return max(s.Bytes, leastWeight) }

// DeadLetters loops over the segments of dead letters, with their keys, oldest first.
func (c *Checkpoint) DeadLetters() iter.Seq2[string, DeadLetterSegment] {
	return func(yield func(string, DeadLetterSegment) bool) {
		for rest, entry := range c.Under(DeadLetterPrefix) {
			segment := Decode[DeadLetterSegment](entry)
			segment.Name = entry.Segment
			if !yield(DeadLetterPrefix+rest, segment) {
				return
			}
		}
	}
}

// CountDeadLetters returns how many dead letters the checkpoint keeps.
func (c *Checkpoint) CountDeadLetters() (count int64) {
	for _, segment := range c.DeadLetters() {
		count += segment.Count
	}
	return count
}
