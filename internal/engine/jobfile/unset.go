package jobfile

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

// Unset lists, by a step's struct, the options that were left empty because they need a variable which is not set.
type Unset map[any][]spi.Option

// LoadForTest is [Load] for a job that will connect to nothing. Its variables come from env alone, so that a test gives
// the same result everywhere, and those that only say where and how to connect need not be set.
func LoadForTest(path string, registry *spi.Registry, env map[string]string) (*job.Spec, Unset, error) {
	l := newLoader(path, filepath.Dir(path), registry, func(name string) (string, bool) {
		value, set := env[name]
		if !set && (name == "HOME" || name == "USERPROFILE") {
			return os.LookupEnv(name)
		}
		return value, set
	})
	l.unset = Unset{}
	spec, err := l.load()
	return spec, l.unset, err
}

// spare reports whether a test can do without an option, and must.
func (l *loader) spare(step *spi.Step, option spi.Option, p pair) bool {
	if l.unset == nil || option.Raw || !onlyConnects(step.Options, option) || !l.lacksVariable(p.value) {
		return false
	}
	if option.Default == "" {
		step.OptionLines[p.key], l.unset[step.Options] = p.line, append(l.unset[step.Options], option)
	}
	return true
}

// onlyConnects reports whether an option has no bearing on the records that a job gets or the rows that it gives.
func onlyConnects(options any, option spi.Option) bool {
	switch options.(type) {
	case spi.Receiver:
		shapesRecords := func(o spi.Option) bool { return o.Name == option.Name }
		return option.Name != "meta" && !slices.ContainsFunc(spi.OptionsOf(new(spi.ReadOptions)), shapesRecords)
	case spi.Sink:
		return option.Name != "key"
	}
	return false
}

func (l *loader) lacksVariable(n *node) bool {
	_, faults := expand(n.text, l.lookupEnv)
	_, malformed := expand(n.text, func(string) (string, bool) { return "", true })
	return len(faults) > 0 && len(malformed) == 0 || slices.ContainsFunc(n.items, l.lacksVariable) ||
		slices.ContainsFunc(n.pairs, func(p pair) bool { return l.lacksVariable(p.value) })
}
