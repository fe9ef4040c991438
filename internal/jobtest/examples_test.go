package jobtest

import (
	"io/fs"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	_ "github.com/weir/weir/all"
	_ "github.com/weir/weir/examples/plugins/alert"
	_ "github.com/weir/weir/examples/plugins/components"
	_ "github.com/weir/weir/examples/plugins/kmeans"
	"github.com/weir/weir/internal/program"
	"github.com/weir/weir/internal/testing/testserver"
	"github.com/weir/weir/plugin/spi"
)

var quiet = slog.New(slog.DiscardHandler)

func TestEveryExampleHasCasesThatPass(t *testing.T) {
	const examples = "../../examples"
	jobs := 0
	err := fs.WalkDir(os.DirFS(examples), ".", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, ".yaml") && JobOf(name) == name {
			jobs++
			t.Run(name, func(t *testing.T) {
				path := filepath.Join(examples, name)
				if outcome := outcomeOf(path, registryFor(t, filepath.Dir(path))); outcome != "" {
					t.Error(outcome)
				}
			})
		}
		return err
	})
	if err != nil || jobs == 0 {
		t.Errorf("found %d jobs: %v", jobs, err)
	}
}

// registryFor adds the plugin programs of an example to the steps in this binary.
func registryFor(t *testing.T, example string) *spi.Registry {
	programs := filepath.Join(example, "plugins")
	switch name := filepath.Base(example); name {
	case "custom":
		programs = t.TempDir()
		if output, err := exec.CommandContext(t.Context(), "go", "build", "-o", programs, example).CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
	case "java", "python":
		if name == "java" {
			testserver.Long(t, "compiles Java")
		}
		needed := map[string]string{"java": "javac", "python": "python3"}[name]
		if _, err := exec.LookPath(needed); err != nil || runtime.GOOS == "windows" {
			t.Skipf("this needs %s, and a system that runs scripts", needed)
		}
	default:
		return spi.Default
	}
	registry := spi.NewRegistry()
	for _, entry := range append(spi.Default.Steps(true), spi.Default.Steps(false)...) {
		registry.Add(entry)
	}
	for _, name := range spi.Default.Formats() {
		format, _ := spi.Default.Format(name)
		registry.AddFormat(format)
	}
	if _, err := program.NewFolder(programs, registry, quiet).Load(t.Context()); err != nil {
		t.Fatal(err)
	}
	return registry
}

// outcomeOf returns all that is wrong with a job's cases.
func outcomeOf(path string, registry *spi.Registry) string {
	cases, err := Load(path, registry)
	if err != nil {
		return err.Error()
	}
	var failures []string
	for _, c := range cases {
		if err := c.Run(quiet); err != nil {
			failures = append(failures, c.Name+": "+err.Error())
		}
	}
	return strings.Join(failures, "\n")
}
