package keyed

import "github.com/weir/weir/record"

// Router turns records into messages. It is used by one goroutine at a time.
type Router interface {
	// Route handles one block, which is never empty. It must use, filter or reject each row.
	//
	// Where the input is Identified, a replacement comes in two steps: a Removed block with the old row exactly as it
	// came before, and then the new row. [ReducerPlan.Replaces] lets the engine leave out the first step.
	Route(in *record.Block, out Shuffle)
	// Flush sends whatever the router has held back for combining. It is called before each commit.
	Flush(out Shuffle)
}

// Merger merges messages that several routers have made for one key, in any order. It is used by one goroutine at a time.
type Merger interface {
	// Kind returns what payloads must have in common in order to be merged, unless this one must stay as it is.
	Kind(payload []byte) (kind []byte, merges bool)
	// Merge appends a payload of the same kind, which has the effect of two.
	Merge(dst, a, b []byte) []byte
}

// Shuffle takes a router's messages. The methods that name a row are for use during [Router.Route] only.
//
// The engine's Shuffle is also a [BlockShuffle], a [PartialRemoval] and an [EventTimer].
type Shuffle interface {
	// Send copies a message to the operator that owns key.
	Send(key Key, payload []byte)
	// Reject makes a dead letter of a row.
	Reject(row int, reason error)
	// Filter counts a row as dropped on purpose.
	Filter(row int)
	// Expiry returns the expiry watermark: by the time that an operator gets the message, it may have dropped any
	// window that ends at or before this time.
	Expiry() int64
	// AppendProvenance appends a row's provenance: a copy of the record and of where it was read. A router sends the
	// provenance along if the operator may have to give it to [Emitter.Reject]. A provenance is valid only while the
	// job runs, and must not be stored.
	AppendProvenance(dst []byte, row int) []byte
	// Order returns the order of the block's first row in its split. Row i has the same Major, and Minor + i.
	Order() Order
}

// Order sorts the records of a split: by Major, then by Minor. It keeps growing across restarts.
type Order struct{ Major, Minor uint64 }

// BlockShuffle is the part of the engine's [Shuffle] for a router that sends many rows in one message.
type BlockShuffle interface {
	// Owner returns the lowest key group of the operator that owns a group.
	Owner(group uint8) uint8
	// AppendProvenances is [Shuffle.AppendProvenance] for several rows, given in rising order. What the rows share is
	// written once. The result is for [BlockEmitter.RejectAmong].
	AppendProvenances(dst []byte, rows []int32) []byte
}

// PartialRemoval is the part of the engine's [Shuffle] for a reducer with Parts. A row that came before an edit added
// a part must not be retracted from that part.
type PartialRemoval interface {
	// Slots returns how many slots, from 0, the block's rows count for. That is all slots, unless the block retracts
	// rows that are older than some parts.
	Slots() int
}

// EventTimer is the part of the engine's [Shuffle] for a router whose [ReducerPlan.Clock] has replaced event times
// with arrival times.
type EventTimer interface {
	// EventTimes returns the event times of the block being routed, or nil if none were replaced.
	EventTimes() []int64
}
