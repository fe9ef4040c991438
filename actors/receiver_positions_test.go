package actors

import (
	"maps"
	"testing"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin"
)

func TestAPartThatANewReaderLacksHoldsNothingBack(t *testing.T) {
	p := positions{plan: &job.Receiver{}}
	p.afterRead(gotChunk)
	p.move(&plugin.Chunk{Parts: []plugin.Part{{Name: "stays", Unread: 1}, {Name: "expires", Unread: 1}}})
	p.afterRead(readFailed)
	p.afterRead(gotChunk)
	p.move(&plugin.Chunk{Parts: []plugin.Part{{Name: "stays"}}})
	if parts := p.caughtUpParts(false, true); !maps.Equal(parts, map[string]bool{"stays": true}) {
		t.Errorf("the parts are %v", parts)
	}
}
