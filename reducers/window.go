package reducers

import (
	"fmt"
	"time"

	"github.com/xhit/go-str2duration/v2"

	"github.com/weir/weir/windows"
)

// Over is the length of a window, or [All].
type Over time.Duration

// All is the window of everything so far.
const All = Over(windows.OverAll)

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

func (w Window) options() windows.Options {
	return windows.Options{Over: time.Duration(w.Over), Every: w.Every, Gap: w.Gap, Emit: w.Emit, TTL: w.TTL}
}
