//go:build unix

package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/server/control"
	"github.com/weir/weir/internal/testing/testserver"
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
	testserver.Long(t, "is a long run of faults")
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

func TestProgramThatIsBrokenWhenItsNodeStartsIsTriedAgain(t *testing.T) {
	testserver.Long(t, "is a long run of faults")
	t.Parallel()
	needs(t, "python3")
	example := copyExample(t, "plugins/python")
	const steps = "batch: 50ms\nsteps: [files: {path: in, format: json}, spikes: {of: level, by: gauge}, stdout]"
	f := newFleet(t, steps)
	f.write("other.yaml", steps)
	m := f.add()
	m.flags = append(m.flags, "--plugins", example.path("plugins"))
	library := example.read("plugins/weir.py")
	startBroken := func() {
		example.write("plugins/weir.py", "raise ImportError('half installed')\n")
		m.start()
		f.awaitMembers()
	}

	startBroken()
	m.weir("submit", "job.yaml").exits(2, "spikes")
	example.write("plugins/weir.py", library)
	m.weir("submit", "job.yaml").exits(0)
	m.weir("submit", "other.yaml").exits(0)
	m.leave()

	startBroken()
	info := f.awaitJob("demo", "waiting with the cause", func(info control.JobInfo) bool {
		return info.Waiting && strings.Contains(strings.Join(info.Warnings, ""), "half installed")
	})
	wantText(t, info.Paused, "no node has all of its steps")
	_, metrics, err := m.request(t.Context(), "GET", "/metrics", "")
	must(t, err)
	wantText(t, metrics, `weir_job_waiting{job_name="demo"} 1`)
	m.weir("stop", "other").exits(0)

	f.write("in/1", example.read("readings.jsonl"))
	example.write("plugins/weir.py", library)
	info = f.awaitJob("demo", "writing its row", func(info control.JobInfo) bool { return info.Run.Written > 0 })
	if len(info.Warnings) > 0 || info.DeadLetters > 0 {
		t.Errorf("the job is %+v", info)
	}
	wantText(t, m.weir("status", "other").output(), "stopped")
}
