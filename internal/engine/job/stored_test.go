package job_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fxamacker/cbor/v2"

	"github.com/weir/weir/internal/aggregates"
	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/internal/engine/jobfile"
	"github.com/weir/weir/plugin/spi"
)

// storedFile has the texts by which saved state finds its step, edge and rows. It says how it is laid out.
const storedFile = "testdata/stored.txt"

// storedCase is a paragraph of that file.
type storedCase struct {
	kind, input string
	pinned      []string
}

// spellers has what works out each kind of case.
var spellers = map[string]func(t *testing.T, input string) []string{
	"job":  func(t *testing.T, steps string) []string { return spellPlan(t, storedSpec(t, steps)) },
	"json": spellSaved,
	"go":   spellGoJob,
	"rows": spellRowIDs,
	"key":  spellKey,
}

func storedCases(t *testing.T) (cases []storedCase) {
	content, err := os.ReadFile(storedFile)
	must(t, err)
	for paragraph := range strings.SplitSeq(strings.TrimSpace(strings.ReplaceAll(string(content), "\r", "")), "\n\n") {
		lines := strings.Split(paragraph, "\n")
		kind, input, _ := strings.Cut(lines[0], " ")
		cases = append(cases, storedCase{kind, input, lines[1:]})
	}
	return cases
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestStoredTextsAreAsPinned(t *testing.T) {
	var paragraphs []string
	for _, c := range storedCases(t) {
		if c.kind != "#" {
			t.Run(c.kind, func(t *testing.T) { c.check(t) })
		}
		paragraphs = append(paragraphs, c.kind+" "+c.input+"\n"+strings.Join(append(c.pinned, ""), "\n"))
	}
	if *update {
		must(t, os.WriteFile(storedFile, []byte(strings.Join(paragraphs, "\n")), 0o600))
	}
}

// check lets -update fill in a new case, but not change one, since users' state holds what is pinned.
func (c *storedCase) check(t *testing.T) {
	t.Log(c.input)
	spell, known := spellers[c.kind]
	if !known {
		t.Fatal("there is no such kind of case")
	}
	got := spell(t, c.input)
	if *update && len(c.pinned) == 0 {
		c.pinned = got
	}
	if len(got) == 0 || !slices.Equal(got, c.pinned) {
		t.Errorf("got:\n%s\nbut saved state holds:\n%s", strings.Join(got, "\n"), strings.Join(c.pinned, "\n"))
	}
}

// storedDir is the folder of the cases' jobs, which no stored text may depend on.
func storedDir(t *testing.T) string {
	dir, err := filepath.Abs("/jobs/test")
	must(t, err)
	return dir
}

// storedSpec reads steps that have " | " between them, in a zone that is not the default.
func storedSpec(t *testing.T, steps string) *job.Spec {
	source := "timezone: Europe/Paris\nsteps:\n  - " + strings.ReplaceAll(steps, " | ", "\n  - ")
	noVariables := func(string) (string, bool) { return "", false }
	spec, err := jobfile.Parse("job.yaml", []byte(source), storedDir(t), spi.Default, noVariables)
	must(t, err)
	return spec
}

func firstRun(t *testing.T, spec *job.Spec) (*job.Plan, job.Saved) {
	plan, err := job.NewPlan(spec, spi.Default, false)
	must(t, err)
	edit, err := plan.Match(job.Saved{}, nil)
	must(t, err)
	return plan, edit.Saved
}

// spelling is lines of a subject, an aspect and a value.
type spelling []string

func (s *spelling) add(subject, aspect string, value any) {
	if text := fmt.Sprint(value); !slices.Contains([]string{"", "[]", "0", "false"}, text) {
		*s = append(*s, fmt.Sprintf("  %s %s: %s", subject, aspect, text))
	}
}

func spellPlan(t *testing.T, spec *job.Spec) []string {
	plan, saved := firstRun(t, spec)
	var s spelling
	for _, step := range saved.Steps {
		// Most cases are about the steps between these two.
		if len(plan.Reducers) > 0 && (step.Name == "stdin" || step.Name == "print") {
			continue
		}
		if step.Name != step.Handle {
			s.add(step.Handle, "name", step.Name)
		}
		s.add(step.Handle, "computes", step.Computes)
		s.add(step.Handle, "parts", fmt.Sprintf("%q", step.Parts))
		s.add(step.Handle, "via", step.Via)
		s.add(step.Handle, "naming", step.Naming)
	}
	for _, reducer := range plan.Reducers {
		s.addEdges(t, reducer.Inputs)
	}
	for _, sink := range plan.Sinks {
		s.addEdges(t, sink.Inputs)
		if sink.Name != "print" || len(plan.Reducers) == 0 {
			s.add(sink.Handle, "look", sink.Look())
			s.add(sink.Handle, "key", fmt.Sprintf("%q", sink.Key))
		}
	}
	return s
}

func (s *spelling) addEdges(t *testing.T, edges []*job.Edge) {
	for _, edge := range edges {
		subject := edge.From.Handle + " > " + edge.To().Handle
		s.add(subject, "recipe", edge.Recipe)
		s.add(subject, "remembers", edge.Remembers)
		s.add(subject, "tag", fmt.Sprintf("%x", edge.Tag))
		s.add(subject, "names", fmt.Sprintf("%q", edge.Names))
		if path := edge.Path(); path != nil {
			s.add(subject, "path", spellPath(t, path))
		}
	}
}

// spellPath gives a path as it is stored, but with CBOR's own notation in place of base64.
func spellPath(t *testing.T, path *job.Path) string {
	text := asJSON(t, path)
	for _, definition := range append(slices.Clone(path.Steps), path.Reducer) {
		for _, encoded := range definition.Options {
			readable, err := cbor.Diagnose(encoded)
			must(t, err)
			text = strings.ReplaceAll(text, asJSON(t, encoded), readable)
		}
	}
	return text
}

func asJSON(t *testing.T, value any) string {
	text, err := json.Marshal(value)
	must(t, err)
	return string(text)
}

// spellSaved gives the very bytes, where the other kinds of case give what is in them.
func spellSaved(t *testing.T, steps string) []string {
	plan, saved := firstRun(t, storedSpec(t, steps))
	var s spelling
	s.add("job", "saved", asJSON(t, saved))
	for _, sink := range plan.Sinks {
		s.add(sink.Handle, "hash of the recipe", job.HashRecipe(sink.Inputs[0].Recipe))
		s.add(sink.Handle, "path", asJSON(t, sink.Inputs[0].Path()))
	}
	return s
}

// refusedOptions are those that a step has only to say why it does not take them.
var refusedOptions = []string{"the option gap of the reducer top"}

func TestEveryStepHasItsStoredTextsPinned(t *testing.T) {
	used := map[string]bool{}
	var pinned []string
	for _, c := range storedCases(t) {
		if c.kind == "job" {
			noteUses(used, storedSpec(t, c.input).Steps)
			pinned = append(pinned, c.pinned...)
		}
	}
	wanted := map[string]bool{}
	for _, entry := range slices.Concat(spi.Default.Steps(true), spi.Default.Steps(false)) {
		wanted[nameOf(entry)] = true
		// All the options of the other kinds go into recipes or paths.
		if entry.Kind != spi.KindReceiver && entry.Kind != spi.KindSink {
			for _, option := range spi.OptionsOf(entry.New()) {
				wanted[nameOfOption(entry, option)] = true
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if !used[name] && !slices.Contains(refusedOptions, name) {
			t.Errorf("%s has no case with %s", storedFile, name)
		}
	}
	for _, name := range aggregates.Names() {
		if !slices.ContainsFunc(pinned, regexp.MustCompile(` parts: .*"`+name+`\(`).MatchString) {
			t.Errorf("%s has no case with the aggregate %s", storedFile, name)
		}
	}
}

func nameOf(entry spi.Entry) string { return fmt.Sprintf("the %s %s", entry.Kind, entry.Name) }

func nameOfOption(entry spi.Entry, option spi.Option) string {
	return fmt.Sprintf("the option %s of %s", option.Name, nameOf(entry))
}

// noteUses notes the steps and the options that they are given, also those of nested steps.
func noteUses(used map[string]bool, steps spi.Steps) {
	for _, step := range steps {
		_, receives := step.Options.(spi.Receiver)
		entry, _ := spi.Default.Step(step.Name, receives)
		used[nameOf(entry)] = true
		for _, option := range spi.OptionsOf(step.Options) {
			if !option.Field.IsZero() {
				used[nameOfOption(entry, option)] = true
			}
			switch nested := option.Field.Interface().(type) {
			case spi.Steps:
				noteUses(used, nested)
			case spi.Branches:
				for _, branch := range nested {
					noteUses(used, branch.Steps)
				}
			}
		}
	}
}
