// Package parquet reads Parquet files, and plans their writing by [parquetwriter].
package parquet

import (
	"cmp"
	"errors"
	"time"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/weir/weir/formats/internal/groups"
	"github.com/weir/weir/internal/parquetwriter"
	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/spi"
)

// PlanReading checks the options of a receiver, and returns the function that opens a file.
func PlanReading(p *spi.Planner, o spi.ReadOptions) (spi.OpenFile, error) {
	return groups.Plan(p, o, open)
}

// PlanWriting checks the options of a sink, and returns a maker of encoders.
func PlanWriting(p *spi.Planner, o spi.WriteOptions) (func() spi.FileEncoder, error) {
	var problem error
	codec := map[string]compress.Codec{
		"none": &library.Uncompressed, "snappy": &library.Snappy, "gzip": &library.Gzip, "zstd": &library.Zstd,
	}[cmp.Or(o.Codec, "snappy")]
	if codec == nil {
		problem = spi.BadOption("compression", "parquet has no codec %q; choose snappy, gzip, zstd or none", o.Codec)
	}
	newEncoder, err := schema.Plan(p, o, schema.Format{
		NewFile: func(columns []schema.Type, zone *time.Location) schema.File {
			return parquetwriter.NewFile(columns, zone, codec)
		},
		Describe: groups.Describer(open), Adapt: parquetwriter.Adapt,
	})
	return newEncoder, errors.Join(problem, err)
}
