package hive

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/internal/clients/hive"
	"github.com/weir/weir/internal/parquetwriter"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/files"
)

// checkEvery is how often a busy writer asks whether its table is still there.
const checkEvery = 5 * time.Second

// writer fits rows to the table and hands them to a file writer, which makes them exactly once.
type writer struct {
	*target
	env     *spi.SinkEnv
	session *hive.Session

	// These are nil until the table exists.
	table *table
	files spi.Writer
	// hasRows says that files has been given rows, so that its columns are settled.
	hasRows bool
	// committed says that the table has been given rows, and seen is when the server last had the table.
	committed bool
	seen      time.Time

	fitter rowFitter
	blocks []*record.Block
	known  map[string]bool
}

// connectToTable opens a session in the table's own database. Hive 2 updates the statistics of a partition in the
// session's database, whichever the statement names.
func (t *target) connectToTable(ctx context.Context) (*hive.Session, error) {
	server := *t.server
	server.Database, _, _ = strings.Cut(t.name, ".")
	return server.Connect(ctx)
}

func (t *target) open(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
	session, err := t.connectToTable(ctx)
	if err != nil {
		return nil, err
	}
	w := &writer{target: t, env: env, session: session, committed: len(env.Note) > 0, known: map[string]bool{}}
	if session.Spark {
		// It would cut a wide struct's description short.
		err = session.Exec(ctx, "SET spark.sql.debug.maxToStringFields=100000")
	}
	if err == nil {
		err = w.attach(ctx)
	}
	if err == nil && w.table == nil && w.committed {
		err = w.judgeMissing(ctx)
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
	if err := w.check(w.session, w.table); err != nil {
		return err
	}
	w.seen = time.Now()
	location, err := w.findFolder()
	if err != nil {
		return err
	}
	shownIn, err := w.shownIn(ctx)
	if err != nil {
		return err
	}
	twins, err := w.loadTwins(ctx)
	if err != nil {
		return err
	}
	if lacking := w.table.lacking(w.added); len(lacking) > 0 && !w.table.isOwn() {
		w.env.Log.Warn("nothing in the table shows which row of a result is the current one",
			"table", w.name, "run", w.alterStatement(w.session, w.table, lacking, nil))
	}
	w.fitter = rowFitter{
		Fitter: schema.NewFitter(w.zone), twins: twins, onHive: !w.session.Spark,
		table: w.table, marks: w.input.Removes, names: append(namesOf(w.table.columns), problemField),
	}
	w.fitter.AnyCase = true
	stored, env := w.table.stored(), *w.env
	env.Commit = w.commit
	w.files, err = files.Output{
		Location: location, Roll: *w.Roll, Batch: w.batch, Zone: w.zone,
		PartitionBy: namesOf(w.table.keys()), HiveNames: true, Shown: w.announce,
		Writing: &spi.FileWriting{Extension: parquetwriter.Extension, Whole: true, NewEncoder: func() spi.FileEncoder {
			return &screen{FileEncoder: parquetwriter.NewEncoder(stored, w.zone, shownIn)}
		}},
	}.Open(ctx, &env)
	return err
}

// shownIn returns the zone in which the server will show the instants in new files. Before version 4, Hive may use its
// own zone whichever a file names.
func (w *writer) shownIn(ctx context.Context) (*time.Location, error) {
	if w.session.Spark || w.session.Major >= 4 {
		return w.zone, nil
	}
	zone, err := w.session.Zone(ctx)
	if zone == nil && (err == nil || spi.IsFatal(err)) {
		w.env.Log.Warn("the server's time zone is unknown, so it is taken to be the job's", "error", err)
		return w.zone, nil
	}
	return zone, err
}

// locate reads a location as the server shows it.
func (t *target) locate(written string) (filesystem.Location, error) {
	if strings.HasPrefix(written, "file:") {
		written = strings.ReplaceAll(written, "%", "%25") // the server shows it without escapes
	}
	location, err := filesystem.Locate(written, t.AWS)
	if err != nil {
		return location, t.unfit("has a location that weir cannot write to: %v", err)
	}
	return location, nil
}

func (w *writer) findFolder() (filesystem.Location, error) {
	location, err := w.locate(w.table.facts["location"])
	if err != nil {
		return location, err
	}
	// Making the folder here would hide that the server means one on another disk.
	if location.Local() {
		if _, err := os.Stat(location.Path); err != nil {
			return location, w.unfit("is in a folder on the server's disk that this machine does not see (%v); mount or make it at that path, or use a table in hdfs:// or s3://", err)
		}
	}
	return location, nil
}

func (w *writer) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	if w.files == nil {
		if !slices.ContainsFunc(d.Blocks, func(b *record.Block) bool { return b.Len > 0 }) {
			return spi.Receipt{Durable: d.Sequence}, nil
		}
		if err := w.onServer(ctx, func() error { return w.create(ctx, w.session, d.Blocks) }); err != nil {
			return spi.Receipt{}, err
		}
		if err := w.attach(ctx); err != nil {
			return spi.Receipt{}, err
		}
		if w.files == nil {
			return spi.Receipt{}, fmt.Errorf("the table %s was dropped as soon as it was created", w.name)
		}
	}
	if len(d.Blocks) > 0 && time.Since(w.seen) >= checkEvery {
		if err := w.checkStillThere(ctx); err != nil {
			return spi.Receipt{}, err
		}
	}
	if err := w.addColumns(ctx, d); err != nil {
		return spi.Receipt{}, err
	}
	w.fitter.Reset()
	for i, block := range d.Blocks {
		if i == len(w.blocks) {
			w.blocks = append(w.blocks, new(record.Block))
		}
		w.fitter.fitBlock(w.blocks[i], block)
		w.stamp(w.blocks[i], d, i)
	}
	fitted := *d
	fitted.Blocks = w.blocks[:len(d.Blocks)]
	return w.files.Write(ctx, &fitted)
}

// onServer runs statements that are harmless to repeat. A session that was idle may have timed out, which is no outage.
func (w *writer) onServer(ctx context.Context, statements func() error) error {
	err := statements()
	if err == nil || spi.IsFatal(err) || ctx.Err() != nil {
		return err
	}
	session, err := w.connectToTable(ctx)
	if err != nil {
		return err
	}
	w.session.Close()
	w.session = session
	return statements()
}

// Look implements [spi.Looker].
func (w *writer) Look(ctx context.Context) error { return w.checkStillThere(ctx) }

// checkStillThere returns an error if the table has been dropped.
func (w *writer) checkStillThere(ctx context.Context) error {
	var found *table
	err := w.onServer(ctx, func() (err error) {
		found, err = describe(ctx, w.session, w.quoted)
		return err
	})
	if err == nil && found == nil && w.table != nil {
		return w.dropped()
	}
	w.seen = time.Now()
	return err
}

// dropped returns the error for a table that is gone. If no rows went with it, the next writer creates it again.
func (w *writer) dropped() error {
	err := fmt.Errorf("the table %s has been dropped", w.name)
	if w.committed {
		return spi.Lost.Wrap(err)
	}
	return err
}

// commit looks for the table first, since showing the files would make the folder of a dropped table again.
func (w *writer) commit(ctx context.Context, sequence uint64, note []byte) error {
	if err := w.checkStillThere(ctx); err != nil {
		return err
	}
	note, err := w.withDestination(note)
	if err != nil {
		return err
	}
	if err := w.env.Commit(ctx, sequence, note); err != nil {
		return err
	}
	w.committed = w.committed || sequence > 0
	return nil
}

func (w *writer) Close() error {
	w.session.Close()
	if w.files == nil {
		return nil
	}
	return w.files.Close()
}
