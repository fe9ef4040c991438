package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/status"
)

func TestProgressShowsWhatIsKnown(t *testing.T) {
	const mib = 1 << 20
	before := status.Flow{ReadBytes: mib, Unread: 400}
	for want, step := range map[string]status.StepStatus{
		" 25% [==      ] 2.0 MiB read  1.0 MiB/s  7s left": {Flow: status.Flow{ReadBytes: 2 * mib, UnreadBytes: 6 * mib}},
		" 40% [===     ] 2.0 MiB read  1.0 MiB/s  4s left": {Flow: status.Flow{ReadBytes: 2 * mib, Unread: 300}},
		"2.0 MiB read  1.0 MiB/s  2s":                      {Flow: status.Flow{ReadBytes: 2 * mib, Unread: 400}},
		"2.0 MiB read  1,000 rows to write  2s":            {Flow: status.Flow{ReadBytes: 2 * mib}, Waiting: 1000},
		"mysql is down, and is being tried again  2s":      {Step: "mysql", Health: status.Health{DownSince: time.Now()}},
	} {
		m := meter{samples: []sample{{}, {time.Second, before}}}
		if got := m.describe(status.Status{Steps: []status.StepStatus{step}}, 2*time.Second, 60); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// screenOf returns what a terminal shows of text in which each carriage return goes back to the line's start.
func screenOf(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		shown := ""
		for over := range strings.SplitSeq(line, "\r") {
			shown = over + shown[min(len(over), len(shown)):]
		}
		lines[i] = strings.TrimRight(shown, " ")
	}
	return strings.Join(lines, "\n")
}

func TestProgressMakesWayForOtherOutput(t *testing.T) {
	var terminal strings.Builder
	p := &progressLine{terminal: &terminal, width: func() int { return 11 }}
	other := aboveProgress{p, &terminal}
	p.show("far too long for this terminal")
	fmt.Fprint(other, "half a ")
	p.show("progress")
	fmt.Fprint(other, "row\n")
	p.show("progress")
	fmt.Fprint(other, "log\n")
	p.show("far too long for this terminal")
	if got := screenOf(terminal.String()); got != "half a row\nlog\nfar too lo" {
		t.Errorf("got %q", got)
	}
	if p.show("less"); screenOf(terminal.String()) != "half a row\nlog\nless" {
		t.Errorf("got %q", terminal.String())
	}
}
