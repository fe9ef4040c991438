package kinesis_test

import (
	"context"
	"encoding/base64"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
	receiver "github.com/weir/weir/receivers/kinesis"
)

// otherNode stands in for a cluster. It serves one shard's follower.
type otherNode struct {
	plan spi.ReceiverPlan
	// prepare comes before the range with some number, from 1, and says whether that range can be read.
	prepare                   func(number int) bool
	started, taken, discarded int
}

func (*otherNode) Ahead() int { return 1 }
func (*otherNode) Nodes() int { return 2 }

func (n *otherNode) Start(request []byte) spi.Range {
	n.started++
	started := &otherRange{node: n}
	if n.prepare(n.started) {
		started.result, _ = n.plan.ReadRange(context.Background(), request, &started.chunk)
	}
	return started
}

type otherRange struct {
	node   *otherNode
	result []byte
	chunk  spi.Chunk
}

func (r *otherRange) Wait(context.Context) []byte { return r.result }
func (r *otherRange) Discard()                    { r.node.discarded++ }

func (r *otherRange) Take(chunk *spi.Chunk) {
	chunk.Data = r.chunk.Data
	r.node.taken++
}

func TestDrainByRangesOutlivesAFailedOneAndStopsAtItsStart(t *testing.T) {
	t.Parallel()
	s := newStream(t, 1)
	// Whatever the test's pace, only the record "late" arrives after the run's start.
	s.setMeddler(func(_ string, answer map[string]any) string {
		records, _ := answer["Records"].([]any)
		for _, r := range records {
			r := r.(map[string]any)
			shift := -time.Hour
			if r["Data"] == base64.StdEncoding.EncodeToString([]byte("late")) {
				shift = time.Hour
			}
			r["ApproximateArrivalTimestamp"] = time.Now().Add(shift).Unix()
		}
		return ""
	})
	large := func(label string) string { return label + strings.Repeat(" ", 70<<10) }
	step := &receiver.Receiver{Stream: *s.name, Start: "earliest", Poll: time.Second}
	step.AWS = clients.AWS{Endpoint: s.front.URL, Region: "us-east-1", AccessKey: "dummy", SecretKey: "dummy"}
	plan, err := step.PlanReceiver(&spi.Planner{Zone: time.UTC})
	must(t, err)
	node := &otherNode{plan: plan, prepare: func(number int) bool {
		pages := [][][]byte{{[]byte(large("b"))}, {[]byte(large("c"))}, {[]byte("d"), []byte("late")}}
		s.send(t.Context(), pages[number-1])
		return number != 2
	}}

	positions := map[string][]byte{}
	drain := func(ranges spi.RangeReaders) (words []string) {
		env := &spi.ReceiverEnv{Mode: spi.Drain, Log: slog.New(slog.DiscardHandler), Positions: positions, Ranges: ranges}
		reader, err := plan.Open(t.Context(), env)
		must(t, err)
		defer reader.Close()
		for chunk := new(spi.Chunk); ; chunk.Reset() {
			err := reader.Read(t.Context(), chunk)
			if errors.Is(err, io.EOF) {
				return words
			}
			if errors.Is(err, spi.ErrCaughtUp) {
				reader.Wait(t.Context())
				continue
			}
			must(t, err)
			words = append(words, strings.Fields(string(chunk.Data))...)
			for _, position := range chunk.Positions {
				positions[position.Split] = position.Value
			}
		}
	}
	s.put(large("a"))
	if got := drain(node); !slices.Equal(got, []string{"a", "b", "c", "d"}) || node.taken != 1 || node.discarded != 2 {
		t.Errorf("got %q, with %d ranges taken and %d discarded", got, node.taken, node.discarded)
	}
	s.setMeddler(func(string, map[string]any) string { return "" })
	if got := drain(nil); !slices.Equal(got, []string{"late"}) {
		t.Errorf("the next run got %q", got)
	}
}
