package status

import "time"

// History is a running job's recent past, oldest first.
type History struct {
	// Batches has the last ones that read or gave anything.
	Batches []Batch `json:"batches"`
	// Seconds has one entry for each second in which batches ended, with their sums and their worst times.
	Seconds []Batch `json:"seconds"`
}

// Batch describes a committed batch.
type Batch struct {
	Number uint64    `json:"number"`
	End    time.Time `json:"end"`
	// Span is the time that it covers, in seconds.
	Span float64 `json:"span_seconds"`
	// Read counts records, Rows what it gave the sinks, and Dead its dead letters.
	Read int64 `json:"read"`
	Rows int64 `json:"rows"`
	Dead int64 `json:"dead"`
	// Processing is the time from its end to its commit. Records are worked on as they come, so that is not all the work.
	Processing float64 `json:"processing_seconds"`
	// Delay is how long the oldest output that a sink had not yet been given had waited by then.
	Delay float64 `json:"delay_seconds"`
	// Unread and UnreadBytes are the receivers' lag by then.
	Unread      int64 `json:"unread"`
	UnreadBytes int64 `json:"unread_bytes"`
}

// EndedBatch is a batch as the coordinator reports it, without the receivers' lag.
type EndedBatch struct {
	Batch
	// CutAt is the arrival time at which its input really ended, which on a busy machine is later than End.
	CutAt int64
}

const keptBatches, keptSeconds = 50, 600

func (h *History) add(b Batch) {
	if b.Read+b.Rows+b.Dead > 0 {
		h.Batches = appendBounded(h.Batches, b, keptBatches)
	}
	if last := len(h.Seconds) - 1; last >= 0 && h.Seconds[last].second() == b.second() {
		h.Seconds[last] = b.mergedWith(h.Seconds[last])
	} else {
		h.Seconds = appendBounded(h.Seconds, b, keptSeconds)
	}
}

func appendBounded(batches []Batch, b Batch, most int) []Batch {
	return append(batches[max(0, len(batches)+1-most):], b)
}

// second is the Unix second in which the batch ended. A batch that ends on the second belongs to the one before.
func (b Batch) second() int64 { return b.End.Add(-1).Unix() }

func (b Batch) mergedWith(earlier Batch) Batch {
	b.Span += earlier.Span
	b.Read += earlier.Read
	b.Rows += earlier.Rows
	b.Dead += earlier.Dead
	b.Processing = max(b.Processing, earlier.Processing)
	b.Delay = max(b.Delay, earlier.Delay)
	return b
}

// History returns a copy of the job's recent batches.
func (t *Tracker) History() History {
	t.mu.Lock()
	defer t.mu.Unlock()
	return History{Batches: append([]Batch{}, t.history.Batches...), Seconds: append([]Batch{}, t.history.Seconds...)}
}

// addBatches adds batches to the history, and marks the steps' totals for the rates.
func (t *Tracker) addBatches(ended []EndedBatch, now int64) {
	if len(ended) == 0 {
		if len(t.meter.marks) == 0 {
			t.meter.add(mark{at: time.Duration(now), seen: time.Now(), steps: t.steps()})
		}
		return
	}
	steps := t.steps()
	t.committedAt = time.Now()
	t.meter.add(mark{at: time.Duration(ended[len(ended)-1].CutAt), seen: t.committedAt, steps: steps})
	for _, batch := range ended {
		for _, step := range steps {
			batch.Unread += step.Unread
			batch.UnreadBytes += step.UnreadBytes
		}
		t.history.add(batch.Batch)
		t.status.LastBatch = batch.Batch
		t.status.ProcessingSeconds += batch.Processing
	}
}
