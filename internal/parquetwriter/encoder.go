// Package parquetwriter writes Parquet files that Hive and Spark can read, for the parquet format and the hive sink.
package parquetwriter

import (
	"time"

	library "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/plugin/spi"
)

// Extension ends the names of Parquet files.
const Extension = "parquet"

// NewFile returns the writer of one file, whose times are in the job's zone.
func NewFile(columns []schema.Type, zone *time.Location, codec compress.Codec) schema.File {
	return newWriter(columns, zone, zone, codec)
}

// NewEncoder returns an encoder of files with these columns, for blocks whose values are all fitted to them. Hive
// will show an INT96 in the zone shownIn, so each is shifted to show there the wall clock that it had in zone.
func NewEncoder(columns []schema.Type, zone, shownIn *time.Location) spi.FileEncoder {
	return schema.Fixed(columns, func(columns []schema.Type) schema.File {
		return newWriter(columns, zone, shownIn, &library.Snappy)
	})
}
