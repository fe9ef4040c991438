package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/weir/weir/internal/testing/testserver"
)

// Each script in testdata/oracles makes random jobs and input that favour the edges, and has an independent engine say
// what the rows must be. WEIR_TEST_SEED gives them another seed.
func TestResultsAgreeWithIndependentEngines(t *testing.T) {
	t.Parallel()
	python := testserver.Address(t, "WEIR_TEST_PYTHON")
	for _, oracle := range []string{"decimals", "zones", "engines sqlite", "engines duckdb", "engines postgres"} {
		t.Run(oracle, func(t *testing.T) {
			t.Parallel()
			script, engine, _ := strings.Cut(oracle, " ")
			if engine == "postgres" {
				testserver.Address(t, "WEIR_TEST_POSTGRES")
			}
			cases, seed := t.TempDir(), cmp.Or(os.Getenv("WEIR_TEST_SEED"), "1")
			if out, err := exec.Command(python, "-B", "testdata/oracles/"+script+".py", cases, seed, engine).CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			ran := 0
			must(t, fs.WalkDir(os.DirFS(cases), ".", func(path string, entry fs.DirEntry, err error) error {
				if err == nil && entry.Name() == "want.json" {
					ran++
					t.Run(filepath.Dir(path), func(t *testing.T) { compareWithOracle(t, filepath.Join(cases, filepath.Dir(path))) })
				}
				return err
			}))
			if ran == 0 {
				t.Error("the oracle made no cases")
			}
		})
	}
}

func compareWithOracle(t *testing.T, dir string) {
	j := &job{t: t, dir: dir}
	want := oracleRows(t, j.read("want.json"), nil)
	if len(want) == 0 {
		t.Fatal("the oracle gives no rows")
	}
	inexact := map[string]bool{}
	for _, row := range want {
		for name, v := range row.fields {
			_, isNear := v.(map[string]any)
			inexact[name] = inexact[name] || isNear
		}
	}
	want, got := oracleRows(t, j.read("want.json"), inexact), oracleRows(t, j.once().exits(0).stdout.String(), inexact)
	if len(got) != len(want) {
		t.Errorf("got %d rows, want %d", len(got), len(want))
	}
	for i := range min(len(got), len(want)) {
		agrees := got[i].exact == want[i].exact
		for name, isInexact := range inexact {
			agrees = agrees && (!isInexact || isNear(got[i].fields[name], want[i].fields[name]))
		}
		if !agrees {
			t.Fatalf("got\n%v\nwant\n%v", got[i].fields, want[i].fields)
		}
	}
}

type oracleRow struct {
	fields map[string]any
	// exact spells the fields that must be equal, with equal numbers alike.
	exact string
}

// oracleRows reads rows with no code of weir's, and sorts them.
func oracleRows(t *testing.T, text string, inexact map[string]bool) (rows []oracleRow) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	for decoder.More() {
		var row oracleRow
		must(t, decoder.Decode(&row.fields))
		for _, name := range slices.Sorted(maps.Keys(row.fields)) {
			v := row.fields[name]
			if number, ok := v.(json.Number); ok {
				v, _ = new(big.Rat).SetString(number.String())
			}
			if !inexact[name] {
				row.exact += fmt.Sprintf("%s=%T %[2]v,", name, v)
			}
		}
		rows = append(rows, row)
	}
	slices.SortStableFunc(rows, func(a, b oracleRow) int { return strings.Compare(a.exact, b.exact) })
	return rows
}

// isNear compares a number with {"near": number}, and anything else with itself.
func isNear(got, want any) bool {
	near, ok := want.(map[string]any)
	number, isNumber := got.(json.Number)
	if !ok || !isNumber {
		return !ok && got == want
	}
	x, _ := number.Float64()
	y, _ := near["near"].(json.Number).Float64()
	return math.Abs(x-y) <= 1e-12*math.Abs(y)
}
