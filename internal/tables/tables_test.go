package tables

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/plugin"
)

func TestTheLayoutFollowsTheKeyAndTheRows(t *testing.T) {
	totals := plugin.Stream{Identified: true, Named: true, By: []string{"a", "b"}}
	sessions := totals
	sessions.Windowed = true
	sliding := sessions
	sliding.Every = time.Second
	selected := func(in plugin.Stream, fields string) plugin.Stream {
		in.Fields = strings.Fields(fields)
		return in
	}
	for _, c := range []struct {
		in        plugin.Stream
		key, want string
	}{
		{plugin.Stream{}, "", "inserted []"},
		{plugin.Stream{}, "a", "fields [a] repeats"},
		{plugin.Stream{Identified: true}, "", "id []"},
		{plugin.Stream{Identified: true, Named: true}, "", "fields []"},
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
		l := Plan(&plugin.Planner{Input: c.in}, strings.Fields(c.key), nil)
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
