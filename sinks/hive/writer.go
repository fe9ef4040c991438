package hive

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/weir/weir/formats/parquet"
	"github.com/weir/weir/formats/schema"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/plugin"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks"
)

const (
	// partitionsAtOnce bounds one statement, and mostKnown the partitions that a writer remembers having checked.
	partitionsAtOnce = 100
	mostKnown        = 10_000
)

// writer fits rows to the table and hands them to a file writer, which makes them exactly once.
type writer struct {
	*target
	env     *plugin.SinkEnv
	session *hive.Session

	// These are nil until the table exists.
	table *table
	files plugin.Writer
	// hasRows says that files has been given rows, so that its columns are settled.
	hasRows bool

	fitter rowFitter
	blocks []*record.Block
	known  map[string]bool
}

func (t *target) open(ctx context.Context, env *plugin.SinkEnv) (plugin.Writer, error) {
	session, err := t.server.Connect(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{target: t, env: env, session: session, known: map[string]bool{}}
	if session.Spark {
		// It would cut a wide struct's description short.
		err = session.Exec(ctx, "SET spark.sql.debug.maxToStringFields=100000")
	}
	if err == nil {
		err = w.attach(ctx)
	}
	if err == nil && w.table == nil && env.Note != nil {
		err = t.unfit("is gone, and with it the rows that this job wrote; restore it, or start this step afresh with `--reset %s`", env.Step)
	}
	if err != nil {
		session.Close()
		return nil, err
	}
	return w, nil
}

// attach checks the table and opens its folder, unless it is missing.
func (w *writer) attach(ctx context.Context) (err error) {
	if w.table, err = describe(ctx, w.session, w.quoted); w.table == nil {
		return err
	}
	if err := w.check(w.table); err != nil {
		return err
	}
	location, err := w.locate()
	if err != nil {
		return err
	}
	w.fitter = rowFitter{
		Fitter: schema.NewFitter(w.zone),
		table:  w.table, marks: w.input.Removes, names: append(namesOf(w.table.columns), problemField),
	}
	w.fitter.AnyCase = true
	stored := w.table.stored()
	w.files, err = sinks.Output{
		Location: location, Roll: *w.Roll, Batch: w.batch, Zone: w.zone,
		PartitionBy: namesOf(w.table.keys()), HiveNames: true, Shown: w.announce,
		Writing: &plugin.FileWriting{Extension: parquet.Extension, Whole: true, NewEncoder: func() plugin.FileEncoder {
			return &screen{FileEncoder: parquet.NewEncoder(stored, w.zone)}
		}},
	}.Open(ctx, w.env)
	return err
}

func (w *writer) locate() (filesystem.Location, error) {
	written := w.table.facts["location"]
	if strings.HasPrefix(written, "file:") {
		written = strings.ReplaceAll(written, "%", "%25") // the server shows it without escapes
	}
	location, err := filesystem.Locate(written, w.AWS)
	if err != nil {
		return location, w.unfit("has a location that weir cannot write to: %v", err)
	}
	// Making the folder here would hide that the server means one on another disk.
	if location.Local() {
		if _, err := os.Stat(location.Path); err != nil {
			return location, w.unfit("is in a folder on the server's disk that this machine does not see (%v); mount or make it at that path, or use a table in hdfs:// or s3://", err)
		}
	}
	return location, nil
}

func (w *writer) Write(ctx context.Context, d *plugin.Delivery) (plugin.Receipt, error) {
	if w.files == nil {
		if !slices.ContainsFunc(d.Blocks, func(b *record.Block) bool { return b.Len > 0 }) {
			return plugin.Receipt{Durable: d.Sequence}, nil
		}
		if err := w.onServer(ctx, func() error { return w.create(ctx, w.session, d.Blocks) }); err != nil {
			return plugin.Receipt{}, err
		}
		if err := w.attach(ctx); err != nil {
			return plugin.Receipt{}, err
		}
		if w.files == nil {
			return plugin.Receipt{}, fmt.Errorf("the table %s was dropped as soon as it was created", w.name)
		}
	}
	if err := w.addColumns(ctx, d); err != nil {
		return plugin.Receipt{}, err
	}
	w.fitter.Reset()
	for i, block := range d.Blocks {
		if i == len(w.blocks) {
			w.blocks = append(w.blocks, new(record.Block))
		}
		w.fitter.fitBlock(w.blocks[i], block)
	}
	fitted := *d
	fitted.Blocks = w.blocks[:len(d.Blocks)]
	return w.files.Write(ctx, &fitted)
}

// onServer runs statements that are harmless to repeat. A session that was idle may have timed out, which is no outage.
func (w *writer) onServer(ctx context.Context, statements func() error) error {
	err := statements()
	if err == nil || plugin.IsFatal(err) || ctx.Err() != nil {
		return err
	}
	session, err := w.server.Connect(ctx)
	if err != nil {
		return err
	}
	w.session.Close()
	w.session = session
	return statements()
}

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
	for _, statement := range w.statisticsStatements(subfolders) {
		err := w.session.Exec(ctx, statement)
		if plugin.IsFatal(err) {
			// The rows are in the table, so this is no reason to stop.
			w.env.Log.Warn("the table's statistics cannot be marked as old; run ANALYZE TABLE before count(*)", "table", w.name, "error", err)
			return nil
		} else if err != nil {
			return err
		}
	}
	return nil
}

// statisticsStatements has none for an external table, whose statistics Hive never answers from.
func (w *writer) statisticsStatements(subfolders []string) (statements []string) {
	const outdate = " UPDATE STATISTICS SET ('numRows'='-1')"
	switch {
	case w.table.facts["table type"] != "MANAGED_TABLE":
		return nil
	case w.table.keyCount == 0:
		return []string{"ALTER TABLE " + w.quoted + outdate}
	}
	for _, subfolder := range subfolders {
		if !isForNull(subfolder) {
			statements = append(statements, "ALTER TABLE "+w.quoted+" "+w.partition(subfolder)+outdate)
		}
	}
	return statements
}

// addPartitions makes sure that the table reads these sub-folders.
func (w *writer) addPartitions(ctx context.Context, subfolders []string) error {
	if !w.session.Spark && slices.ContainsFunc(subfolders, isForNull) {
		// Hive has no statement that names the partition of null.
		if err := w.session.Exec(ctx, "MSCK REPAIR TABLE "+w.quoted); err != nil {
			return err
		}
		subfolders = slices.DeleteFunc(slices.Clone(subfolders), isForNull)
	}
	var all string
	for _, subfolder := range subfolders {
		all += " " + w.partition(subfolder) + " LOCATION " + hive.Literal(w.folder(subfolder))
	}
	if all == "" {
		return nil
	}
	unchecked := slices.DeleteFunc(slices.Clone(subfolders), func(name string) bool { return w.known[name] })
	if len(unchecked) == len(subfolders) {
		if err := w.session.Exec(ctx, "ALTER TABLE "+w.quoted+" ADD"+all); err == nil || w.session.Broken() {
			return err
		}
	}
	// Some were there already, and may be kept anywhere. Even a known one may have been dropped since.
	if err := w.session.Exec(ctx, "ALTER TABLE "+w.quoted+" ADD IF NOT EXISTS"+all); err != nil {
		return err
	}
	for _, subfolder := range unchecked {
		found, err := describe(ctx, w.session, w.quoted+" "+w.partition(subfolder))
		if found == nil {
			return err
		}
		if at, format := found.facts["location"], found.facts["inputformat"]; strings.TrimSuffix(at, "/") != w.folder(subfolder) {
			return w.unfit("keeps its partition %s in %s, so it does not read the files in %s; move the partition there with ALTER TABLE ... SET LOCATION, and start the job again", subfolder, at, w.folder(subfolder))
		} else if format != w.table.facts["inputformat"] {
			return w.unfit("reads its partition %s with %s, not as Parquet; convert the partition, and start the job again", subfolder, format)
		}
	}
	return nil
}

func isForNull(subfolder string) bool {
	return slices.Contains(sinks.PartitionValues(subfolder), filesystem.NullPartition)
}

func (w *writer) folder(subfolder string) string {
	return strings.TrimSuffix(w.table.facts["location"], "/") + "/" + subfolder
}

// partition returns the clause that names a sub-folder's partition.
func (w *writer) partition(subfolder string) string {
	values := sinks.PartitionValues(subfolder)
	for i, key := range w.table.keys()[:min(len(values), w.table.keyCount)] {
		literal := hive.Literal(values[i])
		if values[i] == filesystem.NullPartition {
			literal = "NULL"
		}
		values[i] = hive.Name(key.Name) + "=" + literal
	}
	return "PARTITION (" + strings.Join(values, ", ") + ")"
}

func (w *writer) Close() error {
	w.session.Close()
	if w.files == nil {
		return nil
	}
	return w.files.Close()
}
