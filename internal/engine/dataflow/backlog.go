package dataflow

import (
	"github.com/weir/weir/record"
)

// backlog gathers the messages for a large state, and gives them back sorted by the first bits of their keys' hashes.
// The state's pages go by those bits too, so each page is then fetched once, from disk or into the processor's cache,
// and not once for every message. The messages of one key keep their order.
type backlog struct {
	// buckets goes by input, and then by hash.
	buckets [2][][]byte
	bytes   int64
}

const backlogHashBits = 10

func (b *backlog) add(input int, messages []byte) {
	if b.buckets[input] == nil {
		b.buckets[input] = make([][]byte, 1<<backlogHashBits)
	}
	buckets := b.buckets[input]
	for reader := record.NewReader(messages); reader.Len() > 0; {
		rest := reader.Rest()
		bucket := &buckets[readMessage(&reader).Key.Hash>>(32-backlogHashBits)]
		*bucket = append(*bucket, rest[:len(rest)-reader.Len()]...)
	}
	b.bytes += int64(len(messages))
}

// drain empties the backlog. It keeps the buckets' memory, except where a hot key has taken one far past its share of
// the budget.
func (b *backlog) drain(apply func(input int, messages []byte), budget int64) {
	if b.bytes == 0 {
		return
	}
	for input, buckets := range b.buckets {
		for i, messages := range buckets {
			apply(input, messages)
			buckets[i] = messages[:0]
			if int64(cap(messages)) > 2*budget>>backlogHashBits {
				buckets[i] = nil
			}
		}
	}
	b.bytes = 0
}
