package job

import (
	"path"
	"slices"
	"time"

	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/spi"
)

// Time is the step that makes windows follow a field.
type Time struct {
	Field    string         `weir:"field,main,required" doc:"The field that holds each record's time."`
	Layout   string         `weir:"layout" doc:"A strftime pattern, or unix, unix_ms, unix_us or unix_ns. By default ISO 8601 and epoch numbers are read."`
	Disorder *time.Duration `weir:"disorder" default:"5s" doc:"How long a window waits for records that are out of order."`
	Idle     time.Duration  `weir:"idle" default:"1m" doc:"How long a silent input holds windows open."`
	Keep     *time.Duration `weir:"keep" default:"1h" doc:"How long a closed window can be corrected by late records."`
	Ahead    *time.Duration `weir:"ahead" default:"1d" doc:"A record stamped further past the clock is a dead letter."`
}

// Union is the step that merges in another stream.
type Union struct {
	Steps spi.Steps `weir:"steps,inline,required" doc:"The steps of the other stream, starting with its receiver."`
}

// Fork is the step that sends a stream down several branches.
type Fork struct {
	Branches spi.Branches `weir:"branches,inline,required" doc:"A name and steps for each branch."`
}

func init() {
	addStructure[Time]("time", "Makes the windows from here on follow a field, not arrival.")
	addStructure[Union]("union", "Merges in another stream.")
	addStructure[Fork]("fork", "Sends the stream down each branch.")
}

// addStructure registers a step that shapes the job's graph, and that the builder therefore plans itself.
func addStructure[Options any](name, summary string) {
	spi.Default.Add(spi.Entry{
		Kind:    spi.KindStructure,
		Name:    name,
		Summary: summary,
		New:     func() any { return new(Options) },
	})
}

func (b *builder) clock(f flow, step spi.Step, options *Time, branch string) flow {
	if _, err := timetext.NewParser(options.Layout, b.plan.Zone); err != nil {
		b.report(step, spi.BadOption("layout", "%w", err))
	}
	b.checkFields(step, f, []string{options.Field})
	c := &Clock{
		Step: b.newStep(step, spi.KindStructure, branch, ""), Field: options.Field,
		Disorder: *options.Disorder, Idle: options.Idle, Keep: *options.Keep, Ahead: *options.Ahead,
		NewParser: func() *timetext.Parser {
			parser, _ := timetext.NewParser(options.Layout, b.plan.Zone)
			return parser
		},
	}
	b.plan.Clocks = append(b.plan.Clocks, c)
	f = f.extend(Node{Step: c.Step, Clock: c}, step)
	for i := range f.ends {
		c.Parts = append(c.Parts, f.ends[i].producer)
		f.ends[i].eventTime = true
		f.ends[i].tracing = nil
	}
	f.Named = f.Named && !f.Windowed
	f.Windowed = false
	f.Time = spi.EventTime
	f.Keep = c.Keep
	f.clocks = []*Clock{c}
	f.lag = 0
	return f
}

func (b *builder) union(f, other flow) flow {
	merged := flow{
		Stream: spi.Stream{
			Time:       f.Time,
			Keep:       max(f.Keep, other.Keep),
			Identified: f.Identified || other.Identified,
			Windowed:   f.Windowed && other.Windowed && f.Time == other.Time,
			Removes:    f.Removes || other.Removes,
			TypeOf:     typesOfUnion(f.TypeOf, other.TypeOf),
			ScaleOf:    func(field string) spi.Scale { return f.Scale(field).Or(other.Scale(field)) },
		},
		ends:   slices.Concat(f.ends, other.ends),
		clocks: slices.Concat(f.clocks, other.clocks),
		broken: f.broken || other.broken,
		lag:    max(f.lag, other.lag),
	}
	if f.Time != other.Time {
		merged.Time = spi.MixedTime
	}
	if slices.Equal(f.By, other.By) {
		merged.By = f.By
	}
	if f.Every == other.Every {
		merged.Every = f.Every
	}
	if f.Fields != nil && other.Fields != nil {
		merged.Fields = appendMissing(f.Fields, other.Fields)
	}
	merged.Set = appendMissing(f.givenFields(), other.givenFields())
	for i := len(f.ends); i < len(merged.ends); i++ {
		merged.ends[i].merged = true
	}
	return merged
}

func (b *builder) fork(f flow, step spi.Step, options *Fork, branch string) flow {
	forked := f.extend(Node{Step: b.newStep(step, spi.KindStructure, branch, "")}, spi.Step{})
	for _, e := range forked.ends {
		e.node.Reentry = e.altered
	}
	for _, inner := range options.Branches {
		b.finish(b.follow(forked, inner.Steps, path.Join(branch, inner.Name)), inner.Steps)
	}
	return flow{finished: true, broken: f.broken}
}
