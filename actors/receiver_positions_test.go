package actors

import (
	"maps"
	"testing"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

func TestAPartThatANewReaderLacksHoldsNothingBack(t *testing.T) {
	p := positions{plan: &job.Receiver{}}
	p.afterRead(gotChunk)
	p.move(&spi.Chunk{Parts: []spi.Part{{Name: "stays", Unread: 1}, {Name: "expires", Unread: 1}}})
	p.afterRead(readFailed)
	p.afterRead(gotChunk)
	p.move(&spi.Chunk{Parts: []spi.Part{{Name: "stays"}}})
	if parts := p.caughtUpParts(false, true); !maps.Equal(parts, map[string]bool{"stays": true}) {
		t.Errorf("the parts are %v", parts)
	}
}
