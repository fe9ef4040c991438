package hive

import (
	"fmt"
	"slices"

	"github.com/weir/weir/internal/schema"
	"github.com/weir/weir/internal/tables"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// A table has no order, so these columns let a query find the current version of each result.
const (
	// versionColumn is higher in each later row of one result.
	versionColumn = "_version"
	// idColumn is the same in all rows of one result, for results that no fields tell apart.
	idColumn = "_id"
)

// addedTypes has the types of the columns that weir fills itself.
var addedTypes = map[string]string{schema.Deleted: "BOOLEAN", versionColumn: "BIGINT", idColumn: "STRING"}

// needsID reports whether the rows are results that their own fields do not tell apart.
func needsID(p *spi.Planner) bool {
	return tables.Plan(p, nil, nil).Naming == tables.ByID || p.Input.Namesake != nil
}

// addedColumns names the columns that weir's own table has beside the rows' fields.
func addedColumns(p *spi.Planner) (names []string) {
	if p.Input.Identified && !p.Once {
		names = append(names, versionColumn)
		if needsID(p) {
			names = append(names, idColumn)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		return slices.ContainsFunc(tables.Given(p.Input), sameName(name))
	})
	if p.Input.Removes {
		names = append(names, schema.Deleted)
	}
	return names
}

// stamp fills the columns of versions that the table has, in the fitted copy of one of a delivery's blocks.
func (w *writer) stamp(out *record.Block, d *spi.Delivery, index int) {
	block := d.Blocks[index]
	if at := w.stampable(block, versionColumn, schema.Long); at >= 0 && w.input.Identified {
		// A delivery may remove a row and then add one with the same key.
		version := 2 * int64(d.Sequence)
		if !block.Removed {
			version++
		}
		for row := range block.Len {
			out.Columns[at][row] = record.Int(version)
		}
	}
	if at := w.stampable(block, idColumn, schema.Text); at >= 0 && w.needsID {
		for row := range block.Len {
			var id string
			if block.IDs != nil {
				id = block.IDs[row]
			}
			if id == "" { // a plain record among results is a version of no other row
				id = fmt.Sprint(w.env.Instance, " ", d.Sequence, index, row)
			}
			out.Columns[at][row] = record.Text(tables.ID(id))
		}
	}
}

// stampable returns the place of a column of this name and kind, or -1. A field that goes there comes first.
func (w *writer) stampable(block *record.Block, name string, kind schema.Kind) int {
	at := slices.IndexFunc(w.table.columns[:len(w.table.columns)-w.table.keyCount], func(column schema.Type) bool {
		return sameName(name)(column.Name) && column.Kind == kind && column.Size == 0
	})
	if at < 0 || slices.ContainsFunc(block.Fields, func(field string) bool { return w.table.place(field) == at }) {
		return -1
	}
	return at
}
