package dataflow

import (
	"maps"
	"strconv"
	"testing"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/keyed"
)

// adder merges payloads that are a kind and a count, a byte each. Kind 0 stays as it is.
type adder struct{}

func (adder) Kind(payload []byte) ([]byte, bool) { return payload[:1], payload[0] != 0 }

func (adder) Merge(dst, a, b []byte) []byte { return append(dst, a[0], a[1]+b[1]) }

func TestTheLastMapperSendsOneMessageForEachKeyAndKind(t *testing.T) {
	const mappers, keys = 3, 1500
	partials := Partials{Mappers: mappers}
	merger := partialMerger{merger: adder{}}
	edge := &job.Edge{}
	for epoch := range uint64(2) {
		got, want := map[string][2]int{}, map[string][2]int{}
		for mapper := range mappers {
			batch := NewShuffleBatch()
			for i := range keys {
				key := keyed.NewKey(strconv.Itoa(i))
				for kind := range byte(3) {
					batch.Data = appendMessage(batch.Data, key, []byte{kind, byte(1 + mapper)})
					want[key.Text+"/"+strconv.Itoa(int(kind))] = [2]int{1, 6}
				}
				want[key.Text+"/0"] = [2]int{mappers, 6}
			}
			pool := partials.add(poolID{edge: edge, epoch: epoch}, batch)
			merger.merge(pool, func(key keyed.Key, payload []byte) {
				name := key.Text + "/" + strconv.Itoa(int(payload[0]))
				got[name] = [2]int{got[name][0] + 1, got[name][1] + int(payload[1])}
			})
		}
		if !maps.Equal(got, want) || len(partials.pools) > 0 {
			t.Errorf("epoch %d: key 7 came as %v, %v and %v", epoch, got["7/0"], got["7/1"], got["7/2"])
		}
	}
}
