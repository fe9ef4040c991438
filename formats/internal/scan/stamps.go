package scan

import (
	"strings"
	"time"

	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
)

// StampReader reads the times of a log by the first of its layouts that fits.
type StampReader struct {
	parsers []*timetext.Parser
	// Neighbouring lines mostly share their time, and all share their layout.
	lastStamp  []byte
	lastTime   record.Value
	lastParser int
}

// NewStampReader returns a reader that tries the layouts in order. It panics if a layout is invalid.
func NewStampReader(zone *time.Location, layouts ...string) StampReader {
	var r StampReader
	for _, layout := range layouts {
		parser, err := timetext.NewParser(layout, zone)
		if err != nil {
			panic(err) // the layouts are constants
		}
		r.parsers = append(r.parsers, parser)
	}
	return r
}

// Forget drops the cached time. A stamp with no year may mean another time once the clock has moved on.
func (r *StampReader) Forget() { r.lastStamp = r.lastStamp[:0] }

// Read returns the time that a stamp spells, or false if no layout fits.
func (r *StampReader) Read(stamp string) (record.Value, bool) {
	if stamp != "" && stamp == string(r.lastStamp) {
		return r.lastTime, true
	}
	if !strings.Contains(stamp, ":") { // a date or a number alone
		return record.Value{}, false
	}
	for tried := range r.parsers {
		parser := (r.lastParser + tried) % len(r.parsers)
		if nanos, err := r.parsers[parser].Parse(record.Text(stamp)); err == nil {
			r.lastStamp = append(r.lastStamp[:0], stamp...)
			r.lastTime, r.lastParser = record.Time(nanos), parser
			return r.lastTime, true
		}
	}
	return record.Value{}, false
}
