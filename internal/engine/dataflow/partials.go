package dataflow

import (
	"sync"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// Partials is where a node's mappers pool the partial results that they have at the end of an epoch for an operator on
// another node. The last mapper to come merges and sends them, so a hot key crosses the network once for each node, and
// not once for each core. No mapper waits, and the operator cannot end the epoch before that last mapper's barrier.
type Partials struct {
	// Mappers counts those of this node, and IsRemote tells the operators that are on another.
	Mappers  int
	IsRemote func(r *job.Reducer, operator int) bool

	mu    sync.Mutex
	pools map[poolID][]*ShuffleBatch
}

type poolID struct {
	edge     *job.Edge
	operator int
	epoch    uint64
}

// add takes one mapper's batch. It returns the batches of all mappers if this is the last.
func (p *Partials) add(id poolID, batch *ShuffleBatch) []*ShuffleBatch {
	p.mu.Lock()
	defer p.mu.Unlock()
	pool := append(p.pools[id], batch)
	if len(pool) == p.Mappers {
		delete(p.pools, id)
		return pool
	}
	if p.pools == nil {
		p.pools = map[poolID][]*ShuffleBatch{}
	}
	p.pools[id] = pool
	return nil
}

// partialMerger is one mapper's means to merge the messages in a pool.
type partialMerger struct {
	merger keyed.Merger
	index  keyed.KeyIndex
	// merged goes by the index's numbers.
	merged []keyed.Message

	// These describe the messages that are looked up together.
	messages []keyed.Message
	names    []string
	numbers  []int32
	nameText []byte
	// payloads holds those that merging has made.
	payloads []byte
}

// merge gives send one message for each key and kind among some batches' messages.
func (m *partialMerger) merge(pool []*ShuffleBatch, send func(key keyed.Key, payload []byte)) {
	for _, batch := range pool {
		for reader := record.NewReader(batch.Data); reader.Len() > 0; {
			m.readSome(&reader, send)
			m.mergeRead()
		}
	}
	for _, message := range m.merged {
		send(message.Key, message.Payload)
	}
	m.index.Reset()
	clear(m.merged)
	m.merged = m.merged[:0]
	m.payloads = nil
}

// readSome names a block's worth of messages, and sends on those that must stay as they are.
func (m *partialMerger) readSome(reader *record.Reader, send func(key keyed.Key, payload []byte)) {
	m.messages = m.messages[:0]
	m.names = m.names[:0]
	m.nameText = m.nameText[:0]
	for reader.Len() > 0 && len(m.messages) < record.BlockRows {
		message := readMessage(reader)
		kind, merges := m.merger.Kind(message.Payload)
		if !merges {
			send(message.Key, message.Payload)
			continue
		}
		start := len(m.nameText)
		m.nameText = append(record.AppendBytes(m.nameText, kind), message.Key.Text...)
		m.names = append(m.names, record.View(m.nameText[start:]))
		m.messages = append(m.messages, message)
	}
}

func (m *partialMerger) mergeRead() {
	m.numbers = append(m.numbers[:0], make([]int32, len(m.names))...)
	m.index.Count(m.names, nil, 1, m.numbers)
	for i, number := range m.numbers {
		if int(number) == len(m.merged) {
			m.merged = append(m.merged, m.messages[i])
			continue
		}
		start := len(m.payloads)
		m.payloads = m.merger.Merge(m.payloads, m.merged[number].Payload, m.messages[i].Payload)
		m.merged[number].Payload = m.payloads[start:]
	}
}
