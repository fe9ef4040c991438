package cli

import (
	"encoding/json"
	"errors"
	"os"
	"runtime/debug"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/job"
)

func inFolderWith(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for name, text := range files {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

var sums = map[string]string{
	"sums.yaml": "steps: [files: {path: in, format: json}, sum: {of: n, over: all}, stdout]",
	"sums.test.yaml": `cases:
  - {name: right, steps: [{input: [{n: 1}], table: [{sum: 1}]}]}
  - {name: wrong, steps: [{input: [{n: 1}], table: [{sum: 2}]}]}`,
	"in":            `{"n":1}` + "\n",
	"untested.yaml": "steps: [stdin, print]",
}

func TestTestTellsFailedCasesFromMistakes(t *testing.T) {
	inFolderWith(t, sums)
	stdout, _, err := invoke("test", "sums.yaml")
	if !errors.Is(err, exitCode(exitFailed)) || !strings.HasPrefix(stdout, "ok   right\nFAIL wrong\n     sums.test.yaml:3: ") {
		t.Errorf("got %v after\n%s", err, stdout)
	}
	if got := printed(t, "test", "sums.test.yaml", "--case", "rig"); got != "ok   right\n1 case passed.\n" {
		t.Errorf("got %q", got)
	}
	if _, _, err := invoke("test", "sums.yaml", "--case", "rihgt"); !errors.As(err, new(misuse)) {
		t.Errorf("no case to run gives %v", err)
	}
	if _, _, err := invoke("test", "untested.yaml"); !errors.As(err, new(job.Problems)) || !strings.Contains(err.Error(), "untested.test.yaml") {
		t.Errorf("no test file gives %v", err)
	}
}

func TestCompletionKnowsWhatEachPlaceTakes(t *testing.T) {
	inFolderWith(t, sums)
	for typed, want := range map[string]string{
		"run ": "yaml\nyml\n:8\n", "run sums.yaml ": ":4\n", "backup sums.yaml ": ":0\n", "steps ": "\ncount\t", "run --data ": ":16\n",
		"run sums.yaml --reset ": "files\nsum\nstdout\nall\ndead-letters\n:4\n", "state sums.yaml --step ": "sum\n:4\n",
		"node --log-format ": "text\njson\n:4\n", "run --log-level ": "debug\n", "test sums.yaml --case ": "right\nwrong\n:4\n",
	} {
		if got := printed(t, strings.Split("__complete "+typed, " ")...); !strings.Contains(got, want) {
			t.Errorf("%q is completed by %q, not %q", typed, got, want)
		}
	}
}

func TestAQuietRunSaysNothingAndAJSONLogHoldsNothingElse(t *testing.T) {
	inFolderWith(t, sums)
	t.Setenv("GOMEMLIMIT", "off")
	if stdout, stderr, err := invoke("run", "--once", "-q", "sums.yaml"); err != nil || stdout != `{"sum":1}`+"\n" || stderr != "" {
		t.Errorf("got %q, %q, %v", stdout, stderr, err)
	}
	if err := os.WriteFile("in", []byte("{\"n\":1}\nbroken\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	_, stderr, _ := invoke("run", "--drain", "--log-format", "json", "sums.yaml")
	for line := range strings.Lines(stderr) {
		if !json.Valid([]byte(line)) {
			t.Errorf("this is not JSON: %s", line)
		}
	}
	if !strings.Contains(stderr, `"read":2,"written":1,"dead_letters":1`) || !strings.Contains(stderr, "weir dead") {
		t.Errorf("got %s", stderr)
	}
}

func TestTheVersionIsWeirsOwnInAUsersBinary(t *testing.T) {
	own := &debug.Module{Path: module, Version: "v1.2.3"}
	users := &debug.BuildInfo{Main: debug.Module{Path: "example.com/mine", Version: "v9.0.0"}, Deps: []*debug.Module{own}}
	if stock, custom := versionIn(&debug.BuildInfo{Main: *own}), versionIn(users); stock != "v1.2.3" || custom != stock {
		t.Errorf("got %q and %q", stock, custom)
	}
	release = "v2.0.0"
	defer func() { release = "" }()
	if got := printed(t, "version"); !strings.HasPrefix(got, "weir version v2.0.0 (go") {
		t.Errorf("got %q", got)
	}
}
