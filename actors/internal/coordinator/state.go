package coordinator

import (
	"fmt"
	"slices"
)

// State is where a generation is in its life.
type State string

// The states.
const (
	// Idle waits for [message.Start].
	Idle State = "idle"
	// Running has an open epoch.
	Running State = "running"
	// Closing has ended the last epoch, and waits for its commit.
	Closing State = "closing"
	// Delivering has committed every epoch, and waits for the sinks and the receivers' acknowledgements.
	Delivering State = "delivering"
	Finished   State = "finished"
	Failed     State = "failed"
)

// moves lists the states that may follow each.
var moves = map[State][]State{
	Idle:       {Running, Delivering},
	Running:    {Closing, Failed},
	Closing:    {Delivering, Failed},
	Delivering: {Finished, Failed},
}

// IsFinal reports whether the generation is over.
func (s State) IsFinal() bool { return len(moves[s]) == 0 }

// Ending says why an epoch is a generation's last. Of two reasons, the greater wins.
type Ending uint8

// The endings.
const (
	NotEnding Ending = iota
	// HandedOver ends the generation but not the run, and so ends no batch.
	HandedOver
	Stopped
	// Drained says that all input has ended.
	Drained
)

// State returns the present state.
func (c *Coordinator) State() State { return c.state }

// Ending returns why the generation has finished, or is about to.
func (c *Coordinator) Ending() Ending { return c.ending }

// Failure returns why the state is [Failed].
func (c *Coordinator) Failure() error { return c.failure }

func (c *Coordinator) moveTo(next State) {
	if !slices.Contains(moves[c.state], next) {
		panic(fmt.Sprintf("the coordinator cannot go from %s to %s", c.state, next))
	}
	c.state = next
}

// fail keeps the first reason. Nothing is committed or delivered after it.
func (c *Coordinator) fail(reason error) {
	if c.state != Failed {
		c.moveTo(Failed)
		c.failure = reason
	}
}
