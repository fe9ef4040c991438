package delivery

import (
	"sync"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// LanesFor returns how many lanes a sink may have, given its node's cores and its share of the memory.
func LanesFor(cores int, memory int64) int {
	// A lane holds a segment as bytes, as values and as text. That is a quarter of this at worst.
	const memoryForLane = 64 << 20
	return max(1, min(cores, int(memory/memoryForLane)))
}

// lane holds one segment on its way to the writer.
type lane struct {
	// busy is held by the goroutine that loads the segment. That goroutine owns the other fields meanwhile.
	busy   sync.WaitGroup
	buffer []byte
	blocks []*record.Block
	err    error
	// preparer, if set, has prepared the blocks. writer is the number of the writer that made it.
	preparer spi.Lane
	writer   int
}

// load reads and decodes a segment, and prepares it if the lane has a preparer.
func (l *lane) load(saved *checkpoint.Checkpoint, segment string) (err error) {
	l.buffer, err = saved.Segment(segment, l.buffer)
	if err != nil {
		return err
	}
	reader := record.NewReader(l.buffer)
	blocks := l.blocks[:cap(l.blocks)]
	n := 0
	for ; reader.Len() > 0; n++ {
		if n == len(blocks) {
			blocks = append(blocks, nil)
		}
		if blocks[n] == nil {
			blocks[n] = new(record.Block)
		}
		reader.Block(blocks[n])
	}
	l.blocks = blocks[:n]
	if reader.Err() == nil && l.preparer != nil {
		l.preparer.Prepare(l.blocks)
	}
	return reader.Err()
}

// readAhead loads the segments of one piece of work on several cores, and gives them back in order.
type readAhead struct {
	sink     *Sink
	segments []checkpoint.OutputSegment
	// loading has the lanes of the next segments, in order, and taken is the lane that the writer has.
	loading []*lane
	taken   *lane
}

// next returns the lane of the next segment, which is valid until the next call. A failure is in the lane, since it
// matters only if the segment is still needed: one that has become durable meanwhile may have been deleted.
func (r *readAhead) next() *lane {
	s := r.sink
	r.release()
	width := s.width()
	if len(r.loading) == 0 && (width == 1 || len(r.segments) == 1) {
		r.taken = s.idleLane()
		r.taken.preparer = nil
		r.taken.err = r.taken.load(s.config.Saved, r.segments[0].Name)
		r.segments = r.segments[1:]
		return r.taken
	}
	for len(r.loading) < width && len(r.segments) > 0 {
		r.start(r.segments[0].Name)
		r.segments = r.segments[1:]
	}
	r.taken = r.loading[0]
	r.loading = r.loading[1:]
	r.taken.busy.Wait()
	return r.taken
}

func (r *readAhead) start(segment string) {
	s := r.sink
	l := s.idleLane()
	if l.preparer == nil || l.writer != s.writers {
		l.preparer = s.newPreparer()
		l.writer = s.writers
	}
	l.busy.Go(func() {
		l.err = fault.Guard(func() error { return l.load(s.config.Saved, segment) })
	})
	r.loading = append(r.loading, l)
}

func (r *readAhead) release() {
	if r.taken != nil {
		r.sink.idleLanes = append(r.sink.idleLanes, r.taken)
		r.taken = nil
	}
}

// close waits for the lanes whose segments are not needed after all.
func (r *readAhead) close() {
	r.release()
	for _, l := range r.loading {
		l.busy.Wait()
	}
	r.sink.idleLanes = append(r.sink.idleLanes, r.loading...)
}

// width returns how many segments may be in lanes at once.
func (s *Sink) width() int {
	switch s.writer.(type) {
	case nil:
		return 1 // The first segment decides which writer is opened.
	case spi.LaneWriter:
		return max(1, s.config.Lanes)
	}
	// One lane that reads and decodes keeps ahead of any writer.
	return max(1, min(s.config.Lanes, 2))
}

func (s *Sink) idleLane() *lane {
	last := len(s.idleLanes) - 1
	if last < 0 {
		return new(lane)
	}
	l := s.idleLanes[last]
	s.idleLanes = s.idleLanes[:last]
	return l
}

func (s *Sink) newPreparer() spi.Lane {
	if writer, hasLanes := s.writer.(spi.LaneWriter); hasLanes {
		return writer.NewLane()
	}
	return nil
}
