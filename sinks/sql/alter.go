package sql

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"

	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

const (
	// ownComment marks the tables that weir makes. Stored tables depend on it.
	ownComment       = "Made by weir"
	alterLockSeconds = 3
)

// noColumnsError says which columns a table lacks, and how to add them.
type noColumnsError string

func (e noColumnsError) Error() string { return string(e) }

// lacking returns the fields that have no column and could be given one.
func (s *sink) lacking(t *table, fields []string) (lacking []string) {
	for _, field := range fields {
		alike := func(other string) bool { return s.fold(other) == s.fold(field) }
		if t.column(field) == nil && s.canName(field) && !slices.ContainsFunc(lacking, alike) {
			lacking = append(lacking, field)
		}
	}
	return lacking
}

// columnComment marks the columns that this sink makes, apart from those of people and of other sinks that share the
// table. Stored tables depend on it.
func (w *writer) columnComment() string { return ownComment + " for " + w.owner() }

// newColumn is one that is yet to be made.
type newColumn struct {
	quoted, declared string
	// indexed is set for a field of the key, by which the table's readers look rows up.
	indexed bool
}

func (s *sink) newColumns(fields []string, blocks []*record.Block) []newColumn {
	columns := make([]newColumn, len(fields))
	for i, field := range fields {
		columns[i] = newColumn{quoted: quote(s.quoteMark, field), declared: s.typeFor(field, blocks)}
	}
	return columns
}

// definitions spells columns, each between a prefix and a suffix.
func definitions(prefix string, columns []newColumn, suffix string) []string {
	spelled := make([]string, len(columns))
	for i, c := range columns {
		spelled[i] = prefix + c.quoted + " " + c.declared + suffix
	}
	return spelled
}

func alterStatement(t *table, columns []newColumn, suffix string) string {
	return "ALTER TABLE " + t.quoted + " " + strings.Join(definitions("ADD COLUMN ", columns, suffix), ", ")
}

func (s *sink) noColumns(t *table, fields []string) error {
	return noColumnsError(fmt.Sprintf("the field %q has no column (there are %s); "+
		"rename the field, leave it out with `select`, or run: %s",
		fields[0], t.columnNames(), alterStatement(t, s.newColumns(fields, nil), "")))
}

// addColumns gives a table that weir has made the columns which an edit of the job calls for. A column whose type the
// plan does not know waits for its first value, since the rows from before the edit have only nulls to go by.
func (w *writer) addColumns(ctx context.Context, blocks []*record.Block) error {
	if !w.target.own {
		return nil
	}
	fields := w.lacking(w.target.table, slices.Concat(tables.Given(w.input), w.layout.Key))
	fields = slices.DeleteFunc(fields, func(field string) bool {
		return tables.KindOf(w.input, field) == record.KindNull && !hasValue(blocks, field)
	})
	if len(fields) == 0 {
		return nil
	}
	columns := w.newColumns(fields, blocks)
	if err := w.session.alter(ctx, w.target.table, columns, w.columnComment()); err != nil {
		statement := alterStatement(w.target.table, columns, "")
		// Even a refusal is an outage, which ends when someone with the right runs the statement.
		return fmt.Errorf("cannot add a column to the table %s (%s); run: %s", w.table, err.Error(), statement)
	}
	w.env.Log.Info("added columns to the table", "table", w.table.String(), "columns", strings.Join(fields, ", "))
	if err := w.describe(ctx); err != nil || w.target != nil {
		return err
	}
	return fmt.Errorf("the table %s is missing just after it was altered", w.table)
}

func hasValue(blocks []*record.Block, field string) bool {
	var scratch []record.Value
	return slices.ContainsFunc(blocks, func(block *record.Block) bool {
		return slices.ContainsFunc(block.Column(field, &scratch), func(v record.Value) bool { return !v.IsNull() })
	})
}

// verify is the sink's [spi.SinkPlan.Verify].
func (s *sink) verify(ctx context.Context) error {
	w := s.newWriter(&spi.SinkEnv{Log: slog.New(slog.DiscardHandler)})
	defer w.Close()
	if err := w.connect(ctx); err != nil {
		return err
	}
	t, err := w.session.describe(ctx, s.table)
	if t == nil || err != nil {
		return err
	}
	if lacking := s.lacking(t, tables.Given(s.input)); len(lacking) > 0 && !t.own && t.fault == nil {
		return s.unfitTable(s.noColumns(t, lacking))
	}
	if _, err := s.check(t); err != nil {
		return s.unfitTable(err)
	}
	return nil
}
