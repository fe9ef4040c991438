// Package parquet registers the Parquet format. It carries no promise to other modules.
//
// The library writes files, and decodes metadata and values. Its page reader is not used, although it takes about a
// tenth less CPU time. It trusts the sizes in a damaged file, so a few wrong bytes make it allocate over a gigabyte. It
// also lacks Hadoop's LZ4, and refuses a footer in which a metadata key has no value.
package parquet

import (
	"cmp"
	"errors"
	"time"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/weir/weir/formats/groups"
	"github.com/weir/weir/formats/schema"
	"github.com/weir/weir/plugin"
)

const (
	// Extension ends the names of Parquet files.
	Extension = "parquet"

	magic = "PAR1"
	// An INT96 is a time as a Julian day and the nanoseconds into it.
	julian1970    = 2_440_588
	secondsPerDay = 24 * 60 * 60
	nanosPerDay   = int64(24 * time.Hour)
)

func init() {
	plugin.Default.AddFormat(plugin.Format{
		Name: "parquet", Extension: Extension,
		PlanFileReading: func(p *plugin.Planner, o plugin.ReadOptions) (plugin.OpenFile, error) { return groups.Plan(p, o, open) },
		PlanFileWriting: planWriting,
	})
}

func planWriting(p *plugin.Planner, o plugin.WriteOptions) (func() plugin.FileEncoder, error) {
	var problem error
	codec := map[string]compress.Codec{
		"none": &library.Uncompressed, "snappy": &library.Snappy, "gzip": &library.Gzip, "zstd": &library.Zstd,
	}[cmp.Or(o.Codec, "snappy")]
	if codec == nil {
		problem = plugin.BadOption("compression", "parquet has no codec %q; choose snappy, gzip, zstd or none", o.Codec)
	}
	newEncoder, err := schema.Plan(p, o, schema.Format{
		NewFile: func(columns []schema.Type, zone *time.Location) schema.File {
			return newWriter(columns, zone, zone, codec)
		},
		Describe: groups.Describer(open), Adapt: adapt,
	})
	return newEncoder, errors.Join(problem, err)
}

// NewEncoder returns an encoder of files with these columns, for blocks whose values are all fitted to them. An INT96
// gets the instant at which the clocks of shownIn read as those of zone did, so a Hive that shows it there shows that.
func NewEncoder(columns []schema.Type, zone, shownIn *time.Location) plugin.FileEncoder {
	return schema.Fixed(columns, func(columns []schema.Type) schema.File {
		return newWriter(columns, zone, shownIn, &library.Snappy)
	})
}
