package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	module = "github.com/weir/weir"
	root   = "../../.."
)

type role int

const (
	// outside packages are programs and tests, which put the engine and the steps together.
	outside role = iota
	engine
	builtIn
	shared
)

type layer struct {
	role role
	// folders may import each other. A name that ends in /... stands for a folder and all below it.
	folders []string
}

// layers is in order: a package imports only from its own layer and those after it.
var layers = []layer{
	{outside, []string{"cmd/...", "bench/...", "examples/...", "internal/testing/..."}},
	{engine, []string{"cli"}},
	{engine, []string{"internal/server/node"}},
	{engine, []string{"internal/server/cluster"}},
	// The Go API makes its functions into steps with the built-in windows and formats.
	{outside, []string{"."}},
	{engine, []string{"internal/server/datadir", "internal/jobtest"}},
	{engine, []string{"internal/server/web"}},
	{engine, []string{"internal/server/dashboard"}},
	{engine, []string{"internal/server/control"}},
	{engine, []string{"actors"}},
	{engine, []string{"actors/internal/coordinator"}},
	{engine, []string{"actors/internal/message"}},
	{engine, []string{"internal/engine/inspect"}},
	{engine, []string{"internal/engine/dataflow"}},
	{engine, []string{"internal/engine/delivery"}},
	{engine, []string{"internal/engine/retraction"}},
	{engine, []string{"internal/engine/spool"}},
	{engine, []string{"internal/engine/status"}},
	{engine, []string{"internal/engine/epoch"}},
	{engine, []string{"internal/engine/deadletter"}},
	{engine, []string{"internal/engine/checkpoint"}},
	// The test kit reads a step as a job file does.
	{engine, []string{"plugin/plugintest"}},
	{engine, []string{"internal/engine/jobfile"}},
	{engine, []string{"internal/engine/job"}},
	{engine, []string{"persistence"}},
	{builtIn, []string{"all"}},
	{builtIn, []string{"receivers/...", "transforms/...", "reducers/...", "sinks/...", "formats/...", "internal/tables"}},
	// The workings of the reducers stand below their option structs, and above what they share.
	{builtIn, []string{"reducers/internal/aggregate", "reducers/internal/join", "reducers/internal/top"}},
	{builtIn, []string{"reducers/internal/fold", "reducers/internal/dedupe", "reducers/internal/upsert"}},
	{builtIn, []string{"reducers/internal/rows", "reducers/internal/codec"}},
	{builtIn, []string{"internal/aggregates", "internal/udaf"}},
	{builtIn, []string{"internal/clients/..."}},
	// The commands write backups through the interface of file systems, which brings in no client library.
	{shared, []string{"internal/clients", "internal/clients/filesystem"}},
	{shared, []string{"internal/program"}},
	{shared, []string{"internal/parquetwriter"}},
	{shared, []string{"internal/schema"}},
	// Tables and expressions implement what keyed and spi declare, so they stand above it.
	{shared, []string{"windows", "internal/engine/state", "internal/engine/expr", "internal/pattern", "internal/timetext", "internal/typed"}},
	{shared, []string{"internal/keystate"}},
	{shared, []string{"plugin"}},
	{shared, []string{"internal/hosting"}},
	{shared, []string{"internal/engine/keyed", "plugin/framing"}},
	{shared, []string{"plugin/spi"}},
	{shared, []string{"internal/hosting/protocol", "internal/charset"}},
	{shared, []string{"internal/suggest"}},
	{shared, []string{"record", "internal/wait", "internal/engine/fault"}},
	{shared, []string{"internal/isotime"}},
}

func layerOf(folder string) int {
	if named := slices.IndexFunc(layers, func(l layer) bool { return slices.Contains(l.folders, folder) }); named >= 0 {
		return named
	}
	return slices.IndexFunc(layers, func(l layer) bool {
		return slices.ContainsFunc(l.folders, func(pattern string) bool {
			parent, below := strings.CutSuffix(pattern, "/...")
			return folder == parent || below && strings.HasPrefix(folder, parent+"/")
		})
	})
}

// eachSource gives the files that are not tests, for every system, with the folders of this module that they import.
func eachSource(t *testing.T, visit func(file string, imports []string)) {
	err := fs.WalkDir(os.DirFS(root), ".", func(file string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && file != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(file) != ".go" || strings.HasSuffix(file, "_test.go"):
			return nil
		}
		source, err := parser.ParseFile(token.NewFileSet(), filepath.Join(root, file), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		var imports []string
		for _, spec := range source.Imports {
			name, _ := strconv.Unquote(spec.Path.Value)
			if folder, ours := strings.CutPrefix(name+"/", module+"/"); ours {
				imports = append(imports, path.Clean(folder))
			}
		}
		visit(file, imports)
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
}

func TestImportsPointDown(t *testing.T) {
	checked := 0
	eachSource(t, func(file string, imports []string) {
		from := layerOf(path.Dir(file))
		if from < 0 {
			t.Errorf("%s: add its folder to the table of layers", file)
			return
		}
		for _, folder := range imports {
			checked++
			switch to := layerOf(folder); {
			case to < 0: // reported with its own files
			case to < from:
				t.Errorf("%s imports %s, which stands above it", file, folder)
			case layers[from].role == engine && layers[to].role == builtIn:
				t.Errorf("%s imports %s, but the engine finds steps only through the registry", file, folder)
			}
		}
	})
	if checked == 0 {
		t.Errorf("no file imports a package of %s", module)
	}
}

func TestPluginsLinkNeitherTheStoreNorTheActors(t *testing.T) {
	wantUnlinked(t, module+"/plugin", "/badger", "/protoactor-go")
}

func TestTheGoAPILinksNeitherNATSNorAConnector(t *testing.T) {
	wantUnlinked(t, module, "/nats-io/", module+"/internal/clients", module+"/receivers", module+"/sinks")
}

func wantUnlinked(t *testing.T, from string, unwanted ...string) {
	// Reading the files makes the test cache notice a change in them.
	eachSource(t, func(string, []string) {})
	output, err := exec.CommandContext(t.Context(), "go", "list", "-deps", from).CombinedOutput()
	if err != nil || !strings.Contains(string(output), module+"/record") {
		t.Fatalf("go list: %v\n%s", err, output)
	}
	for linked := range strings.FieldsSeq(string(output)) {
		if slices.ContainsFunc(unwanted, func(part string) bool { return strings.Contains(linked, part) }) {
			t.Errorf("%s links %s", from, linked)
		}
	}
}
