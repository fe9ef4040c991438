package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// A name such as keyed.Table or Batch.Sequence. Fenced blocks match too, so that no name is found inside one.
	dottedName = regexp.MustCompile("(?ms)(^```.*?^```|[^\\w./-][A-Za-z]\\w*(?:\\.[A-Z]\\w*)+)")
	bareName   = regexp.MustCompile("`([A-Z][a-z]\\w*)[`(:]")
	linkerName = regexp.MustCompile(`-X (` + regexp.QuoteMeta(module) + `[\w/]*\.\w+)=`)
)

// The pages on Go leave out the names of these packages.
var (
	goPages         = []string{"docs/go.md", "docs/plugins.md"}
	impliedPackages = []string{module, module + "/plugin", module + "/plugin/spi"}
)

// variables has the type of each variable whose methods the text names.
var variables = map[string]string{"a": "plugin.Actor", "r": "plugin.Record"}

// notOurs are names on the pages on Go that belong to the reader's code, or to another language.
var notOurs = []string{
	"Receive", "Timer", "Tick", "Next", "Check", "WindowStart", "MarshalText", "UnmarshalText", "Decimal",
}

func TestQualifiedNamesInTheManualExist(t *testing.T) {
	l := compiled(t)
	for _, q := range quotes(t, dottedName) {
		if strings.HasPrefix(q.text, "```") {
			continue
		}
		name := q.text[strings.IndexFunc(q.text, isLetter):]
		if err := l.resolveAsWritten(name, q.page == "docs/internals.md"); err != nil {
			t.Errorf("%s: %s: %v", q.place, name, err)
		}
	}
}

func isLetter(r rune) bool { return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' }

// resolveAsWritten finds a name that starts with a package, a variable or a type.
func (l *library) resolveAsWritten(name string, internalToo bool) error {
	first, rest, _ := strings.Cut(name, ".")
	if itsType, isVariable := variables[first]; isVariable {
		return l.resolveAsWritten(itsType+"."+rest, internalToo)
	}
	paths := l.called(first, internalToo)
	if token.IsExported(first) {
		paths, rest = impliedPackages, name
	}
	if len(paths) == 0 {
		return fmt.Errorf("there is no package %s", first)
	}
	var failures []error
	for _, path := range paths {
		err := l.resolve(path, strings.Split(rest, "."))
		if err == nil {
			return nil
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}

func TestBareNamesOnThePagesOnGoExist(t *testing.T) {
	l := compiled(t)
	for _, q := range quotes(t, bareName) {
		if !slices.Contains(goPages, q.page) || slices.Contains(notOurs, q.text) {
			continue
		}
		if !slices.ContainsFunc(impliedPackages, func(path string) bool { return l.declares(path, q.text) }) {
			t.Errorf("%s: none of %q has %s", q.place, impliedPackages, q.text)
		}
	}
}

// The linker says nothing when the variable of an -X flag is gone.
func TestVariablesThatTheManualGivesTheLinkerExist(t *testing.T) {
	for _, q := range quotes(t, linkerName) {
		folder, name, _ := strings.Cut(strings.TrimPrefix(q.text, module), ".")
		sources, _ := filepath.Glob(filepath.Join("../../..", folder, "*.go"))
		if !slices.ContainsFunc(sources, func(source string) bool { return hasVariable(t, source, name) }) {
			t.Errorf("%s: there is no variable %s", q.place, q.text)
		}
	}
}

func hasVariable(t *testing.T, source, name string) bool {
	file, err := parser.ParseFile(token.NewFileSet(), source, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, declaration := range file.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok || group.Tok != token.VAR {
			continue
		}
		for _, spec := range group.Specs {
			if slices.ContainsFunc(spec.(*ast.ValueSpec).Names, func(n *ast.Ident) bool { return n.Name == name }) {
				return true
			}
		}
	}
	return false
}

func TestNamesThatAReleaseShowedExist(t *testing.T) {
	l := compiled(t)
	list, err := os.ReadFile("testdata/released.txt")
	if err != nil {
		t.Fatal(err)
	}
	checked := 0
	for line := range strings.Lines(string(list)) {
		name := strings.TrimSpace(line)
		if name == "" || name[0] == '#' {
			continue
		}
		checked++
		parts := strings.Split(name, ".")
		if err := l.resolve(path.Join(path.Dir(module), parts[0]), parts[1:]); err != nil {
			t.Errorf("%s is promised: %v", name, err)
		}
	}
	if checked == 0 {
		t.Error("the list has no name")
	}
}
