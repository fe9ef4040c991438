package jobfile

import (
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/weir/weir/internal/engine/job"
	"github.com/weir/weir/plugin/spi"
)

var jobsDir = filepath.Join(os.TempDir(), "jobs")

func parse(source string) (*job.Spec, error) {
	return Parse("job.yaml", []byte(source), jobsDir, spi.Default, lookupEnv)
}

func mustParse(t *testing.T, source string) *job.Spec {
	t.Helper()
	spec, err := parse(source)
	if err != nil {
		t.Fatal(err)
	}
	return spec
}

// second returns the options of a step that follows a receiver.
func second[T any](t *testing.T, step string) *T {
	t.Helper()
	return mustParse(t, "steps:\n- source: in\n- "+step+"\n").Steps[1].Options.(*T)
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestOptionsOfEveryType(t *testing.T) {
	spec := mustParse(t, `name: 007
batch: 10ms
timezone: Asia/Shanghai
steps:
  - source: in
  - tally:
      id: no
      by: $KEYS, c
      into:
        z: 1.50
        a: $env["x"] ?? null # a comment
      emit: all
      limit: $N
      ratio: 0.5
      buffer: 2MiB
      header: false
      roll: 0s
      pattern: ^$N$$
      host: 127.0.0.1
      over: 7d1h30m
`)
	equal(t, []any{spec.Name, spec.Batch, spec.Zone.String()}, []any{"007", 10 * time.Millisecond, "Asia/Shanghai"})
	step := spec.Steps[1]
	equal(t, []any{step.ID, step.Line, step.OptionLines["emit"], step.OptionLines["into.a"]}, []any{"no", 6, 12, 11})
	equal(t, step.Options.(*tally), &tally{
		By: []string{"a", "b", "c"}, Into: spi.Assignments{{Name: "z", Value: "1.50"}, {Name: "a", Value: `$env["x"] ?? null`}},
		As: "count", Emit: "all", Limit: 7, Ratio: 0.5, Buffer: 2 << 20, Header: new(false), Roll: new(time.Duration(0)),
		Pattern: "^$N$$", Host: netip.MustParseAddr("127.0.0.1"), window: window{169*time.Hour + 30*time.Minute},
	})
}

func TestDefaults(t *testing.T) {
	spec := mustParse(t, "steps: [source: in, tally]")
	equal(t, []any{spec.Name, spec.Batch, spec.Zone}, []any{"jobs", time.Second, time.UTC})
	equal(t, spec.Steps[1].Options.(*tally), &tally{As: "count", Limit: 10, Buffer: 1024, Header: new(true), Roll: new(time.Minute)})
}

func TestShortForms(t *testing.T) {
	equal(t, second[tally](t, "tally: [a, 'b, c']").By, []string{"a", "b, c"})
	equal(t, second[tally](t, "tally: f(a, b), c").By, []string{"f(a, b)", "c"})
	equal(t, second[assign](t, "set: {id: null}").Fields, spi.Assignments{{Name: "id", Value: "null"}})
	equal(t, second[filter](t, "filter: |\n    !a ? b : c").Where, "!a ? b : c")
	equal(t, second[pairUp](t, "join: {with: {source: x}, by: {a: b}}").By, spi.Pairs{{Left: "a", Right: "b"}})
	equal(t, second[pairUp](t, "join: {with: [source: x], by: a}").By, spi.Pairs{{Left: "a", Right: "a"}})
	equal(t, second[job.Union](t, "union: {source: x}").Steps[0].Options.(*source).Path, filepath.Join(jobsDir, "x"))
	branches := second[job.Fork](t, "fork: {b: show, a: [tally, show]}").Branches
	equal(t, []any{branches[0].Name, len(branches[0].Steps), branches[1].Name, len(branches[1].Steps)}, []any{"b", 1, "a", 2})
}

func TestPunctuationInPlainValues(t *testing.T) {
	equal(t, second[tally](t, "tally: {by: [a:1, 10.0.0.1:9092, http://h/a?b=c]}").By, []string{"a:1", "10.0.0.1:9092", "http://h/a?b=c"})
	equal(t, second[tally](t, "tally: {by: [a:b:c , 'd:1', 12:30]}").By, []string{"a:b:c", "d:1", "12:30"})
	equal(t, second[tally](t, "tally: [a:1, b:2]").By, []string{"a:1", "b:2"})
	for _, text := range []string{"localhost:9999", "calls-%Y.%m.%d", "a#b", "it's", "a - b", "x*", "(", "1e3", "0x1F", "~", "2027-01-02", "a <<b", "词:1"} {
		equal(t, second[tally](t, "tally: {as: "+text+", limit: 1}").As, text)
		equal(t, second[tally](t, "tally:\n    as: "+text).As, text)
	}
}

func TestQuotedFormMeansWhatWasWritten(t *testing.T) {
	for _, expression := range []string{`! (a > 1)`, `a ? b : c`, `"a" == x`, `'it' == x`, `x == "a #b"`, `[1, 2][i]`, `!f(a, "'")`} {
		_, err := parse("steps:\n- source: in\n- filter: " + expression)
		if err == nil {
			t.Fatalf("%s was accepted", expression)
		}
		_, form, _ := strings.Cut(err.Error(), "; write ")
		form, _, _ = strings.Cut(form, ", or move")
		equal(t, second[filter](t, form).Where, spi.Expression(expression))
	}
}

func TestVariables(t *testing.T) {
	for written, want := range map[string]string{
		"$N-${N}x": "7-7x", "$$N $ 5$": "$N $ 5$", "${NO:-a}${EMPTY:-b}${N:-$NO}": "ab7", "${NO:-${NO:-$N}}}": "7}",
		`C:\logs\$N`: `C:\logs\7`, "$TRICKY": "x: [$N #", "a${NO:-}": "a",
	} {
		equal(t, second[tally](t, "tally: {as: '"+written+"'}").As, want)
	}
}

func TestPaths(t *testing.T) {
	absolute := filepath.Join(os.TempDir(), "elsewhere")
	for written, want := range map[string]string{
		"logs/*.gz": filepath.Join(jobsDir, "logs", "*.gz"), "../elsewhere": absolute, absolute: absolute,
		"s3://bucket/a//b": "s3://bucket/a//b", "file:///a": "file:///a", "~/a": filepath.Join("/home/me", "a"),
	} {
		equal(t, mustParse(t, "steps:\n- source: "+written).Steps[0].Options.(*source).Path, want)
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	spec := mustParse(t, "x-base: &base {by: a, limit: 3}\nsteps:\n- source: in\n- tally: *base\n- tally:\n    limit: 4\n    <<: *base\n")
	equal(t, spec.Steps[1].Options.(*tally).Limit, 3)
	merged := spec.Steps[2].Options.(*tally)
	equal(t, []any{merged.By, merged.Limit}, []any{[]string{"a"}, 4})
}

func TestTextFromWindowsEditors(t *testing.T) {
	const text = "---\nname: 词频\nsteps:\n  - source: in\n\n  - filter: >\n      a\n      && b\n  - show\n"
	crlf := strings.ReplaceAll(text, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for _, source := range []string{crlf, "\uFEFF" + crlf, utf16} {
		equal(t, mustParse(t, source), mustParse(t, text))
	}
}

func TestBadStepsKeepTheirPlaces(t *testing.T) {
	spec, err := parse("steps: [source: in, nope, tally: {limit: x}, fork: {a: [nope, show]}]")
	if err == nil {
		t.Fatal("no problem was reported")
	}
	var usable []bool
	for _, step := range append(spec.Steps, spec.Steps[3].Options.(*job.Fork).Branches[0].Steps...) {
		usable = append(usable, step.Options != nil)
	}
	equal(t, usable, []bool{true, false, false, true, false, true})
}

func TestSafeNames(t *testing.T) {
	for name, want := range map[string]string{
		"词频 v1.2": "词频 v1.2", "../a": "_a", "..": "job", "a:b. ": "a_b", "NUL.txt": "_NUL.txt", "console": "console",
		strings.Repeat("词", 50): strings.Repeat("词", 42),
	} {
		equal(t, safeName(name), want)
	}
}

func TestNameNeedsNoVariablesOfSteps(t *testing.T) {
	path := filepath.Join(t.TempDir(), "aux.v2.yaml")
	if _, err := Name(path, lookupEnv); err == nil {
		t.Error("a missing file has a name")
	}
	for head, want := range map[string]string{"": "_aux.v2", "name: n$N\n": "n7", "name: $NO\n": ""} {
		if err := os.WriteFile(path, []byte(head+"steps: [source: $NO]"), 0o644); err != nil {
			t.Fatal(err)
		}
		name, err := Name(path, lookupEnv)
		equal(t, []any{name, err != nil}, []any{want, want == ""})
		if _, err := Load(path, spi.Default, lookupEnv); err == nil {
			t.Error("the job loads with an unset variable")
		}
	}
}
