package job_test

import (
	"context"
	"io"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers"
	"github.com/weir/weir/sinks"
)

type sale struct {
	K string
	V int
}

// goJobs has the steps that no job file can spell, by the names of their cases.
var goJobs = map[string]spi.Steps{
	"functions": weir.Steps(
		weir.Source(func(context.Context, func(sale) error) error { return nil }),
		reducers.Count{By: []string{"k"}, As: "v", Window: weir.Window{Over: weir.All}},
		weir.Map(func(in sale) (sale, error) { return in, nil }),
		weir.FlatMap(func(sale, func(sale)) error { return nil }),
		weir.Filter(func(sale) bool { return true }),
		weir.ForEach(func(context.Context, sale) error { return nil }),
	),
	"channels": weir.Steps(weir.FromChannel(make(chan sale)), weir.ToChannel(make(chan sale))),
	"batches": weir.Steps(
		weir.Values(sale{}),
		weir.ForEachBatch(func(context.Context, weir.Batch[sale]) error { return nil }),
	),
	"Reduce of a field": between(weir.Reduce("total",
		weir.Grouping{By: []string{"k"}, Of: "v", Window: weir.Window{Over: weir.Over(time.Minute)}},
		func(a, b int) int { return a + b })),
	"Reduce of records": between(weir.Reduce("any", weir.Grouping{}, func(a, _ sale) sale { return a })),
	"UpdateState": between(weir.UpdateState("seen", []string{"k"},
		func(seen int, _ sale) (int, error) { return seen + 1, nil })),
	"KeyBy": between(weir.KeyBy(pinnedEvents{}, "k")),
}

func between(step weir.Step) spi.Steps {
	var in receivers.Stdin
	in.Format = "json"
	return weir.Steps(in, step, sinks.Print{})
}

func spellGoJob(t *testing.T, name string) []string {
	spec, err := jobfile.Complete("job", spi.Job{Steps: goJobs[name]}, storedDir(t), spi.Default)
	must(t, err)
	return spellPlan(t, spec)
}

func init() {
	plugin.RegisterReceiver[pinnedEnd, int]("pinned_receiver", "")
	plugin.RegisterSink[pinnedEnd]("pinned_sink", "")
	plugin.RegisterTransform[pinnedStep]("pinned_transform", "")
	plugin.RegisterActor[pinnedStep, int]("pinned_actor", "")
	plugin.RegisterActor[pinnedEvents, int]("pinned_events", "")
}

// pinnedEnd is a plugin's receiver and sink. Only one of its options says where it reads or writes.
type pinnedEnd struct {
	Place  string `weir:"place,required"`
	Count  int    `weir:"count"`
	Secret string `weir:"secret,secret"`
}

func (*pinnedEnd) Next(*int) ([]record.Field, error) { return nil, io.EOF }
func (*pinnedEnd) Write(plugin.Record) error         { return nil }

// pinnedStep is a plugin's transform and actor.
type pinnedStep struct {
	Size spi.Size `weir:"size"`
}

func (*pinnedStep) Transform(plugin.Record, plugin.Emit) error { return nil }

func (*pinnedStep) Receive(a *plugin.Actor[int], _ plugin.Record) error {
	a.Emit(plugin.Field("named", false))
	a.EmitAs("name", plugin.Field("named", true))
	return nil
}

type pinnedEvents struct{ plugin.Events }

func (*pinnedEvents) Receive(*plugin.Actor[int], plugin.Record) error { return nil }
