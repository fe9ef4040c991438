// Package avro registers the format of Avro's container files. Import it for that alone.
package avro

import (
	"github.com/weir/weir/formats/internal/avro"
	"github.com/weir/weir/plugin"
)

func init() {
	plugin.Default.AddFormat(plugin.Format{
		Name: "avro", Extension: "avro", PlanFileReading: avro.PlanReading, PlanFileWriting: avro.PlanWriting,
	})
}
