package message

import (
	"sync"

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
