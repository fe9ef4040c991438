package delivery

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/record"
)

// segmentReader decodes segments of output, one at a time and into the same memory.
type segmentReader struct {
	buffer []byte
	blocks []*record.Block
}

// read returns blocks that are valid until the next call.
func (r *segmentReader) read(saved *checkpoint.Checkpoint, segment checkpoint.OutputSegment) ([]*record.Block, error) {
	var err error
	r.buffer, err = saved.Segment(segment.Name, r.buffer)
	if err != nil {
		return nil, err
	}
	reader := record.NewReader(r.buffer)
	n := 0
	for ; reader.Len() > 0; n++ {
		if n == len(r.blocks) {
			r.blocks = append(r.blocks, new(record.Block))
		}
		reader.Block(r.blocks[n])
	}
	return r.blocks[:n], reader.Err()
}
