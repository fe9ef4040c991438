package deadletter

import (
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// Sealer completes the dead letters of one plan. It is used by one goroutine at a time.
type Sealer struct {
	plan *job.Plan
	// scopes holds them encoded, since working one out walks the plan.
	scopes map[refusal]string
}

// NewSealer returns a sealer for a plan that has been matched to its saved state.
func NewSealer(plan *job.Plan) *Sealer { return &Sealer{plan: plan, scopes: map[refusal]string{}} }

// Seal returns a letter as it is stored: with the step that refused the record, the reason and the time.
func (s *Sealer) Seal(letter record.Value, refuser *job.Step, reason error, now time.Time) record.Value {
	fields := []record.Field{{Name: reasonMember, Value: validText(reason.Error())}}
	fields = append(fields, letter.Fields()...)
	if columns, isPartial := s.columnsRead(letter); isPartial {
		fields = append(fields, record.Field{Name: columnsMember, Value: columns})
	}
	fields = append(fields,
		record.Field{Name: scopeMember, Value: record.Text(s.scope(letter, refuser))},
		record.Field{Name: stepMember, Value: record.Text(refuser.Handle)},
		record.Field{Name: timeMember, Value: record.Time(now.Truncate(time.Millisecond).UnixNano())},
	)
	if errors.Is(reason, keyed.ErrDropped) {
		fields = append(fields, record.Field{Name: droppedMember, Value: record.Int(int64(refuser.Number))})
	}
	return record.Object(fields)
}

func (s *Sealer) scope(letter record.Value, refuser *job.Step) string {
	info := replayInfoOf(letter)
	key := refusal{producer: info.Producer, after: info.After, refuser: refuser}
	if _, known := s.scopes[key]; !known {
		s.scopes[key] = key.scope(s.plan).encode()
	}
	return s.scopes[key]
}

// columnsRead lists the columns of a letter's record, if its receiver has skipped others.
func (s *Sealer) columnsRead(letter record.Value) (columns record.Value, isPartial bool) {
	after := text(letter, afterMember)
	for _, r := range s.plan.Receivers {
		if r.Handle == after && skipsColumns(r) {
			var names []record.Value
			for _, name := range slices.Sorted(slices.Values(r.Projection.Fields)) {
				names = append(names, record.Text(name))
			}
			return record.List(names), true
		}
	}
	return columns, false
}

// skipsColumns reports whether a receiver never sees some columns, as in Parquet. Text can be decoded again in whole.
func skipsColumns(r *job.Receiver) bool { return r.Reading.OpenFile != nil && !r.Projection.All }
