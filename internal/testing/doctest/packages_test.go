package doctest

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
)

const module = "github.com/weir/weir"

// listed is what `go list` says of a package.
type listed struct{ ImportPath, Name, Dir, Export string }

func (p listed) isOurs() bool     { return strings.HasPrefix(p.ImportPath+"/", module+"/") }
func (p listed) isInternal() bool { return strings.Contains(p.ImportPath+"/", "/internal/") }

// library has the compiled packages that a reader of the manual can use, and those that they are made of.
type library struct {
	packages []listed
	compiled types.Importer
}

// compile builds the examples too, so a name that one of them lacks fails every test here.
var compile = sync.OnceValues(func() (*library, error) {
	list := exec.Command("go", "list", "-export", "-deps", "-json=ImportPath,Name,Dir,Export",
		module, module+"/all", module+"/cli", module+"/plugin/...", module+"/examples/...", "testing")
	var complaints bytes.Buffer
	list.Stderr = &complaints
	output, err := list.Output()
	if err != nil {
		return nil, fmt.Errorf("go list: %w\n%s", err, &complaints)
	}
	l := new(library)
	for decoder := json.NewDecoder(bytes.NewReader(output)); decoder.More(); {
		var p listed
		if err := decoder.Decode(&p); err != nil {
			return nil, err
		}
		l.packages = append(l.packages, p)
		if p.isOurs() {
			// Reading the folder makes the test cache notice a change in it.
			_, _ = os.ReadDir(p.Dir)
		}
	}
	l.compiled = importer.ForCompiler(token.NewFileSet(), "gc", l.openExport)
	return l, nil
})

func compiled(t *testing.T) *library {
	t.Helper()
	l, err := compile()
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func (l *library) openExport(path string) (io.ReadCloser, error) {
	at := slices.IndexFunc(l.packages, func(p listed) bool { return p.ImportPath == path })
	if at < 0 {
		return nil, fmt.Errorf("there is no package %s", path)
	}
	return os.Open(l.packages[at].Export)
}

// Import implements [types.Importer] for a reader's module, which cannot import what is internal.
func (l *library) Import(path string) (*types.Package, error) {
	if (listed{ImportPath: path}).isInternal() {
		return nil, fmt.Errorf("%s is internal", path)
	}
	return l.compiled.Import(path)
}

// called returns the paths that a package's name may stand for: ours first, and then the standard library's.
func (l *library) called(name string, internalToo bool) (paths []string) {
	for _, p := range l.packages {
		switch {
		case p.Name != name:
		case p.isOurs() && (internalToo || !p.isInternal()):
			paths = slices.Insert(paths, 0, p.ImportPath)
		case p.ImportPath == name:
			paths = append(paths, p.ImportPath)
		}
	}
	return paths
}

// resolve finds a name in a package, and then each further one as a field or method of the one before.
func (l *library) resolve(path string, names []string) error {
	pkg, err := l.compiled.Import(path)
	if err != nil || len(names) == 0 {
		return err
	}
	object := pkg.Scope().Lookup(names[0])
	if object == nil {
		return fmt.Errorf("%s has no %s", path, names[0])
	}
	for i, name := range names[1:] {
		if object = memberOf(object, name); object == nil {
			return fmt.Errorf("%s.%s has no %s", pkg.Name(), strings.Join(names[:i+1], "."), name)
		}
	}
	return nil
}

func memberOf(owner types.Object, name string) types.Object {
	member, _, _ := types.LookupFieldOrMethod(owner.Type(), true, nil, name)
	return member
}

// declares reports whether a package has a name, itself or as a field or method of one of its types.
func (l *library) declares(path, name string) bool {
	pkg, err := l.compiled.Import(path)
	return err == nil && slices.ContainsFunc(pkg.Scope().Names(), func(declared string) bool {
		return declared == name || token.IsExported(declared) && memberOf(pkg.Scope().Lookup(declared), name) != nil
	})
}
