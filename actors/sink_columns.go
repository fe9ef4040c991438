package actors

import (
	"slices"
	"strings"

	"github.com/weir/weir/internal/job"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
)

// sinkColumns says how a sink's columns differ from those that were planned. Most jobs never remove a row, so a format
// such as CSV gets its column for removals only when the first one comes. It then keeps it.
type sinkColumns struct {
	marked bool
	// former has the fields of rows from before an edit, while those are being delivered or removed.
	former      []string
	marksFormer bool
}

// fitColumns closes the writer if it lacks the columns for a piece's rows, and plans one that has them.
func (s *sinkActor) fitColumns(piece outboxPiece, blocks []*record.Block) error {
	if s.plan.Replan == nil {
		return nil
	}
	wanted := sinkColumns{marked: s.columns.marked}
	planned, last := s.plan.Inputs[0].Fields, blocks[len(blocks)-1]
	isUnplanned := func(field string) bool { return !slices.Contains(planned, field) }
	// Output that waited while the job was edited may have fields that the columns now lack.
	waited := !last.Removed && planned != nil && slices.ContainsFunc(last.Fields, isUnplanned)
	if piece.Former || waited {
		for _, name := range last.Fields {
			wanted.former = append(wanted.former, strings.Clone(name))
		}
		wanted.marksFormer = blocks[0].Removed
	} else if blocks[0].Removed && !s.plan.Marks {
		wanted.marked = true
	}
	if wanted.marked == s.columns.marked && wanted.marksFormer == s.columns.marksFormer && slices.Equal(wanted.former, s.columns.former) {
		return nil
	}
	if s.writer != nil && s.written > s.durable {
		if err := s.write(&plugin.Delivery{Sequence: s.written, Flush: true}); err != nil {
			return err
		}
	}
	s.close()
	if wanted.marked {
		s.tally.change(set(stepKey(s.plan.Number, underMarks), []byte{1}))
	}
	return s.planColumns(wanted)
}

// savedColumns returns the columns that the sink had when the job last ran.
func (s *sinkActor) savedColumns() sinkColumns {
	results := slices.ContainsFunc(s.plan.Inputs, func(e *job.Edge) bool { return e.Identified })
	marked := s.g.view.Get(stepKey(s.plan.Number, underMarks)).Value != nil
	return sinkColumns{marked: marked && results && s.plan.Replan != nil}
}

func (s *sinkActor) planColumns(columns sinkColumns) error {
	s.columns, s.newWriter = columns, s.plan.Open
	if !columns.marked && columns.former == nil {
		return nil
	}
	marks := columns.marked || columns.marksFormer || s.plan.Marks
	plan, err := s.plan.Replan(columns.former, marks)
	if err != nil && columns.former != nil {
		// Its options name fields that only the new rows have.
		plan, err = s.plan.Replan(nil, marks)
	}
	if err != nil {
		return plugin.Fatal(err)
	}
	s.newWriter = plan.Open
	return nil
}
