package clients

import (
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/internal/timetext"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// The ends of a log, as a `start` option names them.
const (
	Earliest = "earliest"
	Latest   = "latest"
)

// ParseStart checks a `start` option, which is an end of the log, one of a step's own words, or a time. It returns the
// zero time for a word.
func ParseStart(start string, zone *time.Location, words ...string) (time.Time, error) {
	if words = append([]string{Earliest, Latest}, words...); slices.Contains(words, start) {
		return time.Time{}, nil
	}
	parser, err := timetext.NewParser("", zone)
	if err != nil {
		return time.Time{}, err
	}
	nanos, err := parser.Parse(record.Text(start))
	if err != nil {
		return time.Time{}, spi.BadOption("start", "%q is not %s, or a time such as 2025-03-01T09:00:00Z%s",
			start, strings.Join(words, ", "), suggest.Suggest(start, words))
	}
	return time.Unix(0, nanos).In(zone), nil
}
