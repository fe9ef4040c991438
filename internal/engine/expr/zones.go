package expr

import (
	"fmt"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/weir/weir/internal/isotime"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// mostZones is more than there are names of zones, and bounds the offsets that records may bring.
const mostZones = 2000

// zoneAt returns the zone that an argument names, or the job's if it is absent.
func (c call) zoneAt(i int) *time.Location {
	if i >= len(c.args) {
		return c.zone
	}
	name := c.text(i)
	if zone := c.zones[name]; zone != nil {
		return zone
	}
	zone, err := loadZone(strings.Clone(name))
	if err != nil {
		c.refuse(i, "a time zone such as Europe/Paris, UTC or +05:30")
		return c.zone
	}
	if c.zones == nil || len(c.zones) >= mostZones {
		c.zones = map[string]*time.Location{}
	}
	c.zones[strings.Clone(name)] = zone
	return zone
}

func loadZone(name string) (*time.Location, error) {
	s := isotime.Scanner{Text: name}
	if offset := s.Offset(); !s.Failed && s.Rest() == "" {
		return time.FixedZone("", int(offset/time.Second)), nil
	}
	if name == "" || name == "Local" {
		return nil, fmt.Errorf("%q would depend on the machine", name)
	}
	return time.LoadLocation(name)
}

// inZone gives text, because a time is an instant and is always written in the job's zone.
func inZone(c call) record.Value {
	t := time.Unix(0, c.instant(0)).In(c.zoneAt(1))
	layout := time.RFC3339Nano
	if _, offset := t.Zone(); offset%60 != 0 {
		layout += ":00" // the offset's seconds, without which this would be another instant
	}
	start := len(c.bytes)
	c.bytes = t.AppendFormat(c.bytes, layout)
	return c.textFrom(start)
}

// truncation is a unit of truncate_time: some months, or a length.
type truncation struct {
	months int
	length time.Duration
	// grid cuts zone by that length. It is made when the first row says which zone.
	grid windows.Grid
	zone *time.Location
}

var truncations = map[string]truncation{
	"year": {months: 12}, "quarter": {months: 3}, "month": {months: 1}, "week": {length: 7 * 24 * time.Hour},
	"day": {length: 24 * time.Hour}, "hour": {length: time.Hour}, "minute": {length: time.Minute},
	"second": {length: time.Second},
}

func prepareTruncation(_ call, unit string) (any, error) {
	if named, ok := truncations[strings.ToLower(unit)]; ok {
		return &named, nil
	}
	length, err := str2duration.ParseDuration(unit)
	if err != nil || length <= 0 || length > windows.Longest {
		return nil, fmt.Errorf("%q is not year, quarter, month, week, day, hour, minute, second or a duration such as 15m", unit)
	}
	return &truncation{length: length}, nil
}

// truncateTime gives the start of the unit that holds a time. For a length, that is the start of its window.
func truncateTime(c call) record.Value {
	unit, ok := c.prepared().(*truncation)
	if !ok {
		return record.Null()
	}
	t, zone := c.instant(0), c.zoneAt(2)
	if t < windows.Earliest || t > windows.Latest {
		return c.refuse(0, "a time in the years 1710 to 2229")
	}
	if unit.months > 0 {
		year, month, _ := time.Unix(0, t).In(zone).Date()
		first := time.Date(year, month-(month-1)%time.Month(unit.months), 1, 0, 0, 0, 0, time.UTC)
		return record.Time(isotime.InZone(first, zone).UnixNano())
	}
	if unit.length <= time.Hour {
		// The clock's own minutes count here, since some zones have been half an hour off their present offset.
		_, offset := time.Unix(0, t).In(zone).Zone()
		wall := t + int64(offset)*int64(time.Second)
		return record.Time(t - (wall - timetext.Epoch(wall, unit.length)*int64(unit.length)))
	}
	if unit.zone != zone {
		unit.grid, unit.zone = windows.New(unit.length, unit.length, zone), zone
	}
	return record.Time(unit.grid.PaneSpan(unit.grid.Pane(t)).Start)
}
