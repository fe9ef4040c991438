package spi

import "context"

// RangeReaders runs [ReceiverPlan.ReadRange] on the job's other cores, so that a [Reader] only has to say what is to
// be read, and to put the results in order. Any goroutine may use it.
type RangeReaders interface {
	// Ahead returns how many ranges of a chunk's size may be started and not yet taken or discarded.
	Ahead() int
	// Nodes returns how many nodes read ranges.
	Nodes() int
	// Start returns at once, and the request is not changed afterwards.
	Start(request []byte) Range
}

// Range is input that is being read ahead. It is no part of the job until it is taken. The reader ends each range with
// one call of Take or Discard, at the latest in its Close.
type Range interface {
	// Wait returns the result of ReadRange, and may be called again. It returns nil if ReadRange has failed, or if ctx
	// or the job has ended. The reader must then read that input for itself.
	Wait(ctx context.Context) (result []byte)
	// Take follows a Wait with a result, and gives the range's Data, Dialect and Refused to the chunk that Read is
	// filling. Read must return that chunk. Those fields may stay on another node, so the reader must leave them alone.
	Take(chunk *Chunk)
	// Discard returns at once.
	Discard()
}
