package message

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/job"
)

// Role is what an actor does.
type Role string

// The roles.
const (
	RoleSupervisor  Role = "supervisor"
	RoleCoordinator Role = "coordinator"
	RoleCommitter   Role = "committer"
	RoleReceiver    Role = "receiver"
	RoleRangeReader Role = "range-reader"
	RoleMapper      Role = "mapper"
	RoleReducer     Role = "reducer"
	RoleOutbox      Role = "outbox"
	RoleLane        Role = "lane"
	RoleSink        Role = "sink"
)

// Address names an actor within one generation of a job, on whichever node it runs.
type Address struct {
	Role Role
	// Step is an index into [job.Plan.Steps]. Index tells apart the actors of one role and step.
	Step, Index int
}

func (a Address) String() string { return fmt.Sprintf("%s-%d-%d", a.Role, a.Step, a.Index) }

// Stage names all the actors of one role and step.
type Stage struct {
	Role Role
	Step int
}

// Stage returns the stage that an actor is part of.
func (a Address) Stage() Stage { return Stage{Role: a.Role, Step: a.Step} }

// The actors that a job has one of. Each node has a supervisor, and the address is that on the coordinator's node.
var (
	Supervisor  = Address{Role: RoleSupervisor}
	Coordinator = Address{Role: RoleCoordinator}
	Committer   = Address{Role: RoleCommitter}
)

// ReceiverAt returns the address of a receiver's actor.
func ReceiverAt(id epoch.ReceiverID) Address {
	return Address{Role: RoleReceiver, Step: id.Step, Index: id.Share}
}

// RangeReaderAt returns the address of the range reader on one of the job's cores.
func RangeReaderAt(core int) Address { return Address{Role: RoleRangeReader, Index: core} }

// MapperAt returns the address of the mapper on one of the job's cores.
func MapperAt(core int) Address { return Address{Role: RoleMapper, Index: core} }

// ReducerAt returns the address of one of a reducer's operators.
func ReducerAt(r *job.Reducer, operator int) Address {
	return Address{Role: RoleReducer, Step: r.Index, Index: operator}
}

// OutboxOf returns the address of a sink's outbox.
func OutboxOf(s *job.Sink) Address { return Address{Role: RoleOutbox, Step: s.Index} }

// SinkOf returns the address of a sink's actor.
func SinkOf(s *job.Sink) Address { return Address{Role: RoleSink, Step: s.Index} }

// EndOf returns the address of one of the operators at the end of an edge.
func EndOf(edge *job.Edge, operator int) Address {
	if edge.Sink != nil {
		return OutboxOf(edge.Sink)
	}
	return ReducerAt(edge.Reducer, operator)
}

// Layout says which actors a generation has: a mapper on each core, each reducer's operators, an outbox and an actor
// for each sink, and an actor for each share of each receiver.
type Layout struct {
	Plan *job.Plan
	// Cores counts those of all nodes.
	Cores int
	// Shares has, by step, the node of each share of the receivers that have more than the usual one.
	Shares map[int][]string
}

// Receivers returns the actors of some receivers.
func (l Layout) Receivers(receivers ...*job.Receiver) []epoch.ReceiverID {
	var ids []epoch.ReceiverID
	for _, r := range receivers {
		for share := range max(1, len(l.Shares[r.Index])) {
			ids = append(ids, epoch.ReceiverID{Step: r.Index, Share: share})
		}
	}
	return ids
}

// Receiver returns the step of a receiver's actor.
func (l Layout) Receiver(id epoch.ReceiverID) *job.Receiver {
	return l.Plan.Receivers[slices.IndexFunc(l.Plan.Receivers, func(r *job.Receiver) bool { return r.Index == id.Step })]
}

// RangeReaders returns the addresses of the range readers: one on each core, if any receiver has ranges.
func (l Layout) RangeReaders() []Address {
	if !slices.ContainsFunc(l.Plan.Receivers, func(r *job.Receiver) bool { return r.ReadRange != nil }) {
		return nil
	}
	return l.onEachCore(RoleRangeReader)
}

// Mappers returns the addresses of all mappers.
func (l Layout) Mappers() []Address { return l.onEachCore(RoleMapper) }

func (l Layout) onEachCore(role Role) []Address {
	addresses := make([]Address, l.Cores)
	for core := range addresses {
		addresses[core] = Address{Role: role, Index: core}
	}
	return addresses
}

// Operators returns the addresses of a reducer's operators.
func (l Layout) Operators(r *job.Reducer) []Address {
	operators := make([]Address, r.Operators(l.Cores))
	for i := range operators {
		operators[i] = ReducerAt(r, i)
	}
	return operators
}

// Lanes returns the addresses of the lanes: one on each core, if there are several and some sink can use them.
func (l Layout) Lanes() []Address {
	if l.Cores < 2 || !slices.ContainsFunc(l.Plan.Sinks, func(s *job.Sink) bool { return s.NewLane != nil }) {
		return nil
	}
	return l.onEachCore(RoleLane)
}

// Upstream returns the actors that send a barrier to a reducer or an outbox in each epoch, once for each edge.
func (l Layout) Upstream(stage *job.Stage) []Address {
	var senders []Address
	for _, edge := range stage.Inputs {
		if edge.From.Reducer == nil {
			senders = append(senders, l.Mappers()...)
		} else {
			senders = append(senders, l.Operators(edge.From.Reducer)...)
		}
	}
	return senders
}

// Reporters returns how many actors report on each epoch.
func (l Layout) Reporters() int {
	n := len(l.Receivers(l.Plan.Receivers...)) + l.Cores + len(l.Plan.Sinks)
	for _, r := range l.Plan.Reducers {
		n += r.Operators(l.Cores)
	}
	return n
}
