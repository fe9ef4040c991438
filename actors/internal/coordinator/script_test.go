package coordinator

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/cockroachdb/datadriven"

	"github.com/weir/weir/actors/internal/message"
	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/internal/engine/checkpoint"
	"github.com/weir/weir/internal/engine/delivery"
	"github.com/weir/weir/internal/engine/epoch"
	"github.com/weir/weir/internal/engine/fault"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/persistence"
	"github.com/weir/weir/plugin/spi"
	_ "github.com/weir/weir/receivers"
	_ "github.com/weir/weir/reducers"
	_ "github.com/weir/weir/sinks"
	_ "github.com/weir/weir/transforms"
)

// TestScripts runs the files in testdata. Each stands in for every other actor of a job on one core, which has one
// receiver and one sink and a batch of a second. `-rewrite` writes down what the coordinator does now.
//
//	job [once] [hooks]           makes a coordinator for the steps that follow
//	start, stop, handover, abandon, input-ended, committed, acknowledged, look-due, looking, await-rest
//	wait FOR                     moves the clock, and sounds the alarm
//	cut epoch=N
//	report epoch=N [from=ROLES] [output=BYTES] [moved] [event-time=SECONDS] [missing-column]
//	result [written=N] [durable=N] [flushed] [hook=before|after]
//	sink-commit
//
// Times are shown in seconds since the start, and a sink's sequences from 1.
func TestScripts(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		datadriven.RunTest(t, path, new(script).run)
	})
}

var scriptStart = time.Unix(1_700_000_000, 0)

// sequenceBase comes just before a new sink's first sequence.
var sequenceBase = uint64(scriptStart.UnixMicro()) - 1

type script struct {
	c   *Coordinator
	now time.Time
	out strings.Builder
}

func (s *script) run(t *testing.T, d *datadriven.TestData) string {
	s.out.Reset()
	if d.Cmd == "job" {
		s.newJob(t, d)
		return ""
	}
	sink := s.c.plan.Sinks[0].Index
	plain := map[string]any{
		"start":        message.Start{},
		"stop":         message.Stop{},
		"handover":     message.Handover{},
		"abandon":      message.Abandon{},
		"input-ended":  message.InputEnded{},
		"committed":    message.Committed{},
		"acknowledged": message.Acknowledged{},
		"look-due":     message.LookDue{Sink: sink},
		"looking":      message.Looking{Sink: sink},
		"await-rest":   message.AwaitRest{},
		"sink-commit":  message.SinkCommit{Outcome: delivery.Outcome{Sink: sink}, Change: checkpoint.Flag("note")},
	}
	switch d.Cmd {
	case "wait":
		pause, err := time.ParseDuration(d.CmdArgs[0].Key)
		fault.Must(err)
		s.now = s.now.Add(pause)
		s.send(d, message.Alarm{})
	case "cut":
		s.send(d, message.Cut{Epoch: number(t, d, "epoch")})
	case "report":
		s.report(t, d)
	case "result":
		s.send(d, result(t, d, sink))
	default:
		if plain[d.Cmd] == nil {
			d.Fatalf(t, "there is no command %q", d.Cmd)
		}
		s.send(d, plain[d.Cmd])
	}
	return s.out.String()
}

func number(t *testing.T, d *datadriven.TestData, key string) (n uint64) {
	optional(t, d, key, &n)
	return n
}

func (s *script) newJob(t *testing.T, d *datadriven.TestData) {
	spec, err := jobfile.Parse("job.yaml", []byte("steps: ["+d.Input+"]"), t.TempDir(), spi.Default, nil)
	plan, err := job.PlanLoaded(spec, err, spi.Default, d.HasArg("once"))
	fault.Must(err)
	_, err = plan.Match(job.Saved{}, nil)
	fault.Must(err)
	if d.HasArg("hooks") {
		plan.Sinks[0].Before = func(context.Context, *spi.SinkEnv) error { return nil }
		plan.Sinks[0].After = plan.Sinks[0].Before
	}
	ledger, err := persistence.OpenLedger(persistence.NewMemory())
	fault.Must(err)
	saved, release := checkpoint.Last(ledger)
	t.Cleanup(release)
	s.now = scriptStart
	s.c = New(Config{Layout: message.Layout{Plan: plan, Cores: 1}, Saved: saved, Now: s.now.UnixNano()})
}

func (s *script) report(t *testing.T, d *datadriven.TestData) {
	plan := s.c.plan
	roles := "receiver+mapper+reducer+outbox"
	optional(t, d, "from", &roles)
	for role := range strings.SplitSeq(roles, "+") {
		report := message.Report{Epoch: number(t, d, "epoch")}
		switch message.Role(role) {
		case message.RoleReceiver:
			report.From = message.ReceiverAt(epoch.ReceiverID{})
			report.Part.Parts = map[string]bool{"file": false}
			if d.HasArg("moved") {
				report.Part.Changes = []persistence.Change{checkpoint.Flag("position")}
			}
		case message.RoleMapper:
			report.From = message.MapperAt(0)
			if d.HasArg("event-time") {
				at := scriptStart.Add(time.Duration(number(t, d, "event-time")) * time.Second)
				input := epoch.ClockInput{Clock: plan.Clocks[0].Index, Part: "file"}
				report.Part.Latest = map[epoch.ClockInput]int64{input: at.UnixNano()}
			}
			if d.HasArg("missing-column") {
				report.Part.Fields = []epoch.FieldSighting{{Headed: true, Others: []string{"page"}}}
			}
		case message.RoleReducer:
			report.From = message.ReducerAt(plan.Reducers[0], 0)
		case message.RoleOutbox:
			report.From = message.OutboxOf(plan.Sinks[0])
			if bytes := number(t, d, "output"); bytes > 0 {
				report.Part.Output = []checkpoint.OutputSegment{{Name: "rows", Bytes: int64(bytes)}}
			}
		}
		s.send(d, report)
	}
}

func result(t *testing.T, d *datadriven.TestData, sink int) delivery.Result {
	var hook string
	optional(t, d, "hook", &hook)
	durable := number(t, d, "durable")
	return delivery.Result{
		Outcome: delivery.Outcome{Sink: sink, Durable: sequenceBase + durable},
		Written: sequenceBase + max(durable, number(t, d, "written")),
		Flushed: d.HasArg("flushed"),
		Hook:    map[string]delivery.Hook{"before": delivery.BeforeHook, "after": delivery.AfterHook}[hook],
	}
}

// send gives the coordinator a message, from a requester that is named after the command.
func (s *script) send(d *datadriven.TestData, m any) {
	before := s.c.State()
	for _, command := range s.c.Handle(m, actor.NewPID("", d.Cmd), s.now.UnixNano()) {
		if command.ReplyTo != nil {
			fmt.Fprintf(&s.out, "answer to %s\n", command.ReplyTo.Id)
			continue
		}
		fmt.Fprintf(&s.out, "%s: %s\n", command.To.Role, describe(command.Message))
	}
	switch state := s.c.State(); state {
	case before:
	case Failed:
		fmt.Fprintf(&s.out, "=> failed: %v\n", s.c.Failure())
	case Finished:
		fmt.Fprintf(&s.out, "=> finished: %s\n", [...]string{"", "handed over", "stopped", "drained"}[s.c.Ending()])
	default:
		fmt.Fprintf(&s.out, "=> %s\n", state)
	}
}

func describe(m any) string {
	switch m := m.(type) {
	case message.Tick:
		if m.Next == nil {
			return fmt.Sprintf("end epoch %d, the last", m.Ending.Number)
		}
		return fmt.Sprintf("end epoch %d; the next is of the batch from %s", m.Ending.Number, seconds(m.Next.Arrival))
	case message.Advance:
		if m.Progress == nil {
			return fmt.Sprintf("advance epoch %d", m.Epoch.Number)
		}
		return fmt.Sprintf("advance epoch %d, and emit up to %s", m.Epoch.Number, seconds(m.Progress.Watermark))
	case message.Pause:
		return map[bool]string{true: "pause", false: "resume"}[m.Paused]
	case message.PositionsCommitted:
		return "positions are committed"
	case message.Commit:
		return "commit " + describeChanges(m.Changes)
	case delivery.Work:
		return describeWork(m)
	}
	return fmt.Sprintf("%T", m)
}

func seconds(at int64) string {
	const longAgo = 1000 * time.Hour
	since := time.Unix(0, at).Sub(scriptStart)
	switch {
	case since < -longAgo:
		return "no time"
	case since > longAgo:
		return "the end of time"
	}
	return since.String()
}

func describeChanges(changes []persistence.Change) string {
	var names []string
	for _, change := range changes {
		name := change.Key[strings.LastIndex(change.Key, "/")+1:]
		var sequence uint64
		if _, err := fmt.Sscanf(name, "%d", &sequence); err == nil {
			name = fmt.Sprint("output ", sequence-sequenceBase)
		}
		if change.Delete {
			name = "delete " + name
		}
		names = append(names, name)
	}
	return strings.Join(names, ", ")
}

func describeWork(work delivery.Work) string {
	var parts []string
	for _, segment := range work.Segments {
		parts = append(parts, fmt.Sprint("write ", segment.Sequence-sequenceBase))
	}
	if work.QuietBatch != 0 {
		parts = append(parts, "end the quiet batch at "+seconds(work.QuietBatch))
	}
	if work.Flush {
		parts = append(parts, "flush")
	}
	if work.Look {
		parts = append(parts, "look")
	}
	if work.Hook != delivery.NoHook {
		parts = append(parts, [...]string{"", "run the first hook", "run the last hook"}[work.Hook])
	}
	return strings.Join(parts, ", ")
}

func optional(t *testing.T, d *datadriven.TestData, key string, into any) {
	if d.HasArg(key) {
		d.ScanArgs(t, key, into)
	}
}
