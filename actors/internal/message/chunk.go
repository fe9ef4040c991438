package message

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/zeebo/xxh3"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// Chunks are reused, so that a busy job leaves the garbage collector almost nothing to do.
var inputPool = sync.Pool{New: func() any { return &spi.Chunk{Data: make([]byte, 0, spi.ChunkBytes)} }}

// NewInput returns an empty chunk of input.
func NewInput() *spi.Chunk {
	input := inputPool.Get().(*spi.Chunk)
	input.Reset()
	return input
}

// RecycleInput ends the use of what [NewInput] gave.
func RecycleInput(input *spi.Chunk) { inputPool.Put(input) }

// ErrMisread ends a generation in which a mapper could not read the bytes that a receiver on another node had.
var ErrMisread = errors.New("the input looks different from another node, so from now on it is sent over the network")

// Reread describes input that every node can read for itself, which is cheaper than sending it.
type Reread struct {
	Bytes int
	Hash  uint64
}

// Fill reads a chunk's data from its source, and checks that the bytes are the same.
func (r *Reread) Fill(input *spi.Chunk, receiver *job.Receiver) error {
	input.Data = slices.Grow(input.Data[:0], r.Bytes)[:r.Bytes]
	if err := receiver.Reread(input.Source, input.Offset, input.Data); err != nil {
		return fmt.Errorf("%w: %w", ErrMisread, err)
	}
	if xxh3.Hash(input.Data) != r.Hash {
		return fmt.Errorf("%w: %s", ErrMisread, input.Source)
	}
	return nil
}
