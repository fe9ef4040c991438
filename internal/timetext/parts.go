package timetext

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/isotime"
)

// unset marks a part that the text has not given.
const unset = -1

// parts is what a pattern has read of a time.
type parts struct {
	year, century, month, day, yearDay int
	// weekRule is the directive that gave the week, or 0 for none.
	weekRule                          byte
	week, weekday                     int
	half, hour, minute, second, nanos int

	epoch       int64
	beforeEpoch bool

	hasOffset bool
	offset    time.Duration
	zoneName  string
}

var defaultParts = parts{
	year: 1900, century: unset, month: 1, day: unset, yearDay: unset, week: 1, weekday: unset, half: unset, epoch: unset,
}

// instant returns the time that the parts name. Unless they have an offset, zone gives it.
func (p parts) instant(zone *time.Location) (time.Time, error) {
	if p.epoch != unset {
		if p.beforeEpoch {
			return time.Unix(-p.epoch, -int64(p.nanos)), nil
		}
		return time.Unix(p.epoch, int64(p.nanos)), nil
	}
	wall, err := p.wall()
	switch {
	case err != nil:
		return time.Time{}, err
	case p.hasOffset:
		return wall.Add(-p.offset), nil
	case p.zoneName != "":
		return inNamedZone(wall, p.zoneName, zone)
	}
	return isotime.InZone(wall, zone), nil
}

// instantInRecentYear puts a date with no year in the latest year in which it is at most a day ahead of the clock.
func (p parts) instantInRecentYear(zone *time.Location) (t time.Time, err error) {
	const yearsBetweenLeapDays = 8
	limit := Now().Add(24 * time.Hour).In(zone)
	// Another offset may have begun the next year already.
	for p.year = limit.Year() + 1; p.year >= limit.Year()-yearsBetweenLeapDays; p.year-- {
		if p.year > limit.Year() && (limit.YearDay() < 365 || p.month > 1) {
			continue
		}
		t, err = p.instant(zone)
		if err == nil && !t.After(limit) {
			break
		}
	}
	return t, err
}

// wall returns the date and the time of day, as a time in UTC.
func (p parts) wall() (time.Time, error) {
	if p.century != unset {
		p.year = p.century*100 + p.year%100
	}
	if p.half != unset {
		p.hour = p.hour%12 + 12*p.half
	}
	date, exists := p.date()
	if !exists {
		return time.Time{}, isotime.ErrCalendar
	}
	return date.Add(time.Duration((p.hour*60+p.minute)*60+p.second)*time.Second + time.Duration(p.nanos)), nil
}

func (p parts) date() (date time.Time, exists bool) {
	switch {
	case p.day == unset && p.yearDay != unset:
		date = time.Date(p.year, time.January, p.yearDay, 0, 0, 0, 0, time.UTC)
		return date, date.Year() == p.year
	case p.day == unset && p.weekRule != 0:
		date = p.dateInWeek()
		_, week := date.ISOWeek()
		return date, p.weekRule != 'V' || week == p.week
	}
	day := max(p.day, 1)
	return time.Date(p.year, time.Month(p.month), day, 0, 0, 0, 0, time.UTC), isotime.IsDate(p.year, p.month, day)
}

// dateInWeek counts from week 1, which holds January 4 under %V, and January 7 under %U and %W.
func (p parts) dateInWeek() time.Time {
	anchor, firstWeekday := 7, int(time.Monday)
	switch p.weekRule {
	case 'V':
		anchor = 4
	case 'U':
		firstWeekday = int(time.Sunday)
	}
	inFirstWeek := time.Date(p.year, time.January, anchor, 0, 0, 0, 0, time.UTC)
	days := 7*(p.week-1) - (int(inFirstWeek.Weekday())-firstWeekday+7)%7
	if p.weekday != unset {
		days += (p.weekday - firstWeekday + 7) % 7
	}
	return inFirstWeek.AddDate(0, 0, days)
}

func isUTC(name string) bool {
	return slices.ContainsFunc([]string{"UTC", "GMT", "UT", "Z"}, func(utc string) bool { return strings.EqualFold(name, utc) })
}

// inNamedZone returns the instant of a wall clock whose offset has a name, such as CEST. A name means different things
// in different places and years, so it is looked for in the job's zone, within about a year of that date.
func inNamedZone(wall time.Time, name string, zone *time.Location) (time.Time, error) {
	if isUTC(name) {
		return wall, nil
	}
	// The steps start short, since the other name of a repeated time may be in use only for some weeks.
	const day, mostDays = 24 * time.Hour, 400
	t := isotime.InZone(wall, zone).In(zone)
	for away := time.Duration(0); away < mostDays*day; away += min(away+day, 28*day) {
		for _, near := range [...]time.Time{t.Add(away), t.Add(-away)} {
			if own, offset := near.Zone(); strings.EqualFold(own, name) {
				return wall.Add(-time.Duration(offset) * time.Second), nil
			}
		}
	}
	return time.Time{}, fmt.Errorf("the offset of %q is not known; set the job's `timezone` to that zone", name)
}
