package status

import (
	"time"

	"github.com/weir/weir/internal/engine/job"
)

// NoteFlow changes a step's flow on this node.
func (t *Tracker) NoteFlow(step *job.Step, change func(f *Flow)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	change(&t.status.Steps[step.Index].Flow)
}

// flow returns a step's flow on this node, with the time of a write that the step is still in.
func (t *Tracker) flow(index int) Flow {
	f := t.status.Steps[index].Flow
	if since, writing := t.writingSince[index]; writing {
		f.BusySeconds += time.Since(since).Seconds()
	}
	return f
}

// BeginWriting counts a sink as busy until end is called.
func (t *Tracker) BeginWriting(sink *job.Step) (end func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.writingSince[sink.Index] = time.Now()
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.status.Steps[sink.Index].Flow = t.flow(sink.Index)
		delete(t.writingSince, sink.Index)
	}
}

// NoteDelivery counts a delivery that a sink has answered, and the rows that its destination took.
func (t *Tracker) NoteDelivery(sink *job.Step, rows, refused int64) {
	t.deliveries.Add(1)
	if rows == 0 {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	f := &t.status.Steps[sink.Index].Flow
	f.Sent += rows - refused
	f.SentBy = t.flow(sink.Index).BusySeconds
}
