package weir

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/weir/weir/internal/typed"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// Map replaces each record by what f makes of it. In is a struct, or [record.Value] for the whole record; Out is a
// struct. An error or a panic makes the record a dead letter, but an error from [spi.Fatal] fails the job.
func Map[In, Out any](f func(in In) (Out, error)) Step {
	return Step{Name: "map", Options: &flatMap[In, Out]{missing: f == nil, one: true, written: f, f: func(in In, emit func(Out)) error {
		out, err := f(in)
		if err == nil {
			emit(out)
		}
		return err
	}}}
}

// FlatMap replaces each record by those that f gives to emit before it returns. Types and faults are those of [Map];
// nothing is passed on of a record that fails.
func FlatMap[In, Out any](f func(in In, emit func(Out)) error) Step {
	return Step{Name: "flat_map", Options: &flatMap[In, Out]{missing: f == nil, f: f, written: f}}
}

// Filter keeps the records for which keep is true, with all their fields. A panic makes the record a dead letter.
func Filter[In any](keep func(in In) bool) Step {
	return Step{Name: "filter", Options: &filter[In]{keep}}
}

func needFunction(missing bool) error {
	if missing {
		return errors.New("it is nil")
	}
	return nil
}

// catch is deferred around a user's function, and makes its panic an error that says where it was raised.
func catch(err *error) {
	if cause := recover(); cause != nil {
		*err = panicked(cause)
	}
}

func panicked(cause any) error {
	var callers [32]uintptr
	frames, raised := runtime.CallersFrames(callers[:runtime.Callers(0, callers[:])]), false
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		if raised && !strings.HasPrefix(frame.Function, "runtime.") && !strings.HasPrefix(frame.Function, "internal/") {
			return fmt.Errorf("panic at %s:%d: %v", filepath.Base(frame.File), frame.Line, cause)
		}
		raised = raised || frame.Function == "runtime.gopanic"
	}
	return fmt.Errorf("panic: %v", cause)
}

type flatMap[In, Out any] struct {
	f            func(In, func(Out)) error
	written      any // the function as the user gave it
	missing, one bool
}

// PlanTransform implements [spi.Transform].
func (s *flatMap[In, Out]) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	in, inErr := typed.ForRecords[In](true)
	out, outErr := typed.ForRecords[Out](false)
	return spi.TransformPlan{
		Reads: in.Reads(), Writes: out.Fields(), OnlyWrites: true, KeepsAll: s.one, Splits: !s.one,
		Code: codeOf(s.written, p),
		New: func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
			m := &flatMapper[In, Out]{f: s.f, reader: in.NewReader(p.Zone)}
			m.writer, m.emit = out.NewWriter(&m.reader.Scratch)
			return m, nil
		},
	}, ownProblems(needFunction(s.missing), inErr, outErr)
}

// ownProblems marks problems as those of the function alone, so that they are reported whatever the steps before give.
func ownProblems(problems ...error) error {
	for i, problem := range problems {
		if problem != nil {
			problems[i] = &spi.OptionError{Option: "func", Err: problem}
		}
	}
	return errors.Join(problems...)
}

type flatMapper[In, Out any] struct {
	f      func(In, func(Out)) error
	emit   func(Out)
	reader *typed.Reader[In]
	writer *typed.Writer
	in     In
}

func (m *flatMapper[In, Out]) call(row int) (err error) {
	defer catch(&err)
	if err := m.reader.Read(row, &m.in); err != nil {
		return err
	}
	if err := m.f(m.in, m.emit); err != nil {
		return err
	}
	return m.writer.Err()
}

// Map implements [spi.Mapper].
func (m *flatMapper[In, Out]) Map(in *record.Block, out spi.Output) error {
	m.reader.Start(in)
	for row := range in.Len {
		m.writer.Begin(row)
		if err := m.call(row); spi.IsFatal(err) {
			return err
		} else if err != nil {
			m.writer.Undo()
			out.Reject(row, err)
		}
		if m.writer.Len() >= record.BlockRows || row == in.Len-1 {
			out.Emit(m.writer.Take())
		}
	}
	return nil
}

type filter[In any] struct{ keep func(In) bool }

// PlanTransform implements [spi.Transform].
func (s *filter[In]) PlanTransform(p *spi.Planner) (spi.TransformPlan, error) {
	in, err := typed.ForRecords[In](true)
	return spi.TransformPlan{
		Reads: in.Reads(), Known: true, Code: codeOf(s.keep, p),
		New: func(context.Context, *spi.TransformEnv) (spi.Mapper, error) {
			return &filterMapper[In]{keep: s.keep, reader: in.NewReader(p.Zone)}, nil
		},
	}, ownProblems(needFunction(s.keep == nil), err)
}

type filterMapper[In any] struct {
	keep   func(In) bool
	reader *typed.Reader[In]
	in     In
	rows   []int32
	block  record.Block
}

func (m *filterMapper[In]) call(row int) (keep bool, err error) {
	defer catch(&err)
	err = m.reader.Read(row, &m.in)
	return err == nil && m.keep(m.in), err
}

// Map implements [spi.Mapper].
func (m *filterMapper[In]) Map(in *record.Block, out spi.Output) error {
	m.reader.Start(in)
	m.rows = m.rows[:0]
	for row := range in.Len {
		if keep, err := m.call(row); keep {
			m.rows = append(m.rows, int32(row))
		} else if err != nil {
			out.Reject(row, err)
		}
	}
	if len(m.rows) == in.Len {
		out.Emit(in, nil)
	} else {
		m.block.Take(in, m.rows)
		out.Emit(&m.block, m.rows)
	}
	return nil
}
