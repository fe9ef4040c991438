package spi

import (
	"iter"

	"github.com/weir/weir/record"
)

// Lane does the part of a sink's work that needs neither order nor the destination, such as encoding. While several
// deliveries wait, the engine has lanes prepare them on all cores and nodes. They still come to one [LaneWriter], one at
// a time and in order, so lanes change no promise. A lane is used by one goroutine at a time.
type Lane interface {
	// Prepare returns what the writer needs of a delivery, in the memory of buffer if that has room, and the rows that
	// it has left out. It returns nil to leave the delivery to the writer. hint is the last that the writer has given,
	// or nil. Prepare has no side effects, since its result may never be used.
	//
	// blocks can be looped over once. A block is valid until the next comes, and its text until Prepare returns.
	Prepare(buffer []byte, blocks iter.Seq2[int, *record.Block], hint []byte) (prepared []byte, refused []RefusedRow)
}

// LaneWriter is a [Writer] whose plan has [SinkPlan.NewLane].
type LaneWriter interface {
	// Fits is called just before the Write of a delivery that a lane has prepared, and reports whether the writer can
	// use that. If so, the delivery has [Delivery.Prepared], and the engine sees to the rows that the lane has refused.
	// If not, the delivery has its blocks, and hint may help lanes to do better.
	Fits(prepared []byte) (fits bool, hint []byte)
}

// LaneEncoder is an [Encoder] or a [FileEncoder] whose work can be shared among lanes. A first block that has fields
// but no rows makes it append whatever starts the file, and fixes its columns. From then on, what it appends for a block
// depends only on that block and on the columns.
type LaneEncoder interface {
	// Columns returns the fields from which the encoder has made its columns, or nil if it has none.
	Columns() []string
}
