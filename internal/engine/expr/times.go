package expr

import (
	"fmt"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
)

var timeFunctions = map[string]function{
	"now":           {volatile: true, givesTime: true, run: func(call) record.Value { return record.Time(timetext.Now().UnixNano()) }},
	"duration":      {usage: "text", run: duration},
	"seconds":       epoch(time.Second),
	"millis":        epoch(time.Millisecond),
	"micros":        epoch(time.Microsecond),
	"nanos":         epoch(time.Nanosecond),
	"year":          datePart(time.Time.Year),
	"month":         datePart(func(t time.Time) int { return int(t.Month()) }),
	"day":           datePart(time.Time.Day),
	"hour":          datePart(time.Time.Hour),
	"minute":        datePart(time.Time.Minute),
	"second":        datePart(time.Time.Second),
	"weekday":       datePart(func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }),
	"in_zone":       {usage: "time, zone", run: inZone},
	"truncate_time": {usage: "time, unit, zone?", givesTime: true, run: truncateTime, prepare: prepareTruncation},
	"format_time": {usage: "time, layout?, zone?", run: formatTime, prepare: func(c call, layout string) (any, error) {
		return timetext.NewFormatter(layout, c.zone)
	}},
	"parse_time": {usage: "x, layout?, zone?", givesTime: true, run: parseTime, prepare: func(c call, layout string) (any, error) {
		return timetext.NewParser(layout, c.zone)
	}},
}

var nanosecond, _ = record.ParseNumber("0.000000001")

// inSeconds returns a span as an exact number of seconds, which is what a duration is in an expression.
func inSeconds(nanos int64) record.Value {
	seconds, _ := record.Multiply(record.Int(nanos), nanosecond) // it only moves the point
	return seconds
}

// shift moves a time by a number of seconds.
func (c call) shift(t int64, seconds record.Value, move func(a, b record.Value) (record.Value, error)) record.Value {
	span, err := record.Multiply(seconds, record.Int(int64(time.Second)))
	if err == nil {
		moved, err := move(record.Int(t), c.round(span, 0, toNearest))
		if nanos, fits := moved.AsInt(); fits && err == nil {
			return record.Time(nanos)
		}
	}
	return c.failed(timetext.ErrRange)
}

func duration(c call) record.Value {
	span, err := str2duration.ParseDuration(c.text(0))
	if err != nil {
		return c.refuse(0, "a duration such as 500ms, 1h30m or 7d")
	}
	return inSeconds(int64(span))
}

func epoch(unit time.Duration) function {
	return function{usage: "time", run: func(c call) record.Value { return record.Int(timetext.Epoch(c.instant(0), unit)) }}
}

func datePart(part func(time.Time) int) function {
	return function{usage: "time, zone?", run: func(c call) record.Value {
		return record.Int(int64(part(time.Unix(0, c.instant(0)).In(c.zoneAt(1)))))
	}}
}

func formatTime(c call) record.Value {
	formatter, ok := c.prepared().(*timetext.Formatter)
	if !ok {
		return record.Null()
	}
	t, zone := c.instant(0), c.zoneAt(2)
	start := len(c.bytes)
	c.bytes = formatter.AppendIn(c.bytes, t, zone)
	return c.textFrom(start)
}

func parseTime(c call) record.Value {
	parser, ok := c.prepared().(*timetext.Parser)
	if !ok {
		return record.Null()
	}
	parser.SetZone(c.zoneAt(2))
	t, err := parser.Parse(c.args[0])
	if err != nil {
		return c.fail(fmt.Errorf("%s: %w", c.site.params[0].label(), err))
	}
	return record.Time(t)
}
