// Package avro registers the format of Avro's container files. Import it for that alone.
package avro

import (
	"github.com/weir/weir/formats/internal/avro"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	spi.Default.AddFormat(spi.Format{
		Name: "avro", Extension: "avro", PlanFileReading: avro.PlanReading, PlanFileWriting: avro.PlanWriting,
	})
}
