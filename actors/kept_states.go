package actors

import (
	"maps"
	"sync"

	"github.com/weir/weir/internal/engine/state"
)

// keptStates passes the memory of a generation's reducers to those of the next, so that a handover loads nothing again
// for the key groups that stay. A generation in between may have changed those groups on another node, so a state is
// only ever for the very next one.
type keptStates struct {
	mu     sync.Mutex
	heir   generationID
	states map[operatorID]*state.State
}

type generationID struct {
	instance string
	number   uint64
}

// operatorID names an operator by its reducer's number and its slot's name.
type operatorID struct {
	reducer int
	slot    string
}

func (k *keptStates) keep(by generationID, operator operatorID, kept *state.State) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if heir := (generationID{by.instance, by.number + 1}); k.heir != heir {
		k.heir = heir
		k.states = map[operatorID]*state.State{}
	}
	k.states[operator] = kept
}

// take returns the state that is kept for an operator of a generation, if there is one.
func (k *keptStates) take(heir generationID, operator operatorID) *state.State {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.heir != heir {
		return nil
	}
	kept := k.states[operator]
	delete(k.states, operator)
	return kept
}

// retain lets go of the states that a generation has no use for.
func (k *keptStates) retain(heir generationID, isUsed func(operatorID) bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	maps.DeleteFunc(k.states, func(operator operatorID, _ *state.State) bool { return k.heir != heir || !isUsed(operator) })
}
