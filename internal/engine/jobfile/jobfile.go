// Package jobfile reads a job file into a [job.Spec].
//
// The text becomes a tree of nodes in which every scalar keeps its spelling, and each option's Go type then decides
// what that spelling means. Reading goes on after a problem, so that the author sees all of them at once.
package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
	_ "time/tzdata" // a job's zone must not depend on what the machine has installed

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/plugin/spi"
)

const (
	defaultBatch  = time.Second
	shortestBatch = 10 * time.Millisecond
)

// Load reads the job file at path, or the registered job of that name. Its results are those of [Parse].
func Load(path string, registry *spi.Registry, lookupEnv func(string) (string, bool)) (*job.Spec, error) {
	return newLoader(path, filepath.Dir(path), registry, lookupEnv).load()
}

func (l *loader) load() (*job.Spec, error) {
	if source, registered := SourceOf(l.file, l.registry); registered {
		return l.parse(source)
	}
	source, err := l.readFile()
	if err != nil {
		return nil, err
	}
	return l.parse(source)
}

// Parse reads a job from source. Messages call it file, and relative paths start from dir.
//
// The error is a [job.Problems]. Unless the YAML cannot be read at all, the Spec comes with it, for planning to add its
// own problems but never to be run. In it, a step that is unknown or has bad options has nil Options.
func Parse(file string, source []byte, dir string, registry *spi.Registry, lookupEnv func(string) (string, bool)) (*job.Spec, error) {
	return newLoader(file, dir, registry, lookupEnv).parse(source)
}

func (l *loader) parse(source []byte) (*job.Spec, error) {
	root := l.read(source)
	if root == nil {
		return nil, l.problems
	}
	spec := l.spec(root)
	if len(l.problems) > 0 {
		return spec, l.problems
	}
	return spec, nil
}

// Name returns the name of the job at path, whatever is wrong with its steps. The error is a [job.Problems].
func Name(path string, lookupEnv func(string) (string, bool)) (string, error) {
	l := newLoader(path, filepath.Dir(path), nil, lookupEnv)
	source, err := l.readFile()
	if err != nil {
		return "", err
	}
	root := l.read(source)
	if root == nil {
		return "", l.problems
	}
	name, ok := l.name(root)
	if !ok {
		return "", l.problems
	}
	return name, nil
}

func (l *loader) readFile() ([]byte, error) {
	var source []byte
	f, err := os.Open(l.file)
	if err == nil {
		defer f.Close()
		source, err = io.ReadAll(io.LimitReader(f, maxFileSize+1))
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, job.Problems{{File: l.file, Cause: fmt.Sprintf("cannot read the %s file: %v", l.holds, err)}}
	}
	return source, nil
}

// A loader reads one job file and collects its problems.
type loader struct {
	file, dir string
	registry  *spi.Registry // nil when only the name is wanted
	lookupEnv func(string) (string, bool)
	// secrets holds the keys under which some step takes a secret. Syntax errors come before steps are known.
	secrets  map[string]bool
	lines    []string
	problems job.Problems
	// placed counts the steps of a job that is written in Go.
	placed int
	// holds is what the file is a file of, and outline says what must be in it.
	holds, outline string
	// unset is nil unless the job is loaded for a test.
	unset Unset
}

func newLoader(file, dir string, registry *spi.Registry, lookupEnv func(string) (string, bool)) *loader {
	if absolute, err := filepath.Abs(dir); err == nil {
		dir = absolute
	}
	l := &loader{file: file, dir: dir, registry: registry, lookupEnv: lookupEnv, secrets: map[string]bool{}}
	l.holds, l.outline = "job", "list the job's steps under `steps:`"
	if registry == nil {
		return l
	}
	for _, entry := range append(registry.Steps(true), registry.Steps(false)...) {
		for _, option := range spi.OptionsOf(entry.New()) {
			if option.Secret {
				l.secrets[option.Name] = true
				l.secrets[entry.Name] = l.secrets[entry.Name] || option.Main || option.Inline
			}
		}
	}
	return l
}

func (l *loader) isSecret(key string) bool { return l.registry == nil || l.secrets[key] }

var urlCredentials = regexp.MustCompile(`://[^/\s]*@`)

// fail records a problem. It returns false, for callers that report whether they succeeded.
func (l *loader) fail(line int, format string, args ...any) bool {
	cause := urlCredentials.ReplaceAllString(fmt.Sprintf(format, args...), "://…@")
	l.problems = append(l.problems, job.Problem{File: l.file, Line: line, Cause: cause})
	return false
}

func (l *loader) spec(root *node) *job.Spec {
	spec := &job.Spec{File: l.file, Dir: l.dir}
	spec.Name, _ = l.name(root)
	for _, p := range root.pairs {
		switch p.key {
		case "name":
			spec.Named = true
		case "batch":
			var batch time.Duration
			if l.setting(p, &batch) && l.checkBatch(batch, p.line) {
				spec.Batch = batch
			}
		case "timezone":
			var name string
			if !l.setting(p, &name) {
				continue
			}
			if zone, _ := time.LoadLocation(name); l.checkZone(name, zone, p.line) {
				spec.Zone = zone
			}
		case "job": // read last, since the file's settings go before the job's
		case "steps":
			spec.Steps, _ = l.steps("steps", p.value, true)
		default:
			if !strings.HasPrefix(p.key, "x-") {
				l.fail(p.line, "a job has no setting %q%s", p.key, suggest.Suggest(p.key, []string{"name", "batch", "timezone", "steps", "job"}))
			}
		}
	}
	switch steps, registered := root.find("steps"), root.find("job"); {
	case steps == nil && registered == nil:
		l.fail(0, "the job has no steps; list them under `steps:`")
	case steps == nil:
		l.registered(spec, *registered)
	case registered != nil:
		l.fail(registered.line, "job: it takes the steps from a job that is written in Go, so it cannot stand beside `steps`; to name this job, write `name`")
	}
	spec.Batch, spec.Zone = cmp.Or(spec.Batch, defaultBatch), cmp.Or(spec.Zone, time.UTC)
	return spec
}

func (l *loader) checkBatch(batch time.Duration, line int) bool {
	return batch >= shortestBatch || l.fail(line, "batch: %s is too short; the least is %s", batch, shortestBatch)
}

// checkZone is given a nil zone if there is none of that name.
func (l *loader) checkZone(name string, zone *time.Location, line int) bool {
	// The local zone would move the windows when the job moves to another machine.
	return zone != nil && zone != time.Local ||
		l.fail(line, "timezone: there is no zone %q; write a name such as UTC, Europe/Paris or Asia/Shanghai", name)
}
