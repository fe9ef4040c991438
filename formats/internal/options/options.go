// Package options interprets the options that several text formats share.
package options

import (
	"errors"
	"time"

	"github.com/weir/weir/plugin/spi"
)

// DeletedField marks a removed row in a log.
const DeletedField = "_deleted"

// RefuseCellsToRead reports the options that only formats with cells have a use for.
func RefuseCellsToRead(o spi.ReadOptions) error { return o.RefuseCells(onlyForCells + o.Format) }

// RefuseCellsToWrite is RefuseCellsToRead for a sink.
func RefuseCellsToWrite(o spi.WriteOptions) error {
	err := o.RefuseCells(onlyForCells + o.Format)
	if len(o.Columns) > 0 {
		err = errors.Join(spi.BadOption("columns", "%s", onlyForCells+o.Format), err)
	}
	return err
}

const onlyForCells = "it is for csv and tsv, and the format is "

// Zone returns the job's time zone, which is UTC by default.
func Zone(p *spi.Planner) *time.Location {
	if p.Zone == nil {
		return time.UTC
	}
	return p.Zone
}
