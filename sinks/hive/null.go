package hive

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/files"
)

// addNullPartition adds a partition that has a null value. Hive refuses its name in ADD PARTITION, unless the session
// has another name for null. Where the null's key is not text, the check of types must be off too, and Hive then takes
// each value as it stands between its quotes.
//
// MSCK REPAIR is only for a server that forbids those settings. It also brings back each dropped partition whose folder
// is still there, and fails on a null decimal.
func (w *writer) addNullPartition(ctx context.Context, subfolder string) error {
	typed, quotable := false, true
	values := files.PartitionValues(subfolder)
	for i, key := range w.table.keys()[:min(len(values), w.table.keyCount)] {
		typed = typed || values[i] == filesystem.NullPartition && key.Kind != schema.Text
		quotable = quotable && needsNoEscape(values[i])
	}
	quote := hive.Literal
	add := func() error {
		return w.session.Exec(ctx, "ALTER TABLE "+w.quoted+" ADD IF NOT EXISTS"+w.located(subfolder, quote))
	}
	// Only an earlier release has committed files whose values are not quotable.
	if typed && quotable {
		quote = func(value string) string { return `"` + value + `"` }
		add = w.withSetting(ctx, "hive.typecheck.on.insert", "false", "true", add)
	}
	err := w.withSetting(ctx, "hive.exec.default.partition.name", "weir_null", filesystem.NullPartition, add)()
	if spi.IsFatal(err) {
		return w.session.Exec(ctx, "MSCK REPAIR TABLE "+w.quoted)
	}
	return err
}

// withSetting returns a function that does some work while a setting of the session has another value than usual.
func (w *writer) withSetting(ctx context.Context, name, value, usual string, work func() error) func() error {
	return func() error {
		if err := w.session.Exec(ctx, "SET "+name+"="+value); err != nil {
			return err
		}
		return errors.Join(work(), w.session.Exec(ctx, "SET "+name+"="+usual))
	}
}

// needsNoEscape reports whether text stays as it is between double quotes.
func needsNoEscape(text string) bool {
	return !strings.Contains(text, "${") &&
		!strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r == '"' || r == '\\' })
}

// checkNullPartition returns an error if [writer.addNullPartition] could not spell a row's partition, or Hive
// would misread it.
func checkNullPartition(keys []schema.Type, columns [][]record.Value, row int) error {
	for i, key := range keys {
		if key.Kind == schema.Text || !columns[i][row].IsNull() {
			continue
		}
		if key.Kind == schema.Bool {
			return fmt.Errorf("%s is null, and Hive would read that partition as true", key.Name)
		}
		for _, column := range columns {
			text, isText := column[row].AsText()
			nested := column[row].Kind() == record.KindList || column[row].Kind() == record.KindObject
			if nested || isText && !needsNoEscape(text) {
				return fmt.Errorf("%s is null, and Hive cannot add that partition beside the value %s", key.Name, column[row])
			}
		}
	}
	return nil
}
