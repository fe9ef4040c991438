package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestNodeThatHasAnotherFileAtThePathIsSentTheBytes(t *testing.T) {
	t.Parallel()
	// This path means another folder to each process.
	f := newFleet(t, "steps: [files: {path: /proc/self/cwd/in, node: any}, select: [line], stdout: {format: lines}]")
	first := f.startOne()
	second := f.addGuest()
	second.flags = append(second.flags, "--log-level=debug")
	second.workDir = t.TempDir()
	second.start()
	f.awaitMembers()

	want := numbered("%0500d", 1, 6000)
	other := slices.Clone(want[:len(want)-1])
	for i := 0; i < len(other); i += 100 {
		other[i] = "x" + other[i][1:]
	}
	for dir, lines := range map[string][]string{filepath.Dir(f.dir): want, second.workDir: other} {
		must(t, os.WriteFile(filepath.Join(dir, "in"), []byte(asFile(lines)), 0o600))
	}
	if got := lines(first.weir("submit", "job.yaml", "--once", "--wait").output()); !slices.Equal(got, want) {
		t.Errorf("the %d lines are not those of the receiver's node", len(got))
	}
	second.awaitLog("cannot read a range")
}
