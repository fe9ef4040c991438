package hive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/formats/schema"
	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/tables"
)

// ownProperty marks the tables that weir makes. Stored tables depend on it.
const ownProperty = "weir.made"

// isOwn reports whether weir has made the table, and so may add columns. Spark lists all properties in one row.
func (t *table) isOwn() bool {
	return t.facts[ownProperty] == "true" || strings.Contains(t.facts["table properties"], ownProperty+"=true")
}

// lacking returns the fields that have no column.
func (t *table) lacking(fields []string) (lacking []string) {
	names := namesOf(t.columns)
	for _, field := range fields {
		if !slices.ContainsFunc(names, sameName(field)) {
			names, lacking = append(names, field), append(lacking, field)
		}
	}
	return lacking
}

// alterStatement adds a column for each field, with the type that the plan and these rows show.
func (t *target) alterStatement(fields []string, blocks []*record.Block) string {
	var columns []string
	for _, found := range t.guess(fields, blocks).Columns() {
		switch {
		case !slices.Contains(fields, found.Name):
		case t.input.Removes && found.Name == schema.Deleted:
			columns = append(columns, hive.Name(found.Name)+" BOOLEAN")
		default:
			columns = append(columns, hive.Name(found.Name)+" "+t.typeFor(found))
		}
	}
	return fmt.Sprintf("ALTER TABLE %s ADD COLUMNS (%s)", t.quoted, strings.Join(columns, ", "))
}

func (t *target) noColumns(table *table, fields []string) error {
	return t.unfit("has no column for the field %q%s; leave the field out with `select`, or run: %s",
		fields[0], plugin.Suggest(fields[0], namesOf(table.columns)), t.alterStatement(fields, nil))
}

// addColumns gives a table that weir has made the columns which an edit of the job calls for. It does so ahead of the
// writer's first rows, while no file is open.
func (w *writer) addColumns(ctx context.Context, d *plugin.Delivery) error {
	if w.hasRows || len(d.Blocks) == 0 {
		return nil
	}
	w.hasRows = true
	wanted := slices.DeleteFunc(slices.Clone(tables.Given(w.input)), func(field string) bool {
		return hive.CheckName(field) != nil
	})
	if w.input.Removes {
		wanted = append(wanted, schema.Deleted)
	}
	fields := w.table.lacking(wanted)
	if len(fields) == 0 || !w.table.isOwn() {
		return nil
	}
	statement := w.alterStatement(fields, d.Blocks)
	if !w.session.Spark && w.table.keyCount > 0 {
		statement += " CASCADE" // Hive keeps a list of columns for each partition
	}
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

// verify is the sink's [plugin.SinkPlan.Verify].
func (t *target) verify(ctx context.Context) error {
	var found *table
	err := t.inSession(ctx, func(session *hive.Session) (err error) {
		found, err = describe(ctx, session, t.quoted)
		return err
	})
	if err != nil {
		// A wrong login is for the running job to report.
		return fmt.Errorf("cannot describe the table: %s", err.Error())
	}
	if found == nil || found.isOwn() {
		return nil
	}
	if lacking := found.lacking(tables.Given(t.input)); len(lacking) > 0 {
		return t.noColumns(found, lacking)
	}
	return nil
}
