package spi

import "github.com/weir/weir/record"

// LaneWriter is a [Writer] with work that need not be done in order, such as encoding. While several deliveries wait,
// the engine has lanes do that work on other cores, ahead of the writer. The deliveries still come to Write one at a
// time and in order, so lanes change no promise.
type LaneWriter interface {
	// NewLane returns one more lane, or nil if the writer has no use for lanes.
	NewLane() Lane
}

// Lane prepares one delivery at a time for the writer that made it, and keeps the result. See [Delivery.Lane].
type Lane interface {
	// Prepare runs at the same time as the writer's methods and other lanes, so it shares nothing that they change. It
	// does not touch the destination, since the delivery may never come to this writer.
	Prepare(blocks []*record.Block)
}

// LaneEncoder is an [Encoder] or a [FileEncoder] whose work can be shared among lanes. A first block that has fields
// but no rows makes it append whatever starts the file, and fixes its columns. From then on, what it appends for a block
// depends only on that block and on the columns.
type LaneEncoder interface {
	// Columns returns the fields from which the encoder has made its columns, or nil if it has none. The encoder
	// never changes that list.
	Columns() []string
}
