// Package reducers holds the built-in steps that keep state. Only their option structs are promised to other modules.
package reducers

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// Over is the length of a window, or [All].
type Over time.Duration

// All is the window of everything so far.
const All Over = -1

// UnmarshalText reads `all` or a duration.
func (o *Over) UnmarshalText(text []byte) error {
	if string(text) == "all" {
		*o = All
		return nil
	}
	length, err := str2duration.ParseDuration(string(text))
	if err != nil || length <= 0 {
		return fmt.Errorf("%q is neither `all` nor a duration such as 10s, 1h30m or 7d", text)
	}
	*o = Over(length)
	return nil
}

// Window holds the options that say what a result covers.
type Window struct {
	Over  Over          `weir:"over" doc:"The window: all, or a duration. By default it is that of the rows that come in, or the batch."`
	Every time.Duration `weir:"every" doc:"Makes the window slide by this much; if that is more than over, records between windows are filtered out."`
	Gap   time.Duration `weir:"gap" doc:"Makes windows sessions, which end this long after their last event."`
	Emit  string        `weir:"emit" oneof:"closed,changed,all" doc:"Which rows each batch gives: of windows that closed, that changed too, or all."`
	TTL   time.Duration `weir:"ttl" doc:"With over: all, removes a key that has had no record for this long."`
}

type windowKind uint8

const (
	windowAll       windowKind = iota
	windowInherited            // that of each row that comes in
	windowTumbling             // also with gaps between the windows
	windowSliding
	windowSession
)

type emitMode uint8

const (
	emitClosed emitMode = iota
	emitChanged
	emitAll
)

// windowing is a step's checked window options, with what its input makes of them.
type windowing struct {
	kind     windowKind
	grid     windows.Grid // for tumbling and sliding windows
	gap, ttl int64
	every    time.Duration // 0 for sessions
	emit     emitMode
	// eventTime says that records may come late, and keep how long a closed window waits for them.
	eventTime bool
	keep      int64
	// retracts says that rows which came in may be taken back.
	retracts bool
	input    spi.Stream
	once     bool
	computes string
}

const mostPanes = 1_000_000

func (w Window) plan(p *spi.Planner, input spi.Stream) (windowing, error) {
	plan := windowing{
		gap: int64(w.Gap), ttl: int64(w.TTL), input: input, once: p.Once, retracts: input.Identified && !p.Once,
		eventTime: input.Time == spi.EventTime, keep: int64(input.Keep),
	}
	over, every := time.Duration(w.Over), cmp.Or(w.Every, time.Duration(w.Over))
	switch {
	case w.Gap > 0:
		plan.kind, plan.computes = windowSession, fmt.Sprintf("gap %s", w.Gap)
	case w.Over == All || w.Over == 0 && input.Time == spi.NoTime:
		plan.kind, plan.computes, plan.emit, plan.eventTime = windowAll, "over all", emitChanged, false
	case w.Over == 0 && input.Windowed:
		plan.kind, plan.computes, plan.emit = windowInherited, "over its input's windows", emitChanged
		plan.every = input.Every
	case w.Over == 0:
		// A batch is cut by arrival, whatever clock the input follows.
		plan.kind, plan.computes, plan.eventTime = windowTumbling, "per batch", false
		plan.grid, plan.every = windows.New(p.Batch, p.Batch, p.Zone), p.Batch
	default:
		if p.Once && !plan.eventTime {
			every = min(every, over) // a batch job's one batch must not fall in a gap
		}
		plan.kind, plan.computes = windowTumbling, fmt.Sprintf("over %s every %s in %s", over, every, p.Zone)
		if every < over {
			plan.kind = windowSliding
		}
		plan.grid, plan.every = windows.New(over, every, p.Zone), every
	}
	if plan.eventTime {
		plan.computes += " of event time"
	} else {
		plan.keep = 0
	}
	switch w.Emit {
	case "changed":
		plan.emit = emitChanged
	case "all":
		plan.emit = emitAll
	case "closed":
		plan.emit = emitClosed
	}
	return plan, w.check(p, plan)
}

func (w Window) check(p *spi.Planner, plan windowing) error {
	var problems []error
	refuse := func(when bool, option, format string, args ...any) {
		if when {
			problems = append(problems, spi.BadOption(option, format, args...))
		}
	}
	over, timed := time.Duration(w.Over), w.Over > 0 || w.Gap > 0
	refuse(w.Gap > 0 && w.Over != 0, "gap", "a session has no fixed length; leave out `over` or `gap`")
	refuse(w.Every > 0 && w.Over <= 0, "every", "a sliding window needs a length, such as `over: 10m`")
	refuse(w.Every > windows.Longest, "every", "windows are at most 10 years apart")
	refuse(max(over, w.Gap) > windows.Longest, "over", "a window lasts at most 10 years; `over: all` never ends")
	refuse(plan.kind == windowSliding && plan.grid.Size() > mostPanes, "every",
		"a window may have at most %d steps, and this one has %d", mostPanes, plan.grid.Size())
	refuse(w.TTL > 0 && plan.kind != windowAll, "ttl", "it needs `over: all`; other windows end by themselves")
	refuse(w.TTL > 0 && plan.input.Identified, "ttl", "put it on the reducer before this one, whose removals this one follows")
	refuse(w.Emit == "closed" && plan.kind == windowAll, "emit", "`over: all` never closes; write `changed` or `all`")
	refuse(timed && plan.input.Time == spi.NoTime, "over",
		"running totals have no time to cut windows by; add a `time` step, or leave the window out")
	refuse(timed && plan.input.Time == spi.MixedTime, "over",
		"the streams of the union follow different clocks; put a `time` step after it, or one in each")
	refuse(w.Over == 0 && w.Gap == 0 && plan.kind == windowTumbling && plan.input.Identified, "over",
		"the rows that come in may be replaced later and share no kind of window, so one must be written, such as `over: all`")
	if w.Over > 0 && plan.input.Time == spi.ArrivalTime {
		refuse(over%p.Batch != 0, "over", "%s is not a multiple of the batch, %s, as a window in arrival time must be", over, p.Batch)
		refuse(w.Every%p.Batch != 0, "every", "%s is not a multiple of the batch, %s, as it must be in arrival time", w.Every, p.Batch)
	}
	return errors.Join(problems...)
}

// output describes rows that are identified by these fields and the window, before any window fields are added.
func (w windowing) output(by []string) spi.Stream {
	out := spi.Stream{
		Identified: true, By: by, Named: true, Windowed: w.kind != windowAll, Every: w.every, Keep: time.Duration(w.keep),
		Removes: !w.once && (w.ttl > 0 || w.kind == windowSession || w.retracts),
	}
	switch {
	case w.kind == windowAll:
		out.Time = spi.NoTime
	case w.eventTime:
		out.Time = spi.EventTime
	}
	return out
}

// spanOf is [operator.ReducerPlan.SpanOf]. Sessions are dropped one by one.
func (w windowing) spanOf() func(*record.Block, int) (start, end int64) {
	if w.kind == windowAll || w.kind == windowSession {
		return nil
	}
	return func(block *record.Block, row int) (start, end int64) { return block.Starts[row], block.Times[row] + 1 }
}

// fields returns a row's fields: these, and then the window's.
func (w windowing) fields(own []string) []string {
	if w.kind == windowAll {
		return own
	}
	return append(own[:len(own):len(own)], windows.StartField, windows.EndField)
}

// clock is the clock that the engine must give a step's rows and watermark by.
func (w windowing) clock() spi.TimeKind {
	switch {
	case w.kind == windowAll:
		return spi.NoTime
	case w.eventTime:
		return spi.EventTime
	}
	return spi.ArrivalTime
}

// An envelope starts a message to a windowed operator.
type envelope struct {
	span windows.Span
	// letter is set if the record may be for a dropped window.
	letter []byte
}

const (
	envelopeSpan = 1 << iota
	envelopeLetter
)

func (e envelope) append(dst []byte) []byte {
	flags := len(dst)
	dst = append(dst, 0)
	if e.span != (windows.Span{}) {
		dst[flags] |= envelopeSpan
		dst = appendSpan(dst, e.span)
	}
	if e.letter != nil {
		dst[flags] |= envelopeLetter
		dst = record.AppendBytes(dst, e.letter)
	}
	return dst
}

// openEnvelope returns a message's envelope and what follows it.
func openEnvelope(payload []byte) (envelope, []byte) {
	var e envelope
	flags, rest := payload[0], payload[1:]
	if flags&envelopeSpan != 0 {
		e.span, rest = readSpan(rest), rest[spanBytes:]
	}
	if flags&envelopeLetter != 0 {
		r := record.NewReader(rest)
		e.letter = r.Bytes()
		rest = r.Rest()
	}
	return e, rest
}

const spanBytes = 16

func appendSpan(dst []byte, span windows.Span) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, uint64(span.Start)), uint64(span.End))
}

func readSpan(b []byte) windows.Span {
	return windows.Span{Start: int64(binary.LittleEndian.Uint64(b)), End: int64(binary.LittleEndian.Uint64(b[8:]))}
}
