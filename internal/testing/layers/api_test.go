package layers

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "write testdata/api.txt")

// unpromised has the folders outside internal whose names users may not rely on: the engine's own, and programs.
var unpromised = []string{"actors", "windows", "persistence", "bench", "cmd", "examples"}

// TestExportedNamesAreThoseThatWePromise makes each new name a decision, and the loss of one a visible break.
func TestExportedNamesAreThoseThatWePromise(t *testing.T) {
	const list = "testdata/api.txt"
	var names []string
	eachSource(t, func(file string, _ []string) {
		folders := strings.Split(path.Dir(file), "/")
		if !slices.Contains(folders, "internal") && !slices.Contains(unpromised, folders[0]) {
			for _, name := range exportedIn(t, file) {
				names = append(names, path.Join("weir", path.Dir(file))+"."+name)
			}
		}
	})
	slices.Sort(names)
	names = slices.Compact(names)
	if *update {
		if err := os.WriteFile(list, []byte(strings.Join(names, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	listed, err := os.ReadFile(list)
	if err != nil {
		t.Fatal(err)
	}
	promised := strings.Fields(string(listed))
	for _, name := range names {
		if !slices.Contains(promised, name) {
			t.Errorf("%s is exported; unexport it, or promise it with `go test ./internal/testing/layers -update`", name)
		}
	}
	for _, name := range promised {
		if !slices.Contains(names, name) {
			t.Errorf("%s was promised, and is gone; that needs an upgrade step in CHANGELOG.md", name)
		}
	}
}

// exportedIn returns a file's exported constants, variables, types and functions, and the methods of such types.
func exportedIn(t *testing.T, file string) []string {
	source, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, file), nil, parser.SkipObjectResolution)
	if err != nil {
		t.Fatal(err)
	}
	ast.FileExports(source)
	var names []string
	ast.Inspect(source, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.File, *ast.GenDecl:
			return true
		case *ast.TypeSpec:
			names = append(names, node.Name.Name)
		case *ast.ValueSpec:
			for _, name := range node.Names {
				names = append(names, name.Name)
			}
		case *ast.FuncDecl:
			if node.Recv == nil {
				names = append(names, node.Name.Name)
			} else if receiver := firstName(node.Recv.List[0].Type); token.IsExported(receiver) {
				names = append(names, receiver+"."+node.Name.Name)
			}
		}
		return false
	})
	return names
}

func firstName(expression ast.Expr) string {
	for node := range ast.Preorder(expression) {
		if name, isName := node.(*ast.Ident); isName {
			return name.Name
		}
	}
	return ""
}
