package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBackupHoldsAcknowledgedInputThatIsStillInTheSpool(t *testing.T) {
	t.Parallel()
	port := freePort(t)
	text := "batch: 1h\nsteps: [http: " + port + ", split, count: {by: word, over: all}, stdout]"
	j := newJob(t, text)
	post := func(p *process, bodies ...string) {
		p.awaitLog("listening")
		for _, body := range bodies {
			if !posted(port, body) {
				t.Fatalf("no acknowledgement from %s", p)
			}
		}
	}
	// The first run's input is committed by a drain, and stays in the spool's files.
	first := j.run()
	post(first, "a\n")
	first.kill()
	j.drain().exits(0)
	const many = 1200
	piece := strings.Repeat("c"+strings.Repeat(" ", 1000)+"\n", many) // more than one piece holds
	second := j.run()
	post(second, "a b\n", piece, piece, "b\n")
	j.weir("backup", "running.weir").exits(0)
	second.kill()
	j.weir("backup", "killed.weir").exits(0)

	want := []string{total("a", 2), total("b", 2), total("c", 2*many)}
	for _, backup := range []string{"running.weir", "killed.weir"} {
		restored := newJob(t, text)
		restored.drain("--restore", j.path(backup)).exits(0)
		restored.wantState(want...)
		restored.weir("backup", "again.weir").exits(0)
		restored.drain().exits(0)
		restored.wantState(want...)

		again := newJob(t, text)
		again.drain("--restore", restored.path("again.weir")).exits(0)
		again.wantState(want...)
	}
}

func TestResetAllClearsDamagedState(t *testing.T) {
	t.Parallel()
	j := newJob(t, wordTotals)
	j.write("in/1", "a a\n")
	j.drain().exits(0)
	manifests, err := filepath.Glob(j.path(".weir/*/commits/MANIFEST"))
	must(t, err)
	must(t, os.Remove(manifests[0]))
	j.drain().exits(1, "damaged", "--reset all")
	wantRows(t, applied(t, j.drain("--reset", "all").output(), "word"), total("a", 2))
}
