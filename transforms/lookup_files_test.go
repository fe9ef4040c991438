package transforms

import (
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/receivers"
)

func TestLookupReadsACSVFileWithTheJobsSpelling(t *testing.T) {
	settle := time.Minute
	files := &receivers.Files{Path: filepath.Join(t.TempDir(), "users.csv"), Settle: &settle}
	files.Format, files.MaxRecord = "csv", 1<<20
	step := &Lookup{From: spi.Steps{{Name: "files", Options: files}}, By: byUser}
	plan, err := step.PlanTransform(&spi.Planner{Zone: time.UTC, Registry: spi.Default})
	if err != nil {
		t.Fatal(err)
	}
	env := &spi.TransformEnv{Log: slog.New(slog.DiscardHandler), Wanted: spi.Projection{Fields: []string{"city"}}}
	if _, err := plan.New(t.Context(), env); !spi.IsFatal(err) {
		t.Fatalf("a missing file gives %v", err)
	}
	if err := os.WriteFile(files.Path, []byte("ID;City\n7;Oslo\n8;Lima"), 0o600); err != nil {
		t.Fatal(err)
	}
	mapper, err := plan.New(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	got := transcribe(t, mapper, blockOfObjects(`{"user":8}`, `{"user":9}`))
	if want := []string{`0 {"user":8,"city":"Lima"}`, `1 {"user":9,"city":null}`}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
