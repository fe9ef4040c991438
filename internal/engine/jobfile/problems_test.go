package jobfile

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

var update = flag.Bool("update", false, "write the golden files again")

func readTestdata(t testing.TB, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func checkGolden(t *testing.T, name, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(filepath.Join("testdata", name), []byte(got), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got != readTestdata(t, name) {
		t.Errorf("%s differs; run with -update and review the change. Got:\n%s", name, got)
	}
}

// badJobs returns each title and job of problems.txt.
func badJobs(t testing.TB) (jobs [][2]string) {
	for _, section := range strings.Split("\n"+readTestdata(t, "problems.txt"), "\n=== ")[1:] {
		title, text, _ := strings.Cut(section, "\n")
		jobs = append(jobs, [2]string{title, text + "\n"})
	}
	return jobs
}

func TestProblems(t *testing.T) {
	var got strings.Builder
	for _, bad := range badJobs(t) {
		_, err := parse(bad[1])
		fmt.Fprintf(&got, "=== %s\n%v\n", bad[0], err)
	}
	if strings.Contains(got.String(), "hunter2") {
		t.Error("a message shows a secret")
	}
	checkGolden(t, "problems.golden", got.String())
}

func TestDescribe(t *testing.T) {
	var got strings.Builder
	for _, entry := range append(spi.Default.Steps(true), spi.Default.Steps(false)...) {
		if entry.Kind != spi.KindStructure {
			Describe(&got, entry)
			got.WriteString("\n")
		}
	}
	checkGolden(t, "describe.golden", got.String())
}

func TestLimits(t *testing.T) {
	bomb, chain, stairs := "x-0: &a0 [x, x]\n", "x-0: &a0 [x]\n", ""
	for i := 1; i < 100; i++ {
		bomb += fmt.Sprintf("x-%d: &a%[1]d [*a%d, *a%[2]d]\n", i, i-1)
		chain += fmt.Sprintf("x-%d: &a%[1]d [*a%d]\n", i, i-1)
		stairs += strings.Repeat(" ", i) + "a:\n"
	}
	for _, test := range []struct{ source, want string }{
		{bomb, "aliases written out"},
		{chain, "levels deep"},
		{stairs, "levels deep"},
		{"steps: " + strings.Repeat("[", 10_000), "levels deep"},
		{strings.Repeat("- ", 10_000), "levels deep"},
		{"steps: &a [*a]", "alias"},
		{strings.Repeat("#", maxFileSize+1), "at most 256 KiB"},
		{"steps:\n - caf\xe9", "job.yaml:2: this is not UTF-8"},
	} {
		if _, err := parse(test.source); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%.30q: got %v, want %q", test.source, err, test.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, bad := range badJobs(f) {
		f.Add(bad[1])
	}
	f.Fuzz(func(t *testing.T, source string) {
		spec, err := parse(source)
		if problems, _ := errors.AsType[job.Problems](err); len(problems) > 0 {
			return
		}
		if err != nil || len(spec.Steps) == 0 {
			t.Fatalf("neither a job nor a problem: %v, %v", spec, err)
		}
		for _, step := range spec.Steps {
			if step.Options == nil {
				t.Fatalf("step %q was dropped without a problem", step.Name)
			}
		}
	})
}
