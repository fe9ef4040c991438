package delivery

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/plugin/spi"
)

// Lanes is how a sink reaches the job's lanes.
type Lanes interface {
	// Start gives a task to a lane, and returns at once. await returns nil if the generation ends first.
	Start(task LaneTask) (await func() *Prepared)
}

// ahead has lanes prepare the segments of one piece of work, ahead of the writer.
type ahead struct {
	sink *Sink
	// tasks are those of the next segments, in order. The segments in rest come after those.
	tasks []startedTask
	rest  []checkpoint.OutputSegment
}

type startedTask struct {
	// columns are those that the writer had at the start.
	columns columns
	await   func() *Prepared
}

// next returns what a lane has made of the next segment, or nil if the writer is to have the segment's blocks.
func (a *ahead) next() *Prepared {
	a.start()
	if len(a.tasks) == 0 {
		a.rest = a.rest[1:]
		return nil
	}
	task := a.tasks[0]
	a.tasks = a.tasks[1:]
	prepared := task.await()
	if prepared == nil {
		return nil
	}
	a.sink.fitWindow(cap(prepared.Data))
	if len(prepared.Data) > 0 && task.columns.equal(a.sink.columns) {
		return prepared
	}
	prepared.Recycle()
	return nil
}

// leastWindow lets a lane work on one segment while the writer has another.
const leastWindow = 2

// fitWindow goes by the memory of the last answer, since text can be many times the size of its segment: JSON repeats
// each name in each row. The window widens by one at a time, so that one small answer does not let many large ones start.
func (s *Sink) fitWindow(answerBytes int) {
	affordable := int(s.config.AheadBytes / int64(max(answerBytes, 1)))
	s.window = max(leastWindow, min(s.window+1, s.config.Ahead, affordable))
}

func (a *ahead) start() {
	s := a.sink
	// With no writer yet, the next segment decides which one is opened.
	_, takesPrepared := s.writer.(spi.LaneWriter)
	isAlone := len(a.tasks)+len(a.rest) == 1
	if s.config.Lanes == nil || !takesPrepared || s.columns.former != nil || isAlone {
		return
	}
	for len(a.tasks) < s.window && len(a.rest) > 0 {
		task := LaneTask{Sink: s.plan.Index, Segment: a.rest[0], MarksRemovals: s.columns.marksRemovals, Hint: s.hint}
		a.tasks = append(a.tasks, startedTask{columns: s.columns, await: s.config.Lanes.Start(task)})
		a.rest = a.rest[1:]
	}
}

// close waits for the tasks that are not needed after all, so that no lane reads a segment which has been trimmed.
func (a *ahead) close() {
	for _, task := range a.tasks {
		if prepared := task.await(); prepared != nil {
			prepared.Recycle()
		}
	}
}
