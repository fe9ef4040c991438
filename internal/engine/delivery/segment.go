package delivery

import (
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/record"
)

// segmentReader decodes segments of output, one at a time and into the same memory.
type segmentReader struct {
	data   []byte
	blocks []*record.Block
}

func (r *segmentReader) load(saved *checkpoint.Checkpoint, segment checkpoint.OutputSegment) (err error) {
	r.data, err = saved.Segment(segment.Name, r.data)
	return err
}

// decode returns the blocks of the segment that was last loaded. They are valid until the next call of either.
func (r *segmentReader) decode() ([]*record.Block, error) {
	reader := record.NewReader(r.data)
	n := 0
	for ; reader.Len() > 0; n++ {
		if n == len(r.blocks) {
			r.blocks = append(r.blocks, new(record.Block))
		}
		reader.Block(r.blocks[n])
	}
	return r.blocks[:n], reader.Err()
}
