// Package avro reads and writes Avro's container files.
package avro

import (
	"cmp"
	"errors"
	"time"

	"github.com/weir/weir/formats/internal/groups"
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
	newCodec, ok := codecs[cmp.Or(o.Codec, "snappy")]
	if !ok {
		problem = spi.BadOption("compression", "avro has no codec %q; choose snappy, gzip, zstd or none", o.Codec)
	}
	newEncoder, err := schema.Plan(p, o, schema.Format{
		NewFile: func(columns []schema.Type, zone *time.Location) schema.File {
			return newWriter(columns, zone, newCodec())
		},
		Describe: groups.Describer(open), Adapt: adapt,
	})
	return newEncoder, errors.Join(problem, err)
}
