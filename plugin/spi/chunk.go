package spi

import (
	"strconv"

	"github.com/weir/weir/record"
)

// ChunkBytes is the size that a chunk aims for: large enough to be worth a message, and small enough for a core's
// cache.
const ChunkBytes = 512 << 10

// Chunk is a run of whole records that are not decoded yet.
type Chunk struct {
	// Data holds the records as UTF-8. It arrives with spare capacity to append to, and belongs to the engine.
	Data []byte
	// Dialect is what a [Decoder] must know beyond the format's options, such as a header. It is never changed.
	Dialect []byte
	// Source names the file or peer, and Line is the number, from 1, of Data's first line there.
	Source string
	Line   int64
	// Meta holds fields to add to each record, and is never changed.
	Meta []record.Field
	// Refused is input that cannot be a record, such as a line that is too long. Each becomes a dead letter.
	Refused []Refused
	// Filtered counts messages that hold no record, such as Kafka's tombstones, for the step's balance. A [Spool] does
	// not keep it.
	Filtered int64
	// Part names the part that Data is from. It is empty for a receiver that is one part.
	Part string
	// Parts lists the parts that are new or have changed. A reader's first chunk lists all its parts, and a new part is
	// listed before any later record of another part is given.
	Parts []Part
	// Unread is how many bytes of input are left after this chunk, where the reader can tell. It is only for display.
	Unread int64
	// Positions is where reading goes on after this chunk, for the splits whose position has changed.
	Positions []Position
}

// Reset empties the chunk and keeps the memory of its data.
func (c *Chunk) Reset() { *c = Chunk{Data: c.Data[:0]} }

// Refused is input that could not be cut into records.
type Refused struct {
	Line int64
	// Bytes is the input, or its start if it is long.
	Bytes  []byte
	Reason string
}

// Position is a receiver's own note of how far it has read a split: a part of the input that has its own order.
type Position struct {
	Split string
	// Value is nil to forget the split. It is never changed.
	Value []byte
}

// Full reports whether a chunk of messages is large enough to hand over. Meta values and refusals count too.
func (c *Chunk) Full() bool {
	const mostRefused = 256
	return len(c.Data)+len(c.Dialect) >= ChunkBytes || len(c.Refused) >= mostRefused
}

// Origin names a record in a dead letter, by its chunk's Source and its line or message number.
func Origin(source string, line int64) string {
	if line == 0 {
		return source
	}
	return source + ":" + strconv.FormatInt(max(line, 0), 10)
}
