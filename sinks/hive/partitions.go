package hive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/sinks/internal/files"
)

const (
	// partitionsAtOnce bounds one statement, and mostKnown the partitions that a writer remembers having checked.
	partitionsAtOnce = 100
	mostKnown        = 10_000
)

// announce tells the server of new files in these sub-folders.
func (w *writer) announce(ctx context.Context, subfolders []string) error {
	if len(w.known) > mostKnown {
		clear(w.known)
	}
	if w.table.keyCount == 0 {
		subfolders = nil
	}
	err := w.onServer(ctx, func() error {
		for group := range slices.Chunk(subfolders, partitionsAtOnce) {
			if err := w.addPartitions(ctx, group); err != nil {
				return err
			}
		}
		if w.session.Spark {
			return w.session.Exec(ctx, "REFRESH TABLE "+w.quoted)
		}
		return w.outdateStatistics(ctx, subfolders)
	})
	if err != nil && strings.Contains(err.Error(), twinRefusal) {
		return w.unfit("has a partition that differs from a new one only in spaces at the end (%v); "+
			"rename it with ALTER TABLE ... RENAME TO PARTITION, and start the job again", err)
	}
	if err != nil {
		return fmt.Errorf("telling the server of new files in %s: %w", w.name, err)
	}
	for _, name := range subfolders {
		w.known[name] = true
	}
	return nil
}

// outdateStatistics keeps Hive from answering count(*) with a number from before the new files.
func (w *writer) outdateStatistics(ctx context.Context, subfolders []string) error {
	if w.session.Major >= 4 && w.table.facts["table type"] == "EXTERNAL_TABLE" {
		return nil // Hive 4 expects others to write to such a table
	}
	var subjects []string
	if w.table.keyCount == 0 {
		subjects = []string{w.quoted}
	}
	for _, subfolder := range subfolders {
		subjects = append(subjects, w.quoted+" "+w.partition(subfolder, hive.Literal))
	}
	for _, subject := range subjects {
		err := w.session.Exec(ctx, "ALTER TABLE "+subject+" UPDATE STATISTICS SET ('numRows'='-1')")
		if spi.IsFatal(err) {
			// The rows are in the table, so this is no reason to stop.
			w.env.Log.Warn("the table's statistics cannot be marked as old; run ANALYZE TABLE before count(*)",
				"table", w.name, "error", err)
			return nil
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addPartitions makes sure that the table reads these sub-folders.
func (w *writer) addPartitions(ctx context.Context, subfolders []string) error {
	var clauses string
	var unchecked []string
	allNew := true
	for _, subfolder := range subfolders {
		if !w.known[subfolder] {
			unchecked = append(unchecked, subfolder)
		}
		reserved := !w.session.Spark && slices.Contains(files.PartitionValues(subfolder), filesystem.NullPartition)
		allNew = allNew && !reserved && !w.known[subfolder]
		if !reserved {
			clauses += w.located(subfolder, hive.Literal)
		} else if err := w.addNullPartition(ctx, subfolder); err != nil {
			return err
		}
	}
	if allNew {
		if err := w.session.Exec(ctx, "ALTER TABLE "+w.quoted+" ADD"+clauses); err == nil || w.session.Broken() {
			return err
		}
	}
	// Some were there already, and may be kept anywhere. Even a known one may have been dropped since.
	if clauses != "" {
		if err := w.session.Exec(ctx, "ALTER TABLE "+w.quoted+" ADD IF NOT EXISTS"+clauses); err != nil {
			return err
		}
	}
	for _, subfolder := range unchecked {
		if err := w.checkPartition(ctx, subfolder); err != nil {
			return err
		}
	}
	return nil
}

// checkPartition returns an error if a partition would not read the files in its sub-folder.
func (w *writer) checkPartition(ctx context.Context, subfolder string) error {
	found, err := describe(ctx, w.session, w.quoted+" "+w.partition(subfolder, hive.Literal))
	if found == nil {
		return err
	}
	// Hive pads a description with spaces, so those at the end of a location are lost.
	at, want := strings.TrimSuffix(found.facts["location"], "/"), w.folder(subfolder)
	if strings.TrimSpace(at) != strings.TrimSpace(want) {
		return w.unfit("keeps its partition %s in %s, so it does not read the files in %s; "+
			"move the partition there with ALTER TABLE ... SET LOCATION, and start the job again", subfolder, at, want)
	}
	if format := found.facts["inputformat"]; format != w.table.facts["inputformat"] {
		return w.unfit("reads its partition %s with %s, not as Parquet; convert the partition, and start the job again",
			subfolder, format)
	}
	return nil
}

func (w *writer) folder(subfolder string) string {
	return strings.TrimSuffix(w.table.facts["location"], "/") + "/" + subfolder
}

// located returns what ADD needs to know of a sub-folder's partition.
func (w *writer) located(subfolder string, quote func(string) string) string {
	return " " + w.partition(subfolder, quote) + " LOCATION " + hive.Literal(w.folder(subfolder))
}

// partition returns the clause that names a sub-folder's partition.
func (w *writer) partition(subfolder string, quote func(string) string) string {
	values := files.PartitionValues(subfolder)
	for i, key := range w.table.keys()[:min(len(values), w.table.keyCount)] {
		literal := quote(values[i])
		if values[i] == filesystem.NullPartition && w.session.Spark {
			literal = "NULL"
		}
		values[i] = hive.Name(key.Name) + "=" + literal
	}
	return "PARTITION (" + strings.Join(values, ", ") + ")"
}
