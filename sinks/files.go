package sinks

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin"
)

func init() {
	plugin.Register[Files]("files", "Writes every row exactly once to numbered files in a folder.")
}

// Files is the files sink.
type Files struct {
	Path        string         `weir:"path,main,required,path" doc:"The folder to write to, which is made if it is missing: local, hdfs:// or s3://."`
	Roll        *time.Duration `weir:"roll" default:"1m" doc:"How long a file takes rows before it is finished and shown; 0s finishes one for each batch."`
	PartitionBy []string       `weir:"partition_by" doc:"Fields whose values name sub-folders, as field=value."`
	Compression string         `weir:"compression" oneof:"none,gzip,zstd,snappy" doc:"How files are compressed; by default text is not, and parquet and avro use snappy."`
	plugin.WriteOptions
	clients.AWS
}

// PlanSink implements [plugin.Sink].
func (s *Files) PlanSink(p *plugin.Planner) (plugin.SinkPlan, error) {
	location, pathErr := filesystem.LocateOption(s.Path, s.AWS)
	options, planner, partitionErr := s.insideFiles(p)
	options.Codec = s.Compression
	writing, formatErr := options.PlanFiles(planner)
	output := Output{
		Location: location, Writing: writing, Batch: p.Batch, Zone: p.Zone, PartitionBy: s.PartitionBy,
		order: planOrder(options, p.Input),
	}
	if formatErr == nil && !writing.Whole && s.Compression != "" && s.Compression != "none" {
		if output.compression = compressions[s.Compression]; output.compression == nil {
			formatErr = plugin.BadOption("compression", "%s is for parquet and avro; text takes gzip or zstd", s.Compression)
		}
	}
	if err := errors.Join(pathErr, partitionErr, formatErr); err != nil {
		return plugin.SinkPlan{}, err
	}
	return plugin.SinkPlan{
		Destination: location.String(), Reach: location.Reach(),
		Promise: plugin.ExactlyOnce, IgnoresIDs: true,
		Required: s.PartitionBy,
		Open: func(ctx context.Context, env *plugin.SinkEnv) (plugin.Writer, error) {
			rolled := output
			rolled.Roll = *s.Roll
			return rolled.Open(ctx, env)
		},
	}, nil
}

// insideFiles returns the options and the plan as they are for the files, which lack the fields that their paths hold.
func (s *Files) insideFiles(p *plugin.Planner) (plugin.WriteOptions, *plugin.Planner, error) {
	inPath := func(name string) bool { return slices.Contains(s.PartitionBy, name) }
	options, planner := s.WriteOptions, *p
	options.Columns = slices.DeleteFunc(slices.Clone(options.Columns), inPath)
	options.Types = slices.DeleteFunc(slices.Clone(options.Types), func(t plugin.FieldType) bool { return inPath(t.Name) })
	planner.Input.Fields = slices.DeleteFunc(slices.Clone(p.Input.Fields), inPath)
	for i, name := range s.PartitionBy {
		if slices.Index(s.PartitionBy, name) < i {
			return options, &planner, plugin.BadOption("partition_by", "%q comes twice", name)
		}
	}
	noneLeft := len(s.Columns) > 0 && len(options.Columns) == 0 ||
		len(p.Input.Fields) > 0 && len(planner.Input.Fields) == 0
	if noneLeft && cmp.Or(s.Format, "json") != "json" {
		return options, &planner, plugin.BadOption("partition_by", "these fields go into the folders' names, which leaves "+
			"none for the files; partition by a copy that `set` makes, or write json")
	}
	return options, &planner, nil
}

// Output writes rows exactly once to numbered files in a folder, for the files sink and for those that build on it.
// It takes the sink's note, and calls Commit and Refuse. It carries no promise to other modules.
type Output struct {
	Location filesystem.Location
	Writing  *plugin.FileWriting
	// Roll is how long a file takes rows, and Batch is the job's.
	Roll, Batch time.Duration
	// PartitionBy names the fields that name sub-folders, and Zone is for those that are times. The encoder is not
	// given these fields.
	PartitionBy []string
	Zone        *time.Location
	// HiveNames escapes in sub-folders' names just what Hive does, and not also what Windows needs.
	HiveNames bool
	// Shown, if set, is called after files have got their final names, with their sub-folders: such as "a=1/b=x", or ""
	// for the folder itself. Open calls it again for the last commit, so it must be harmless to repeat.
	Shown func(ctx context.Context, subfolders []string) error

	compression *compression
	order       *columnOrder
}

// Open finishes what an earlier writer left, and returns a new one.
func (o Output) Open(ctx context.Context, env *plugin.SinkEnv) (plugin.Writer, error) {
	folder, err := openFolder(ctx, o, env)
	if err != nil {
		return nil, err
	}
	w := &filesWriter{
		Output: o, folder: folder, extension: o.Writing.Extension, rollBytes: rollBytes,
		partitioner: partitioner{fields: o.PartitionBy, zone: o.Zone, asHive: o.HiveNames},
		parts:       map[string]*part{}, durable: folder.note.Sequence, newEncoder: o.Writing.NewEncoder,
	}
	if o.compression != nil {
		w.extension, w.compressor = w.extension+"."+o.compression.extension, o.compression.newCompressor()
	}
	defer filesystem.Obey(ctx, folder.system)()
	if err := errors.Join(w.adoptSchema(), w.adoptOrder()); err != nil {
		_ = folder.system.Close()
		return nil, err
	}
	return w, nil
}
