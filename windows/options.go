package windows

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/weir/weir/plugin/spi"
)

// OverAll is the [Options.Over] of the global window.
const OverAll time.Duration = -1

// mostPanes limits the panes of one sliding window.
const mostPanes = 1_000_000

// Options are a step's window options, as the user wrote them.
type Options struct {
	Over, Every, Gap, TTL time.Duration
	Emit                  string
}

// Plan picks the kind of window for an input. It returns a Spec even with an error, so that the caller can go on to
// find the problems of its other options.
func (o Options) Plan(p *spi.Planner, input spi.Stream) (*Spec, error) {
	s := &Spec{
		Input:     input,
		Once:      p.Once,
		EventTime: input.Time == spi.EventTime,
		Retracts:  input.Identified && !p.Once,
		TTL:       int64(o.TTL),
	}
	switch {
	case o.Gap > 0:
		s.Kind = Session
		s.gap = int64(o.Gap)
		s.Computes = fmt.Sprintf("gap %s", o.Gap)
	case o.Over == OverAll || o.Over == 0 && input.Time == spi.NoTime:
		s.Kind = Global
		s.Emit = EmitChanged
		s.EventTime = false
		s.Computes = "over all"
	case o.Over == 0 && input.Windowed:
		s.Kind = Inherited
		s.Emit = EmitChanged
		s.every = input.Every
		s.Computes = "over its input's windows"
	case o.Over == 0:
		s.layOnGrid(p.Batch, p.Batch, p.Zone)
		s.EventTime = false // a batch is cut by arrival, whatever clock the input follows
		s.Computes = "per batch"
	default:
		every := cmp.Or(o.Every, o.Over)
		if p.Once && !s.EventTime {
			every = min(every, o.Over) // a batch job's one batch must not fall in a gap
		}
		s.layOnGrid(o.Over, every, p.Zone)
		s.Computes = fmt.Sprintf("over %s every %s in %s", o.Over, every, p.Zone)
	}
	if s.EventTime {
		s.keep = int64(input.Keep)
		s.Computes += " of event time"
	}
	switch o.Emit {
	case "changed":
		s.Emit = EmitChanged
	case "all":
		s.Emit = EmitAll
	case "closed":
		s.Emit = EmitClosed
	}
	return s, o.check(p, s)
}

func (s *Spec) layOnGrid(over, every time.Duration, zone *time.Location) {
	s.Kind = Tumbling
	if every < over {
		s.Kind = Sliding
	}
	s.grid = New(over, every, zone)
	s.every = every
}

// check returns every problem of the options.
func (o Options) check(p *spi.Planner, s *Spec) error {
	var problems []error
	refuse := func(when bool, option, format string, args ...any) {
		if when {
			problems = append(problems, spi.BadOption(option, format, args...))
		}
	}
	timed := o.Over > 0 || o.Gap > 0
	refuse(o.Gap > 0 && o.Over != 0, "gap", "a session has no fixed length; leave out `over` or `gap`")
	refuse(o.Every > 0 && o.Over <= 0, "every", "a sliding window needs a length, such as `over: 10m`")
	refuse(o.Every > Longest, "every", "windows are at most 10 years apart")
	refuse(max(o.Over, o.Gap) > Longest, "over", "a window lasts at most 10 years; `over: all` never ends")
	refuse(s.Kind == Sliding && s.grid.Size() > mostPanes, "every",
		"a window may have at most %d steps, and this one has %d", mostPanes, s.grid.Size())
	refuse(o.TTL > 0 && s.Kind != Global, "ttl", "it needs `over: all`; other windows end by themselves")
	refuse(o.TTL > 0 && s.Input.Identified, "ttl",
		"put it on the reducer before this one, whose removals this one follows")
	refuse(o.Emit == "closed" && s.Kind == Global, "emit", "`over: all` never closes; write `changed` or `all`")
	refuse(timed && s.Input.Time == spi.NoTime, "over",
		"running totals have no time to cut windows by; add a `time` step, or leave the window out")
	refuse(timed && s.Input.Time == spi.MixedTime, "over",
		"the streams of the union follow different clocks; put a `time` step after it, or one in each")
	refuse(o.Over == 0 && o.Gap == 0 && s.Kind == Tumbling && s.Input.Identified, "over",
		"the rows that come in may be replaced later and share no kind of window, "+
			"so one must be written, such as `over: all`")
	if o.Over > 0 && s.Input.Time == spi.ArrivalTime {
		refuse(o.Over%p.Batch != 0, "over",
			"%s is not a multiple of the batch, %s, as a window in arrival time must be", o.Over, p.Batch)
		refuse(o.Every%p.Batch != 0, "every",
			"%s is not a multiple of the batch, %s, as it must be in arrival time", o.Every, p.Batch)
	}
	return errors.Join(problems...)
}
