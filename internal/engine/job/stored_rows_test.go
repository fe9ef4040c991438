package job_test

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/weir/weir"
	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/record"
)

// rowsInput is what the cases of rows find in the file INPUT.
const rowsInput = `{"k":"a","j":1,"v":3,"at":"2020-03-01T10:00:00Z"}
{"k":"a","j":1,"v":4,"at":"2020-03-01T10:40:00Z"}
{"k":"b","j":null,"v":5,"at":"2020-03-01T10:41:00Z"}
`

// spellRowIDs runs steps, and gives the identity of each row that stands at the end, and the name that a table makes
// of that.
func spellRowIDs(t *testing.T, steps string) []string {
	dir := t.TempDir()
	input := filepath.Join(dir, "input")
	must(t, os.WriteFile(input, []byte(rowsInput), 0o600))
	spec := storedSpec(t, strings.ReplaceAll(steps, "INPUT", fmt.Sprintf("{path: %q, format: json}", input)))
	rows := map[string]string{}
	sink := weir.ForEachBatch(func(_ context.Context, batch weir.Batch[record.Value]) error {
		for _, id := range batch.Removed {
			delete(rows, id)
		}
		for i, id := range batch.IDs {
			rows[id] = fmt.Sprintf("  %x %s %s", id, tables.ID(id), batch.Rows[i].AppendJSON(nil, time.UTC))
		}
		return nil
	})
	run := weir.Job{Zone: spec.Zone, Steps: weir.Steps(spec.Steps, sink)}
	_, err := run.Run(t.Context(), weir.Options{Mode: weir.Drain, Data: dir, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	return slices.Sorted(maps.Values(rows))
}

// spellKey takes a key's values as a JSON list, in which {"time": N} stands for a time.
func spellKey(t *testing.T, list string) []string {
	parsed, err := record.ParseJSON(list)
	must(t, err)
	values := parsed.Items()
	for i, value := range values {
		if fields := value.Fields(); len(fields) == 1 && fields[0].Name == "time" {
			nanoseconds, _ := fields[0].Value.AsInt()
			values[i] = record.Time(nanoseconds)
		}
	}
	key := keyed.NewKey(string(record.AppendKey(nil, storedSpec(t, "stdin").Zone, values...)))
	return []string{fmt.Sprintf("  %q has the hash %08x and the group %d, and in group 5 the hash %08x",
		key.Text, key.Hash, key.Group(), keyed.KeyIn(5, key.Text).Hash)}
}
