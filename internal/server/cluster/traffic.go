package cluster

import (
	"sync/atomic"

	"github.com/weir/weir/internal/server/control"
)

// traffic counts what this node has sent and received since its start.
type traffic struct {
	// put and fetched are bytes of segments. The maps never change.
	put, fetched   map[segmentKind]*atomic.Int64
	sent, received linkTraffic
}

type linkTraffic struct{ bytes, messages atomic.Int64 }

func newTraffic() *traffic {
	byKind := func() map[segmentKind]*atomic.Int64 {
		return map[segmentKind]*atomic.Int64{kindState: {}, kindOutput: {}, kindCommit: {}}
	}
	return &traffic{put: byKind(), fetched: byKind()}
}

func (t *linkTraffic) count(message []byte) {
	t.bytes.Add(int64(len(message)))
	t.messages.Add(1)
}

// Traffic returns what this node has sent and received since its start.
func (c *Cluster) Traffic() control.Traffic {
	read := func(counts map[segmentKind]*atomic.Int64) map[string]int64 {
		values := map[string]int64{}
		for kind, count := range counts {
			values[string(kind)] = count.Load()
		}
		return values
	}
	t := c.traffic
	return control.Traffic{
		PutBytes:         read(t.put),
		FetchedBytes:     read(t.fetched),
		SentBytes:        t.sent.bytes.Load(),
		SentMessages:     t.sent.messages.Load(),
		ReceivedBytes:    t.received.bytes.Load(),
		ReceivedMessages: t.received.messages.Load(),
	}
}
