// Package parquet registers the Parquet format. Import it for that alone.
package parquet

import (
	"github.com/weir/weir/formats/internal/parquet"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Default.AddFormat(spi.Format{
		Name: "parquet", Extension: "parquet", PlanFileReading: parquet.PlanReading, PlanFileWriting: parquet.PlanWriting,
	})
}
