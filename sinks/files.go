package sinks

import (
	"time"

	"github.com/weir/weir/internal/clients"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/sinks/internal/files"
)

func init() {
	spi.Register[Files]("files", "Writes every row exactly once to numbered files in a folder.")
}

// Files is the files sink.
type Files struct {
	Path        string         `weir:"path,main,required,path" doc:"The folder to write to, which is made if it is missing: local, hdfs:// or s3://."`
	Roll        *time.Duration `weir:"roll" default:"1m" doc:"How long a file takes rows before it is finished and shown; 0s finishes one for each batch."`
	PartitionBy []string       `weir:"partition_by" doc:"Fields whose values name sub-folders, as field=value."`
	Compression string         `weir:"compression" oneof:"none,gzip,zstd,snappy" doc:"How files are compressed; by default text is not, and parquet and avro use snappy."`
	spi.WriteOptions
	clients.AWS
}

// PlanSink implements [spi.Sink].
func (s *Files) PlanSink(p *spi.Planner) (spi.SinkPlan, error) {
	return (*files.Options)(s).PlanSink(p)
}
