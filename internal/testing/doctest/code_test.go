package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"strings"
	"testing"
)

var (
	goBlock     = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	declaration = regexp.MustCompile(`^(import|func) `)
	// A call or a literal of some package, such as `weir.Time{Field: "at"}`.
	goExpression = regexp.MustCompile("`([a-z]+\\.[A-Z]\\w*[({][^`]*[^`(][)}])`")
	qualifier    = regexp.MustCompile(`\b([a-z]\w*)\.[A-Z]`)
)

// given declares what the manual's fragments take for granted.
const given = `
type Word struct{ Word string }
var (
	ctx            context.Context
	job            weir.Job
	receiver, step any
)
`

func TestGoInTheManualCompiles(t *testing.T) {
	l := compiled(t)
	for _, kind := range []struct {
		pattern *regexp.Regexp
		asFile  func(quote) string
	}{{goBlock, l.fileOfBlock}, {goExpression, l.fileOfExpression}} {
		for _, q := range quotes(t, kind.pattern) {
			if err := l.check(kind.asFile(q)); err != nil {
				t.Error(err)
			}
		}
	}
}

// placed returns Go whose messages point into the page, without the marks for what it leaves out.
func placed(q quote) string {
	return fmt.Sprintf("\n//line %s\n%s", q.place, strings.NewReplacer(", …", "", "…", "").Replace(q.text))
}

func (l *library) fileOfBlock(q quote) string {
	switch {
	case strings.HasPrefix(q.text, "package "):
		return placed(q)
	case declaration.MatchString(q.text):
		return l.completed(placed(q))
	}
	return l.completed("func _() error {" + placed(q) + "\npanic(0) }")
}

func (l *library) fileOfExpression(q quote) string { return l.completed("var _ =" + placed(q)) }

// completed makes a file of declarations, with an import for each package that they name.
func (l *library) completed(declarations string) string {
	declarations += given
	file := "package manual\n"
	for _, found := range qualifier.FindAllStringSubmatch(declarations, -1) {
		paths := l.called(found[1], false)
		if len(paths) > 0 && !strings.Contains(file+declarations, `"`+paths[0]+`"`) {
			file += fmt.Sprintf("import %q\n", paths[0])
		}
	}
	return file + declarations
}

// check returns a file's errors. A fragment need not use all that it declares, but a program must.
func (l *library) check(source string) error {
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "", source, 0)
	if err != nil {
		return err
	}
	var problems []error
	config := types.Config{Importer: l, Error: func(err error) {
		if file.Name.Name == "main" || !strings.Contains(err.Error(), " and not used") {
			problems = append(problems, err)
		}
	}}
	_, _ = config.Check(file.Name.Name, files, []*ast.File{file}, nil) // each error has gone to Error
	return errors.Join(problems...)
}
