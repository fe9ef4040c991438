package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/weir/weir/internal/engine/status"
	"github.com/weir/weir/plugin/spi"
)

func TestStatusAndJobsTellWhatIsWrong(t *testing.T) {
	down := status.Health{DownSince: time.Now(), Outages: 1, LastError: "no route:\r\n\tto \x1b[2Jhost"}
	slow := status.StepStatus{Step: "hook", Kind: spi.KindSink, Rate: &status.Rate{In: new(20.0), Out: new(2.5), Pressure: 1}}
	for name, test := range map[string]struct {
		status         status.Status
		inStatus, note string
	}{
		"a lookup": {
			status.Status{Steps: []status.StepStatus{{Step: "lookup", Kind: spi.KindTransform, Health: down}}},
			`no route: to \x1b[2Jhost`, "lookup is down for",
		},
		"a plugin that hangs": {
			status.Status{Steps: []status.StepStatus{{Step: "score", Health: status.Health{Blocking: true}}}},
			"records wait for it", "score is slow to answer",
		},
		"the disk": {
			status.Status{Storage: []status.StorageHealth{{What: status.StorageDisk, Health: down}}},
			"Storage (disk) is down for", "disk is down for",
		},
		"a slow sink": {
			status.Status{Bottleneck: "hook", Steps: []status.StepStatus{slow}},
			"100% busy, takes 2.5 of 20.0 rows a second", "hook is the bottleneck",
		},
		"old figures": {
			status.Status{Stale: &status.Stale{Cause: "cut off", AsOf: time.Now(), Age: 75, OutOfTouch: true}},
			"was running when last seen.\nNot current (figures 1m15s old): cut off.", "cut off (figures 1m15s old)",
		},
	} {
		test.status.State = "running"
		var printed strings.Builder
		if err := printStatus(&printed, test.status); err != nil || !strings.Contains(printed.String(), test.inStatus) {
			t.Errorf("%s: the status is %q, with %v", name, printed.String(), err)
		}
		if note := jobNote(test.status); !strings.Contains(note, test.note) {
			t.Errorf("%s: the note is %q", name, note)
		}
	}
}
