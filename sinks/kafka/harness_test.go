package kafka_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/internal/testing/testserver/kafkatest"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/kafka"
)

// rig is a simulated cluster, and a driver of writers to it.
type rig struct {
	*kafkatest.Cluster
	*driver
}

// driver drives writers by hand.
type driver struct {
	t       *testing.T
	step    *kafka.Sink
	planner spi.Planner
	env     spi.SinkEnv
	refused []spi.RefusedRow
	log     strings.Builder
	// onRefuse, if set, is called whenever a writer records its refusals.
	onRefuse func()
}

func newRig(t *testing.T, options ...kfake.Opt) *rig {
	kafkatest.NeedKcat(t)
	t.Parallel()
	c := kafkatest.Start(t, options...)
	r := &rig{c, newDriver(t, c.Address, "out", "weir-markers")}
	r.env.Instance = "one"
	return r
}

// driverOn returns a driver with topics of its own. The one for the records exists, and has these settings.
func driverOn(t *testing.T, b *kafkatest.Brokers, partitions int, settings ...string) *driver {
	return newDriver(t, b.Address, b.NewTopic(partitions, settings...), b.Name())
}

func newDriver(t *testing.T, address, topic, markers string) *driver {
	r := &driver{t: t, step: &kafka.Sink{Topic: topic, Markers: markers, Compression: "snappy"}}
	r.step.Brokers = strings.Split(address, ",")
	r.planner = spi.Planner{Job: "demo", Zone: time.UTC, Input: spi.Stream{
		Fields: []string{"word", "count"}, Identified: true, Named: true, By: []string{"word"}, Removes: true,
	}}
	r.env = spi.SinkEnv{Instance: rand.Text(), Log: slog.New(slog.NewTextHandler(&r.log, nil))}
	r.env.Refuse = func(_ context.Context, rows []spi.RefusedRow) error {
		r.refused = rows
		if r.onRefuse != nil {
			r.onRefuse()
		}
		return nil
	}
	return r
}

func (r *driver) plan() spi.SinkPlan {
	r.t.Helper()
	plan, err := r.step.PlanSink(&r.planner)
	must(r.t, err)
	return plan
}

// open tries again as the engine does, since a busy machine can make a real broker slow.
func (r *driver) open() (w spi.Writer) {
	r.t.Helper()
	var err error
	testserver.Wait(r.t, "the writer to open", func() bool {
		if w, err = r.plan().Open(r.t.Context(), new(r.env)); err != nil {
			r.t.Log(err)
		}
		return err == nil || spi.IsFatal(err)
	})
	must(r.t, err)
	r.t.Cleanup(func() { must(r.t, w.Close()) })
	return w
}

func (r *driver) wantFatal(text string) {
	r.t.Helper()
	if _, err := r.plan().Open(r.t.Context(), &r.env); !spi.IsFatal(err) || !strings.Contains(err.Error(), text) {
		r.t.Fatalf("got the error %v, want a fatal one with %q", err, text)
	}
}

// counts has each word with the sequence as its count.
func counts(sequence uint64, words ...string) *spi.Delivery {
	var block record.Block
	block.Reset([]string{"word", "count"})
	for _, word := range words {
		block.Append(record.Text(word), record.Int(int64(sequence)))
	}
	return &spi.Delivery{Sequence: sequence, Blocks: []*record.Block{&block}}
}

func (r *driver) write(w spi.Writer, d *spi.Delivery) {
	r.t.Helper()
	_, err := w.Write(r.t.Context(), d)
	must(r.t, err)
}

func (r *rig) read(topic, format string) []string {
	r.t.Helper()
	text, err := r.Committed(topic, format)
	must(r.t, err)
	return strings.Split(strings.TrimSpace(text), "\n")
}

func (r *rig) want(format string, want ...string) {
	r.t.Helper()
	if got := r.read("out", format); !slices.Equal(got, want) {
		r.t.Fatalf("got %q, want %q", got, want)
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
