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
	if s.plan.Replan == nil {
		return nil
	}
	wanted := s.columnsFor(segment, blocks)
	if wanted.equal(s.columns) {
		return nil
	}
	if s.writer != nil && s.written > s.durable {
		if err := s.deliver(&spi.Delivery{Sequence: s.written, Flush: true}); err != nil {
			return err
		}
	}
	s.Close()
	if wanted.marksRemovals {
		s.config.Recorder.Change(checkpoint.ByteFlag(checkpoint.MarksRemovals.Key(s.plan.Number)))
	}
	return s.planColumns(wanted)
}

func (s *Sink) columnsFor(segment checkpoint.OutputSegment, blocks []*record.Block) columns {
	wanted := columns{marksRemovals: s.columns.marksRemovals}
	// A segment's removals come first.
	hasRemovals := blocks[0].Removed
	last := blocks[len(blocks)-1]
	planned := s.plan.Inputs[0].Fields
	isUnplanned := func(field string) bool { return !slices.Contains(planned, field) }
	// Output that waited while the job was edited may have fields that the columns now lack.
	outlivedEdit := !last.Removed && planned != nil && slices.ContainsFunc(last.Fields, isUnplanned)
	if segment.Former || outlivedEdit {
		for _, name := range last.Fields {
			wanted.former = append(wanted.former, strings.Clone(name))
		}
		wanted.marksFormer = hasRemovals
	} else if hasRemovals && !s.plan.Marks {
		wanted.marksRemovals = true
	}
	return wanted
}

func (s *Sink) planColumns(wanted columns) error {
	s.columns = wanted
	s.newWriter = s.plan.Open
	if !wanted.marksRemovals && wanted.former == nil {
		return nil
	}
	marks := wanted.marksRemovals || wanted.marksFormer || s.plan.Marks
	plan, err := s.plan.Replan(wanted.former, marks)
	if err != nil && wanted.former != nil {
		// The sink's options name fields that only the new rows have.
		plan, err = s.plan.Replan(nil, marks)
	}
	if err != nil {
		return spi.Fatal(err)
	}
	s.newWriter = plan.Open
	return nil
}
