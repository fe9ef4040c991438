// Package formats registers the built-in text formats: lines, json, csv, tsv, excel, access_log, logfmt and syslog.
// Import it for that alone.
package formats

import (
	"github.com/weir/weir/formats/internal/accesslog"
	"github.com/weir/weir/formats/internal/csv"
	"github.com/weir/weir/formats/internal/json"
	"github.com/weir/weir/formats/internal/lines"
	"github.com/weir/weir/formats/internal/logfmt"
	"github.com/weir/weir/formats/internal/syslog"
	"github.com/weir/weir/plugin/spi"
)

func init() {
	for _, format := range []spi.Format{
		{Name: "lines", Extension: "txt", Columnless: true, PlanReading: lines.PlanReading, PlanWriting: lines.PlanWriting},
		{Name: "json", Extension: "json", Columnless: true, PlanReading: json.PlanReading, PlanWriting: json.PlanWriting},
		{Name: "csv", Extension: "csv", PlanReading: csv.PlanReading, PlanWriting: csv.PlanWriting},
		{Name: "tsv", Extension: "tsv", PlanReading: csv.PlanReading, PlanWriting: csv.PlanWriting},
		{Name: "excel", Extension: "csv", PlanWriting: csv.PlanExcelWriting},
		{Name: "access_log", Extension: "log", PlanReading: accesslog.PlanReading},
		{
			Name: "logfmt", Extension: "log", Columnless: true,
			PlanReading: logfmt.PlanReading, PlanWriting: logfmt.PlanWriting,
		},
		{Name: "syslog", Extension: "log", PlanReading: syslog.PlanReading},
	} {
		spi.Default.AddFormat(format)
	}
}
