package files

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"testing"

	_ "github.com/weir/weir/formats"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/sinks/internal/sinktest"
)

func TestTheHookSeesOnlyFinalNamesAndRunsAgainAfterACrash(t *testing.T) {
	dir, saved, crash := t.TempDir(), new(engine), errors.New("crash")
	output := Output{PartitionBy: []string{"p"}, HiveNames: true}
	output.Location.Path = filepath.ToSlash(dir)
	var err error
	output.Writing, err = spi.WriteOptions{Header: new(true)}.PlanFiles(sinktest.Planner())
	expect(t, err, nil)
	calls := 0
	output.Shown = func(_ context.Context, subfolders []string) error {
		expect(t, subfolders, []string{"p=a}", "p=b%3A"})
		visible, _ := contents(t, dir)
		expect(t, slices.Sorted(maps.Keys(visible)), []string{"p=a}/part-0000000001.json", "p=b%3A/part-0000000002.json"})
		calls++
		if calls == 1 {
			return crash
		}
		return nil
	}
	writer, err := output.Open(t.Context(), saved.env())
	expect(t, err, nil)
	blocks := sinktest.Blocks(`{"p":"a}"}`, `{"p":"b:"}`)
	_, err = writer.Write(t.Context(), &spi.Delivery{Sequence: 1, Flush: true, Blocks: blocks})
	expect(t, errors.Is(err, crash), true)
	_, err = output.Open(t.Context(), saved.env())
	expect(t, []any{err, calls}, []any{nil, 2})
}
