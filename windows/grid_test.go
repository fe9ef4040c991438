package windows

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"
	_ "time/tzdata"
)

// places are zones, each with a day around which its clock does something hard.
var places = []struct{ zone, day string }{
	{"UTC", "1970-01-01"},
	{"UTC", "1931-03-04"},
	{"America/New_York", "2026-03-08"},
	{"America/New_York", "2026-11-01"},
	{"America/New_York", "1965-10-31"},
	{"Europe/Berlin", "2026-03-29"},
	{"Europe/Berlin", "2026-10-25"},
	{"Europe/Berlin", "2200-10-26"},
	{"Europe/Berlin", "2096-12-31"},       // the end of a leap year, past the listed changes
	{"Europe/Berlin", "2028-12-31"},       // the same with the zones that are built in
	{"Asia/Kolkata", "2026-06-01"},        // +5:30
	{"Asia/Kathmandu", "2026-06-01"},      // +5:45
	{"America/St_Johns", "2006-10-29"},    // -3:30, and back from 00:01 to the day before
	{"Australia/Lord_Howe", "2026-04-05"}, // back by half an hour
	{"Australia/Lord_Howe", "2026-10-04"},
	{"America/Sao_Paulo", "2017-10-15"}, // no midnight
	{"America/Sao_Paulo", "2018-02-18"}, // back at midnight
	{"America/Havana", "2026-11-01"},    // two midnights
	{"Pacific/Apia", "2011-12-30"},      // no such day
}

func loadZone(t *testing.T, name string) *time.Location {
	zone, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return zone
}

// eachPlace gives a test every minute of the days around each place's day.
func eachPlace(t *testing.T, days int, test func(t *testing.T, zone *time.Location, minutes []int64)) {
	for _, place := range places {
		t.Run(place.zone+" "+place.day, func(t *testing.T) {
			middle, err := time.Parse(time.DateOnly, place.day)
			if err != nil {
				t.Fatal(err)
			}
			var minutes []int64
			for at := middle.AddDate(0, 0, -days); at.Before(middle.AddDate(0, 0, days)); at = at.Add(time.Minute) {
				minutes = append(minutes, at.UnixNano())
			}
			test(t, loadZone(t, place.zone), minutes)
		})
	}
}

func show(span Span, zone *time.Location) string {
	return time.Unix(0, span.Start).In(zone).Format(time.RFC3339) + " " + time.Unix(0, span.End).In(zone).Format(time.RFC3339)
}

// calendarSpans watches the wall clock, and starts a span whenever it first shows a later part of a day, day or week.
func calendarSpans(minutes []int64, zone *time.Location, length time.Duration) (spans []Span) {
	var starts []int64
	var latest time.Time
	for _, minute := range minutes {
		local := time.Unix(0, minute).In(zone)
		year, month, date := local.Date()
		hour := local.Hour() - local.Hour()%int(length.Hours())
		if length == week {
			date -= (int(local.Weekday()) + 6) % 7
		}
		if shown := time.Date(year, month, date, hour, 0, 0, 0, time.UTC); shown.After(latest) {
			starts, latest = append(starts, minute), shown
		}
	}
	for i := 2; i < len(starts); i++ {
		spans = append(spans, Span{starts[i-1], starts[i]})
	}
	return spans
}

func TestLongWindowsFollowTheWallClock(t *testing.T) {
	eachPlace(t, 9, func(t *testing.T, zone *time.Location, minutes []int64) {
		for _, length := range []time.Duration{2 * time.Hour, 3 * time.Hour, 12 * time.Hour, day, week} {
			g, spans := New(length, length, zone), calendarSpans(minutes, zone, length)
			if len(spans) == 0 {
				t.Fatalf("no whole window of %s", length)
			}
			for _, want := range spans {
				for at := want.End - 1; at >= want.Start; at -= int64(20 * time.Minute) {
					if got := g.WindowSpan(g.Pane(at)); got != want || g.Pane(at) != g.Pane(want.Start) {
						t.Fatalf("over %s: %s is in %s, want %s", length, time.Unix(0, at).In(zone), show(got, zone), show(want, zone))
					}
				}
			}
		}
	})
}

func TestShortWindowsHaveOneLengthAndStartOnTheClock(t *testing.T) {
	eachPlace(t, 1, func(t *testing.T, zone *time.Location, minutes []int64) {
		for _, length := range []time.Duration{10 * time.Second, 15 * time.Minute, time.Hour} {
			g := New(length, length, zone)
			for _, at := range minutes {
				span := g.WindowSpan(g.Pane(at - 1))
				start := time.Unix(0, span.Start).In(zone)
				// Where the clock moves by half an hour, hours of one length cannot start on the hour all year.
				onTheClock := (start.Minute()*60+start.Second())%int(length.Seconds()) == 0 ||
					zone.String() == "Australia/Lord_Howe" && start.Minute() == 30
				if !span.Has(at-1) || span.End-span.Start != int64(length) || !onTheClock {
					t.Fatalf("over %s: %s is in %s", length, time.Unix(0, at-1).In(zone), show(span, zone))
				}
			}
		}
	})
}

func TestSlidingWindowsAgreeWithASearch(t *testing.T) {
	eachPlace(t, 2, func(t *testing.T, zone *time.Location, minutes []int64) {
		for _, c := range [][2]time.Duration{
			{time.Minute, 10 * time.Second}, {25 * time.Minute, 10 * time.Minute}, {6 * time.Hour, 4 * time.Hour}, {3 * day, day}, {2 * week, week},
		} {
			g := New(c[0], c[1], zone)
			for i := 0; i < len(minutes); i += 50 {
				at := minutes[i] - int64(i/50%2)
				pane := g.Pane(at)
				var holding, open, got []int64
				for window := pane - 2*g.Size(); window <= pane+g.Size(); window++ {
					if span := g.WindowSpan(window); window%g.Slide() == 0 && span.End > at {
						if open = append(open, window); span.Has(at) {
							holding = append(holding, window)
						}
					}
				}
				for window := g.First(pane); window <= g.Last(pane); window += g.Slide() {
					got = append(got, window)
				}
				if !slices.Equal(got, holding) || g.FirstOpen(at) != open[0] || !g.PaneSpan(pane).Has(at) {
					t.Fatalf("%v at %s: in windows %v, want %v; the first open is %d, want %d", c, time.Unix(0, at).In(zone), got, holding, g.FirstOpen(at), open[0])
				}
			}
		}
	})
}

func TestKnownWindows(t *testing.T) {
	for _, c := range []struct {
		zone        string
		over, every time.Duration
		at, first   string
	}{
		{"UTC", week, week, "1970-01-01T00:00:00Z", "1969-12-29T00:00:00Z 1970-01-05T00:00:00Z"},
		{"UTC", time.Minute, time.Minute, "1969-12-31T23:59:59Z", "1969-12-31T23:59:00Z 1970-01-01T00:00:00Z"},
		{"UTC", 25 * time.Minute, 10 * time.Minute, "2026-01-01T00:05:00Z", "2025-12-31T23:50:00Z 2026-01-01T00:15:00Z"},
		{"Asia/Shanghai", 2 * week, week, "2027-01-03T23:00:00+08:00", "2026-12-21T00:00:00+08:00 2027-01-04T00:00:00+08:00"},
		{"Europe/Berlin", day, day, "2026-10-25T12:00:00Z", "2026-10-25T00:00:00+02:00 2026-10-26T00:00:00+01:00"},
		{"Europe/Berlin", time.Hour, time.Hour, "2026-10-25T02:30:00+02:00", "2026-10-25T02:00:00+02:00 2026-10-25T02:00:00+01:00"},
		{"Europe/Berlin", time.Hour, time.Hour, "2026-10-25T02:30:00+01:00", "2026-10-25T02:00:00+01:00 2026-10-25T03:00:00+01:00"},
		{"America/Sao_Paulo", day, day, "2017-10-15T12:00:00Z", "2017-10-15T01:00:00-02:00 2017-10-16T00:00:00-02:00"},
	} {
		t.Run(fmt.Sprint(c.zone, " ", c.over), func(t *testing.T) {
			at, err := time.Parse(time.RFC3339, c.at)
			if err != nil {
				t.Fatal(err)
			}
			zone := loadZone(t, c.zone)
			g := New(c.over, c.every, zone)
			if got := show(g.WindowSpan(g.First(g.Pane(at.UnixNano()))), zone); got != c.first {
				t.Errorf("the first window of %s is %s, want %s", c.at, got, c.first)
			}
		})
	}
}

func TestLongestWindowsFitAtBothEndsOfTime(t *testing.T) {
	for _, name := range []string{"UTC", "Pacific/Auckland", "America/Los_Angeles"} {
		for _, every := range []time.Duration{time.Hour, day, Longest} {
			g := New(Longest, every, loadZone(t, name))
			for _, at := range []int64{Earliest, Latest} {
				if pane := g.Pane(at); !g.WindowSpan(g.First(pane)).Has(at) || !g.WindowSpan(g.Last(pane)).Has(at) {
					t.Errorf("%s, every %s: the windows of %s do not hold it", name, every, time.Unix(0, at).UTC())
				}
			}
			if g.FirstOpen(math.MinInt64) > g.FirstOpen(Earliest) || g.FirstOpen(math.MaxInt64) <= g.Last(g.Pane(Latest)) {
				t.Errorf("%s, every %s: an endless watermark wraps around", name, every)
			}
		}
	}
}

func TestWindowsWithGapsEndByTheWallClock(t *testing.T) {
	zone, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	grid := New(30*time.Minute, 24*time.Hour, zone)
	for _, start := range []time.Time{time.Date(2024, 3, 9, 0, 0, 0, 0, zone), time.Date(2024, 11, 2, 0, 0, 0, 0, zone)} {
		for step := range 3 * 24 * 6 {
			at := start.Add(time.Duration(step) * 10 * time.Minute)
			span, isGap := grid.Around(at.UnixNano())
			if inWindow := at.Hour() == 23 && at.Minute() >= 30; isGap == inWindow || !span.Has(at.UnixNano()) {
				t.Fatalf("%v is in %v, which is a gap: %t", at, span, isGap)
			}
		}
	}
}
