package actors

import (
	"slices"
	"time"
)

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
	// cut is when its input really ended, which on a busy machine is later than End.
	cut int64
}

const keptBatches, keptSeconds = 50, 600

func (h *History) add(b Batch) {
	if b.Read+b.Rows+b.Dead > 0 {
		h.Batches = append(h.Batches[max(0, len(h.Batches)+1-keptBatches):], b)
	}
	if n := len(h.Seconds); n > 0 && h.Seconds[n-1].End.Add(-1).Unix() == b.End.Add(-1).Unix() {
		last := h.Seconds[n-1]
		b.Span, b.Read, b.Rows, b.Dead = b.Span+last.Span, b.Read+last.Read, b.Rows+last.Rows, b.Dead+last.Dead
		b.Processing, b.Delay, h.Seconds = max(b.Processing, last.Processing), max(b.Delay, last.Delay), h.Seconds[:n-1]
	}
	h.Seconds = append(h.Seconds[max(0, len(h.Seconds)+1-keptSeconds):], b)
}

// History returns the job's recent batches, as far back as this node has coordinated it.
func (j *Job) History() History {
	j.board.mu.Lock()
	defer j.board.mu.Unlock()
	return History{append([]Batch{}, j.board.history.Batches...), append([]Batch{}, j.board.history.Seconds...)}
}

// batchEnded notes that the commit of a batch's last epoch is done.
func (c *coordinator) batchEnded(e *endedEpoch, number uint64, total RunStatus) {
	end := min(c.batchTime(e), e.now)
	b := Batch{
		Number: number, End: time.Unix(0, end).In(c.plan.Zone), Span: time.Duration(end - c.lastBatch.end).Seconds(),
		Read: total.Read - c.lastBatch.total.Read, Rows: total.given - c.lastBatch.total.given, Dead: max(0, total.Dead-c.lastBatch.total.Dead),
		Processing: time.Duration(c.now - end).Seconds(), cut: e.now,
	}
	for _, q := range c.queues {
		if waiting := q.following(q.written); len(waiting) > 0 {
			b.Delay = max(b.Delay, time.Duration(c.now-waiting[0].Time).Seconds())
		}
	}
	c.lastBatch.end, c.lastBatch.total, c.ended = end, total, append(c.ended, b)
}

// takeBatches moves the batches that have ended into the history, and marks the totals for the rates.
func (b *board) takeBatches(c *coordinator) {
	if n := len(c.ended); n > 0 {
		b.committedAt = time.Now()
		b.meter.add(mark{time.Duration(c.ended[n-1].cut), b.committedAt, b.steps()})
	} else if len(b.meter.marks) == 0 {
		b.meter.add(mark{time.Duration(c.now), time.Now(), b.steps()})
	}
	for _, batch := range c.ended {
		for _, step := range b.steps() {
			batch.Unread, batch.UnreadBytes = batch.Unread+step.Unread, batch.UnreadBytes+step.UnreadBytes
		}
		b.history.add(batch)
		b.status.LastBatch, b.status.ProcessingSeconds = batch, b.status.ProcessingSeconds+batch.Processing
	}
	c.ended = slices.Delete(c.ended, 0, len(c.ended))
}
