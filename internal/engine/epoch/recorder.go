package epoch

import (
	"fmt"
	"time"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/deadletter"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/record"
)

// RecorderConfig is what a [Recorder] needs.
type RecorderConfig struct {
	// Node is where the recorder runs.
	Node   string
	Plan   *job.Plan
	Ledger *persistence.Ledger
	// SegmentPrefix starts the name of each segment. No other recorder, in any generation, has the same.
	SegmentPrefix string
	// AwaitsPuts makes [Recorder.WriteSegment] wait until a [persistence.Remote] has the segment.
	AwaitsPuts bool
	// Now is the wall clock.
	Now func() time.Time
	// OnDeadLetter is told of each new dead letter. It calls describe only if it wants the text.
	OnDeadLetter func(describe func() string)
}

// Recorder gathers one actor's [Report]. It is used by one goroutine at a time, and panics for [fault.Guard] if it
// cannot write a segment.
type Recorder struct {
	config   RecorderConfig
	next     Report
	segments int

	sealer *deadletter.Sealer
	// letters holds the encoded dead letters that are in no segment yet.
	letters     []byte
	letterCount int64
}

// NewRecorder returns a recorder with an empty report.
func NewRecorder(config RecorderConfig) *Recorder {
	return &Recorder{config: config, sealer: deadletter.NewSealer(config.Plan)}
}

// Take returns the report so far, and starts the next.
func (r *Recorder) Take() Report {
	r.flushDeadLetters()
	report := r.next
	r.next = Report{}
	return report
}

// Change adds changes to the epoch's commit.
func (r *Recorder) Change(changes ...persistence.Change) {
	r.next.Changes = append(r.next.Changes, changes...)
}

// WriteSegment stores data, and returns its name. The names sort in the order written. A segment that no committed
// change names is deleted at the next start.
func (r *Recorder) WriteSegment(data []byte) string { return r.write(r.config.Ledger.Put, "-", data) }

// OutputMark is in the name of every segment of output, whichever actor has written it.
const OutputMark = "-outbox-"

// WriteOutput stores encoded blocks for a sink. The segment is deleted as soon as the sink has made it durable.
func (r *Recorder) WriteOutput(blocks []byte, rows int) checkpoint.OutputSegment {
	name := r.write(r.config.Ledger.PutTransient, OutputMark, blocks)
	return checkpoint.OutputSegment{Name: name, Bytes: int64(len(blocks)), Rows: int64(rows), Node: r.config.Node}
}

func (r *Recorder) write(put func(name string, data []byte) error, mark string, data []byte) string {
	r.segments++
	name := fmt.Sprintf("%s%s%010d", r.config.SegmentPrefix, mark, r.segments)
	fault.Must(put(name, data))
	if r.config.AwaitsPuts {
		fault.Must(r.config.Ledger.AwaitPuts())
	}
	return name
}

// Discard deletes a segment that was written, and that no change has named.
func (r *Recorder) Discard(segment string) { fault.Must(r.config.Ledger.Discard(segment)) }

// Count returns a step's counts, to add to until the report is taken.
func (r *Recorder) Count(step *job.Step) *checkpoint.Counts {
	if r.next.Counts == nil {
		r.next.Counts = make([]checkpoint.Counts, len(r.config.Plan.Steps))
	}
	return &r.next.Counts[step.Index]
}

// Recount adds to the counts that are kept under a handle, unless an edit has done away with that handle.
func (r *Recorder) Recount(handle string, change checkpoint.Counts) {
	for _, step := range r.config.Plan.Steps {
		if step.Handle == handle {
			counts := r.Count(step)
			*counts = checkpoint.Sum(*counts, change)
		}
	}
}

// Uncounted calls run, and leaves out of the report whatever run counts.
func (r *Recorder) Uncounted(run func()) {
	counts := r.next.Counts
	r.next.Counts = nil
	run()
	r.next.Counts = counts
}

// EventTime notes that a clock has seen an event time.
func (r *Recorder) EventTime(input ClockInput, at int64) {
	if r.next.Latest == nil {
		r.next.Latest = map[ClockInput]int64{}
	}
	if latest, noted := r.next.Latest[input]; !noted || at > latest {
		r.next.Latest[input] = at
	}
}

// Sighting notes that a watched field was seen, or missed.
func (r *Recorder) Sighting(sighting FieldSighting) { r.next.Fields = append(r.next.Fields, sighting) }

// DeadLetter counts and keeps a record that a step has refused.
func (r *Recorder) DeadLetter(step *job.Step, reason error, letter record.Value) {
	r.Count(step).Dead++
	r.config.OnDeadLetter(func() string {
		return deadletter.Origin(letter) + ": " + step.Handle + ": " + reason.Error()
	})
	r.KeepDeadLetter(r.sealer.Seal(letter, step, reason, r.config.Now()))
}

// KeepDeadLetter keeps a letter that has been counted before, such as one that a replay could not feed in.
func (r *Recorder) KeepDeadLetter(sealed record.Value) {
	r.letters = record.AppendValue(r.letters, sealed)
	r.letterCount++
	if len(r.letters) >= checkpoint.SegmentBytes {
		r.flushDeadLetters()
	}
}

func (r *Recorder) flushDeadLetters() {
	if r.letterCount == 0 {
		return
	}
	name := r.WriteSegment(r.letters)
	// The time in the key keeps the letters of all actors roughly in order.
	key := fmt.Sprintf("%s%020d-%s", checkpoint.DeadLetterPrefix, r.config.Now().UnixNano(), name)
	segment := checkpoint.DeadLetterSegment{Count: r.letterCount, Bytes: int64(len(r.letters))}
	r.Change(checkpoint.SetSegment(key, name, segment))
	r.letters = r.letters[:0]
	r.letterCount = 0
}
