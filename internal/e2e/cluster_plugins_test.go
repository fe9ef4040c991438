//go:build unix

package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/control"
)

func TestNodeThatLacksAPluginSaysSoAndTakesNoneOfTheJob(t *testing.T) {
	t.Parallel()
	needs(t, "python3")
	example := copyExample(t, "plugins/python")
	f := newFleet(t, strings.Replace(example.read("job.yaml"), "readings.jsonl", filepath.ToSlash(example.path("readings.jsonl")), 1))
	lacking, having := f.startOne(), f.addGuest()
	having.flags = append(having.flags, "--plugins", example.path("plugins"))
	having.start()
	f.awaitMembers()
	lacking.weir("submit", "job.yaml").exits(2, "spikes")
	having.weir("submit", "job.yaml").exits(0)
	info := f.awaitJob("demo", "writing its row", func(info control.JobInfo) bool { return info.Run.Written > 0 })
	if want := "node n1 takes none of this job's work, because it has no step spikes"; !slices.Contains(info.Warnings, want) {
		t.Errorf("the warnings are %q", info.Warnings)
	}
	lacking.awaitLog("has no step spikes")
	if err := holds(lacking.weir("nodes", "--json").output(), `"name":"n1","cores":1,"key_groups":0`); err != nil {
		t.Error(err)
	}
}

func TestProgramThatFailsWhenAnotherNodeTakesTheJobIsAnOutage(t *testing.T) {
	t.Parallel()
	needs(t, "python3")
	example := copyExample(t, "plugins/python")
	f := newFleet(t,
		"batch: 50ms\nsteps: [files: {path: in, format: json, node: any}, spikes: {of: level, by: gauge}, stdout]")
	staying, leaving := f.addListening(), f.addGuest()
	for _, m := range f.members {
		m.flags = append(m.flags, "--plugins", example.path("plugins"))
		m.start()
	}
	f.awaitMembers()
	leaving.weir("submit", "job.yaml").exits(0)
	f.awaitSpread()

	library := example.read("plugins/weir.py")
	example.write("plugins/weir.py", "raise ImportError('half installed')\n")
	leaving.leave()
	f.write("in/1", example.read("readings.jsonl"))
	info := f.awaitJob("demo", "down", func(info control.JobInfo) bool { return isDown("spikes")(info.Status) })
	wantText(t, healthOf(info.Status, "spikes").LastError, "half installed")
	example.write("plugins/weir.py", library)
	info = f.awaitJob("demo", "writing its row", func(info control.JobInfo) bool { return info.Run.Written > 0 })
	if info.Node != staying.name || info.DeadLetters > 0 {
		t.Errorf("the job is %+v", info)
	}
}
