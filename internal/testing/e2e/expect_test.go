package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func excerpt(text string) string {
	const end = 2000
	if len(text) <= 2*end {
		return text
	}
	return text[:end] + "\n[…]\n" + text[len(text)-end:]
}

func holds(text string, parts ...string) error {
	for _, part := range parts {
		if !strings.Contains(text, part) {
			return fmt.Errorf("%q is not in:\n%s", part, excerpt(text))
		}
	}
	return nil
}

func wantText(t testing.TB, text string, parts ...string) {
	t.Helper()
	must(t, holds(text, parts...))
}

// wantRows compares rows in any order.
func wantRows(t testing.TB, got []string, want ...string) {
	t.Helper()
	surplus := map[string]int{}
	for _, row := range got {
		surplus[row]++
	}
	for _, row := range want {
		surplus[row]--
	}
	var report strings.Builder
	for _, row := range slices.Sorted(maps.Keys(surplus)) {
		if surplus[row] != 0 {
			fmt.Fprintf(&report, "%+d %s\n", surplus[row], row)
		}
	}
	if report.Len() > 0 {
		t.Fatalf("got %d rows, want %d; too many (+) and too few (-):\n%s", len(got), len(want), excerpt(report.String()))
	}
}

func lines(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
}

// wholeLines leaves out a last line that a kill has cut short.
func wholeLines(text string) string { return text[:strings.LastIndexByte(text, '\n')+1] }

// decode reads JSON lines.
func decode[T any](t testing.TB, text string) []T {
	t.Helper()
	values := make([]T, len(lines(text)))
	for i, line := range lines(text) {
		if err := json.Unmarshal([]byte(line), &values[i]); err != nil {
			t.Fatalf("%v in %s", err, excerpt(line))
		}
	}
	return values
}

// applied returns what is left of JSON lines once each row has replaced, or removed, the last with the same identity.
func applied(t testing.TB, output string, identity ...string) []string {
	t.Helper()
	table, rows := map[string]string{}, lines(output)
	for i, row := range decode[map[string]json.RawMessage](t, output) {
		var id string
		for _, field := range identity {
			id += string(row[field]) + "\n"
		}
		if table[id] = rows[i]; row["_deleted"] != nil {
			delete(table, id)
		}
	}
	return slices.Collect(maps.Values(table))
}

// appliedPrint is [applied] for what print shows of rows that are known by their first value.
func appliedPrint(output string) []string {
	table := map[string]string{}
	for _, line := range lines(output) {
		switch id, _, _ := strings.Cut(line, ","); {
		case strings.HasPrefix(line, "("):
			table[id] = line
		case strings.HasPrefix(line, "-("):
			delete(table, id[1:])
		}
	}
	return slices.Collect(maps.Values(table))
}

// numbered spells the numbers from first to last in a format.
func numbered(format string, first, last int) (rows []string) {
	for n := first; n <= last; n++ {
		rows = append(rows, fmt.Sprintf(format, n))
	}
	return rows
}

func asFile(rows []string) string { return strings.Join(rows, "\n") + "\n" }
