// Package timetext reads and writes times by layout: a strftime pattern, or unix, unix_ms, unix_us or unix_ns.
package timetext

import (
	"strconv"
	"time"

	"github.com/itchyny/timefmt-go"
)

var epochUnits = map[string]time.Duration{
	"unix": time.Second, "unix_ms": time.Millisecond, "unix_us": time.Microsecond, "unix_ns": time.Nanosecond,
}

// Formatter writes times. It may be shared between goroutines.
type Formatter struct {
	layout string
	unit   time.Duration
	zone   *time.Location
}

// NewFormatter returns a formatter for times in zone. An empty layout means RFC 3339.
func NewFormatter(layout string, zone *time.Location) (*Formatter, error) {
	if err := checkLayout(layout); err != nil {
		return nil, err
	}
	return &Formatter{layout: layout, unit: epochUnits[layout], zone: orUTC(zone)}, nil
}

// Append appends a time. Epoch layouts round down to their unit.
func (f *Formatter) Append(dst []byte, unixNanos int64) []byte {
	return f.AppendIn(dst, unixNanos, f.zone)
}

// AppendIn is Append for another zone than the formatter's.
func (f *Formatter) AppendIn(dst []byte, unixNanos int64, zone *time.Location) []byte {
	if f.unit != 0 {
		return strconv.AppendInt(dst, Epoch(unixNanos, f.unit), 10)
	}
	t := time.Unix(0, unixNanos).In(zone)
	if f.layout == "" {
		return t.AppendFormat(dst, time.RFC3339Nano)
	}
	return timefmt.AppendFormat(dst, t, f.layout)
}

// Epoch returns a time as a count of units since 1970, rounded down.
func Epoch(unixNanos int64, unit time.Duration) int64 {
	count := unixNanos / int64(unit)
	if unixNanos%int64(unit) < 0 {
		count--
	}
	return count
}

func orUTC(zone *time.Location) *time.Location {
	if zone == nil {
		return time.UTC
	}
	return zone
}
