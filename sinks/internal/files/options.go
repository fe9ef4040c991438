// Package files writes rows exactly once to numbered files in a folder.
package files

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/internal/clients/filesystem"
	"github.com/weir/weir/plugin/spi"
)

// Options has the fields of the `files` sink, which documents them and converts to this type.
type Options struct {
	Path        string
	Roll        *time.Duration
	PartitionBy []string
	Compression string
	spi.WriteOptions
	clients.AWS
}

// PlanSink implements [spi.Sink].
func (s *Options) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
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
			formatErr = spi.BadOption("compression", "%s is for parquet and avro; text takes gzip or zstd", s.Compression)
		}
	}
	if err := errors.Join(pathErr, partitionErr, formatErr); err != nil {
		return spi.SinkPlan{}, err
	}
	return spi.SinkPlan{
		Destination: location.String(), Reach: location.Reach(),
		Promise: spi.ExactlyOnce, IgnoresIDs: true,
		Required: s.PartitionBy, NewLane: output.planLanes(),
		Open: func(ctx context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			rolled := output
			rolled.Roll = *s.Roll
			return rolled.Open(ctx, env)
		},
	}, nil
}

// insideFiles returns the options and the plan as they are for the files, which lack the fields that their paths hold.
func (s *Options) insideFiles(p *spi.Planner) (spi.WriteOptions, *spi.Planner, error) {
	inPath := func(name string) bool { return slices.Contains(s.PartitionBy, name) }
	options, planner := s.WriteOptions, *p
	options.Columns = slices.DeleteFunc(slices.Clone(options.Columns), inPath)
	options.Types = slices.DeleteFunc(slices.Clone(options.Types), func(t spi.FieldType) bool { return inPath(t.Name) })
	planner.Input.Fields = slices.DeleteFunc(slices.Clone(p.Input.Fields), inPath)
	for i, name := range s.PartitionBy {
		if slices.Index(s.PartitionBy, name) < i {
			return options, &planner, spi.BadOption("partition_by", "%q comes twice", name)
		}
	}
	noneLeft := len(s.Columns) > 0 && len(options.Columns) == 0 ||
		len(p.Input.Fields) > 0 && len(planner.Input.Fields) == 0
	if noneLeft && cmp.Or(s.Format, "json") != "json" {
		return options, &planner, spi.BadOption("partition_by", "these fields go into the folders' names, which leaves "+
			"none for the files; partition by a copy that `set` makes, or write json")
	}
	return options, &planner, nil
}
