package hive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/suggest"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// ownProperty marks the tables that weir makes. Stored tables depend on it.
const ownProperty = "weir.made"

// isOwn reports whether weir has made the table, and so may add columns. Spark lists all properties in one row.
func (t *table) isOwn() bool {
	return t.facts[ownProperty] == "true" || strings.Contains(t.facts["table properties"], ownProperty+"=true")
}

// lacking returns the fields that have no column.
func (t *table) lacking(fields []string) (lacking []string) {
	for _, field := range fields {
		if t.place(field) < 0 && !slices.ContainsFunc(lacking, sameName(field)) {
			lacking = append(lacking, field)
		}
	}
	return lacking
}

// alterStatement adds a column for each field, with the type that the plan and these rows show.
func (t *target) alterStatement(session *hive.Session, table *table, fields []string, blocks []*record.Block) string {
	var names, columns []string
	for _, found := range t.guess(fields, blocks).Columns() {
		name := newColumnName(session, found.Name)
		if !slices.Contains(fields, found.Name) || slices.ContainsFunc(names, sameName(name)) {
			continue
		}
		spelling := t.typeFor(found)
		if slices.Contains(t.added, name) {
			spelling = addedTypes[name]
		}
		names = append(names, name)
		columns = append(columns, hive.Name(name)+" "+spelling)
	}
	statement := fmt.Sprintf("ALTER TABLE %s ADD COLUMNS (%s)", t.quoted, strings.Join(columns, ", "))
	if !session.Spark && table.keyCount > 0 {
		statement += " CASCADE" // Hive keeps a list of columns for each partition
	}
	return statement
}

func (t *target) noColumns(session *hive.Session, table *table, fields []string) error {
	return t.unfit("has no column for the field %q%s; leave the field out with `select`, or run: %s",
		fields[0], suggest.Suggest(fields[0], namesOf(table.columns)), t.alterStatement(session, table, fields, nil))
}

// addColumns gives a table that weir has made the columns which an edit of the job calls for. It does so ahead of the
// writer's first rows, while no file is open.
func (w *writer) addColumns(ctx context.Context, d *spi.Delivery) error {
	if w.hasRows || len(d.Blocks) == 0 {
		return nil
	}
	w.hasRows = true
	wanted := slices.DeleteFunc(slices.Clone(tables.Given(w.input)), func(field string) bool {
		return hive.CheckName(field) != nil
	})
	fields := w.table.lacking(append(wanted, w.added...))
	if len(fields) == 0 || !w.table.isOwn() {
		return nil
	}
	statement := w.alterStatement(w.session, w.table, fields, d.Blocks)
	if err := w.session.Exec(ctx, statement); err != nil {
		// Even a refusal is an outage, which ends when someone with the right runs the statement.
		return fmt.Errorf("cannot add a column to the table %s (%s); run: %s", w.name, err.Error(), statement)
	}
	w.env.Log.Info("added columns to the table", "table", w.name, "columns", strings.Join(fields, ", "))
	files := w.files
	w.files = nil
	if err := files.Close(); err != nil {
		return err
	}
	if err := w.attach(ctx); err != nil || w.files != nil {
		return err
	}
	return fmt.Errorf("the table %s was dropped as soon as it was altered", w.name)
}

// verify is the sink's [spi.SinkPlan.Verify].
func (t *target) verify(ctx context.Context) error {
	var refusal error
	err := t.inSession(ctx, func(session *hive.Session) error {
		found, err := describe(ctx, session, t.quoted)
		if found == nil || found.isOwn() {
			return err
		}
		if lacking := found.lacking(tables.Given(t.input)); len(lacking) > 0 {
			refusal = t.noColumns(session, found, lacking)
		}
		return nil
	})
	if err != nil {
		// A wrong login is for the running job to report.
		return fmt.Errorf("cannot describe the table: %s", err.Error())
	}
	return refusal
}
