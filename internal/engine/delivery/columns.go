package delivery

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// columns says how a sink's columns differ from those that were planned.
type columns struct {
	// marksRemovals says that there is a column for removed rows. Most jobs never remove a row, so a format such as CSV
	// gets that column only when the first removal comes. It then keeps it.
	marksRemovals bool
	// former has the fields of rows from before an edit, while those are being delivered or removed.
	former      []string
	marksFormer bool
}

func (c columns) equal(other columns) bool {
	return c.marksRemovals == other.marksRemovals && c.marksFormer == other.marksFormer &&
		slices.Equal(c.former, other.former)
}

// savedColumns returns the columns that the sink had when the job last ran.
func (s *Sink) savedColumns() columns {
	takesResults := slices.ContainsFunc(s.plan.Inputs, func(e *job.Edge) bool { return e.Identified })
	wasMarked := s.config.Saved.Has(checkpoint.MarksRemovals.Key(s.plan.Number))
	return columns{marksRemovals: wasMarked && takesResults && s.plan.Replan != nil}
}

// fitColumns closes the writer if it lacks the columns for a segment's rows, and plans one that has them.
func (s *Sink) fitColumns(segment checkpoint.OutputSegment, blocks []*record.Block) error {
	// A segment's removals come first.
	wanted := s.columns.fittedTo(s.plan, segment, blocks[0].Removed, blocks[len(blocks)-1])
	if wanted.equal(s.columns) {
		return nil
	}
	if s.writer != nil && s.written > s.durable {
		if err := s.deliver(&spi.Delivery{Sequence: s.written, Flush: true}, 0); err != nil {
			return err
		}
	}
	s.Close()
	if wanted.marksRemovals {
		s.config.Recorder.Change(checkpoint.ByteFlag(checkpoint.MarksRemovals.Key(s.plan.Number)))
	}
	return s.planColumns(wanted)
}

// fittedTo returns the columns that a sink which has these needs for a segment, given its last block.
func (c columns) fittedTo(sink *job.Sink, segment checkpoint.OutputSegment, hasRemovals bool, last *record.Block) columns {
	if sink.Replan == nil {
		return c
	}
	wanted := columns{marksRemovals: c.marksRemovals}
	planned := sink.Inputs[0].Fields
	isUnplanned := func(field string) bool { return !slices.Contains(planned, field) }
	// Output that waited while the job was edited may have fields that the columns now lack.
	outlivedEdit := !last.Removed && planned != nil && slices.ContainsFunc(last.Fields, isUnplanned)
	if segment.Former || outlivedEdit {
		for _, name := range last.Fields {
			wanted.former = append(wanted.former, strings.Clone(name))
		}
		wanted.marksFormer = hasRemovals
	} else if hasRemovals && !sink.Marks {
		wanted.marksRemovals = true
	}
	return wanted
}

func (s *Sink) planColumns(wanted columns) error {
	plan, err := wanted.plan(s.plan)
	if err != nil {
		return spi.Fatal(err)
	}
	s.columns = wanted
	s.newWriter = plan.Open
	return nil
}

// plan returns the plan of a sink that has these columns.
func (c columns) plan(sink *job.Sink) (spi.SinkPlan, error) {
	if !c.marksRemovals && c.former == nil {
		return sink.SinkPlan, nil
	}
	marks := c.marksRemovals || c.marksFormer || sink.Marks
	plan, err := sink.Replan(c.former, marks)
	if err != nil && c.former != nil {
		// The sink's options name fields that only the new rows have.
		return sink.Replan(nil, marks)
	}
	return plan, err
}
