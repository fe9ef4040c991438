package tables

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin/spi"
)

func TestTheLayoutFollowsTheKeyAndTheRows(t *testing.T) {
	totals := spi.Stream{Identified: true, Named: true, By: []string{"a", "b"}}
	sessions := totals
	sessions.Windowed = true
	sliding := sessions
	sliding.Every = time.Second
	selected := func(in spi.Stream, fields string) spi.Stream {
		in.Fields = strings.Fields(fields)
		return in
	}
	for _, c := range []struct {
		in        spi.Stream
		key, want string
	}{
		{spi.Stream{}, "", "inserted []"},
		{spi.Stream{}, "a", "fields [a] repeats"},
		{spi.Stream{Identified: true}, "", "id []"},
		{spi.Stream{Identified: true, Named: true}, "", "fields []"},
		{totals, "", "fields [a b]"},
		{totals, "b a", "fields [b a]"},
		{totals, "a", "fields [a] through"},
		{selected(totals, "a n"), "", "id [] lost [b]"},
		{sliding, "", "fields [a b window_start window_end]"},
		{selected(sliding, "a b window_end"), "", "fields [a b window_end]"},
		{selected(sessions, "a b window_end"), "", "id [] lost [window_start]"},
		{sliding, "a b window_end", "fields [a b window_end]"},
		{sliding, "rank window_end", "fields [rank window_end] through"},
		{sliding, "a b", "fields [a b] through newest"},
		{sliding, "a rank", "fields [a rank] through newest"},
		{sliding, "n", "fields [n] through"},
		{sessions, "a b", "fields [a b] through"},
	} {
		l := Plan(&spi.Planner{Input: c.in}, strings.Fields(c.key), nil)
		got := fmt.Sprint([]string{"inserted ", "fields ", "id "}[l.Naming], l.Key)
		for _, trait := range []struct {
			has  bool
			text string
		}{{l.Repeats, " repeats"}, {l.Lost != nil, fmt.Sprint(" lost ", l.Lost)}, {l.Through != nil, " through"}, {l.NewestOnly, " newest"}} {
			if trait.has {
				got += trait.text
			}
		}
		if got != c.want {
			t.Errorf("key %q on %+v: got %s, want %s", c.key, c.in, got, c.want)
		}
	}
}
