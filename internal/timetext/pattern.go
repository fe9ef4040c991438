package timetext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/itchyny/timefmt-go"

	"github.com/weir/weir/record"
)

// directive matches one %-directive, with any flags that only say how to pad it.
var directive = regexp.MustCompile(`%[-_0^#]*(:*.)`)

// pattern reads times by a strftime pattern.
type pattern struct {
	written, layout string
	zone            *time.Location
	// lacksYear is set for dates as syslog writes them. The layout then starts with a year, which parse supplies.
	lacksYear bool
	// namesZone is set where an abbreviation is all that tells the offset.
	namesZone bool
	// inJanuary is the layout followed by a second month, or empty if it has no day of the month.
	inJanuary string
	extended  []byte
}

func newPattern(written string, zone *time.Location) (*pattern, error) {
	var letters string
	for _, match := range directive.FindAllStringSubmatch(written, -1) {
		letters += match[1]
	}
	p := &pattern{
		written: written, layout: directive.ReplaceAllString(strings.TrimSpace(written), "%$1"), zone: zone,
		lacksYear: strings.ContainsAny(letters, "mbBhj") && !strings.ContainsAny(letters, "YyGgsFDxcv+"),
		namesZone: strings.ContainsAny(letters, "Z+") && !strings.Contains(letters, "z"),
	}
	if strings.ContainsAny(letters, "deFDxcv+") {
		p.inJanuary = p.layout + " %m"
	}
	if p.lacksYear {
		p.layout = "%Y " + p.layout
	}
	sample := time.Date(2024, time.November, 23, 22, 45, 56, 0, time.UTC)
	if _, err := timefmt.Parse(timefmt.Format(sample, p.layout), p.layout); err != nil {
		return nil, fmt.Errorf("times cannot be read by the layout %q: %w", written, err)
	}
	return p, nil
}

func (p *pattern) parse(text string) (int64, error) {
	t, err := p.parseInRecentYear(text)
	if err != nil {
		return 0, fmt.Errorf("it does not fit the layout %q", p.written)
	}
	if p.overflowsMonth(text, t) {
		return 0, errCalendar
	}
	if p.namesZone {
		if name, offset := t.Zone(); offset == 0 && name != "UTC" && name != "GMT" {
			if local, _ := t.In(p.zone).Zone(); local != name {
				return 0, fmt.Errorf("the offset of %q is not known; set the job's `timezone` to that zone", name)
			}
		}
	}
	return Nanos(t)
}

// parseInRecentYear puts a date with no year in the latest year in which it is at most a day ahead of the clock.
func (p *pattern) parseInRecentYear(text string) (t time.Time, err error) {
	if !p.lacksYear {
		return timefmt.ParseInLocation(text, p.layout, p.zone)
	}
	limit := time.Now().Add(24 * time.Hour).In(p.zone)
	for _, year := range [...]int{limit.Year(), limit.Year() - 1} {
		p.extended = append(append(strconv.AppendInt(p.extended[:0], int64(year), 10), ' '), text...)
		if t, err = timefmt.ParseInLocation(record.View(p.extended), p.layout, p.zone); err == nil && !t.After(limit) {
			break
		}
	}
	return t, err
}

// overflowsMonth reports whether text has a day such as February 30, which the library moves into the next month. Read
// as a day of January, which has them all, it then comes out as another.
func (p *pattern) overflowsMonth(text string, t time.Time) bool {
	if p.inJanuary == "" || t.Day() > 3 {
		return false
	}
	p.extended = append(append(p.extended[:0], text...), " 01"...)
	january, err := timefmt.Parse(record.View(p.extended), p.inJanuary)
	return err == nil && january.Day() > 28
}
