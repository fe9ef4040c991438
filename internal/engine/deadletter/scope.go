package deadletter

import (
	"encoding/binary"
	"slices"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/record"
)

// Scope says which part of the job a refusal kept a record from, in terms that outlast edits. Handles do not, since a
// new step can take over the handle of a later one. The numbers of saved state do.
type Scope struct {
	// producer and refuser are the numbers of the record's producer and of the step that refused it, or 0.
	producer, refuser int
	// Owed has the numbers of the reducers and sinks that lack the record. Served has those of the producer's other
	// reducers and sinks, which must not get the record again.
	Owed, Served []int
	// Passed has the handles under which the balance counts the record's way from where it was kept to its refusal.
	Passed []string
}

// refusal is all that a [Scope] depends on, within one plan.
type refusal struct {
	producer, after string
	refuser         *job.Step
}

func (r refusal) scope(plan *job.Plan) Scope {
	scope := Scope{refuser: r.refuser.Number}
	var walk func(node *job.Node, passed []string, isBehindRefuser bool)
	walk = func(node *job.Node, passed []string, isBehindRefuser bool) {
		for _, next := range node.Next {
			if next.Step == r.refuser {
				scope.Passed = passed[slices.Index(passed, r.after)+1:]
			}
			lacksRecord := isBehindRefuser || next.Step == r.refuser
			switch {
			case next.Edge == nil:
				walk(next, append(slices.Clip(passed), next.Step.Handle), lacksRecord)
			case lacksRecord:
				scope.Owed = append(scope.Owed, next.Step.Number)
			default:
				scope.Served = append(scope.Served, next.Step.Number)
			}
		}
	}
	if producer := producerCalled(plan, r.producer); producer != nil {
		scope.producer = producer.Number
		// Input that could not be read has reached no step at all.
		walk(producer.Root, nil, r.after == "")
	}
	return scope
}

func producerCalled(plan *job.Plan, handle string) *job.Producer {
	for _, r := range plan.Receivers {
		if r.Handle == handle {
			return &r.Producer
		}
	}
	for _, r := range plan.Reducers {
		if r.Handle == handle {
			return &r.Producer
		}
	}
	return nil
}

func (s Scope) encode() string {
	data := binary.AppendUvarint(nil, uint64(s.producer))
	data = binary.AppendUvarint(data, uint64(s.refuser))
	for _, numbers := range [][]int{s.Owed, s.Served} {
		data = binary.AppendUvarint(data, uint64(len(numbers)))
		for _, number := range numbers {
			data = binary.AppendUvarint(data, uint64(number))
		}
	}
	for _, handle := range s.Passed {
		data = record.AppendBytes(data, handle)
	}
	return string(data)
}

func decodeScope(data string) Scope {
	var s Scope
	r := record.NewReader([]byte(data))
	s.producer = int(r.Uvarint())
	s.refuser = int(r.Uvarint())
	for _, numbers := range []*[]int{&s.Owed, &s.Served} {
		for range r.Uvarint() {
			*numbers = append(*numbers, int(r.Uvarint()))
		}
	}
	for r.Len() > 0 {
		s.Passed = append(s.Passed, r.Text())
	}
	return s
}
