package redis

import (
	"context"
	"fmt"
	"slices"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/sinks/internal/rowkey"
)

// longestString is the default of proto-max-bulk-len. A test lowers it.
var longestString = 512 << 20

// change puts or deletes one row.
type change struct {
	name, value string
	block, row  int
}

type writer struct {
	settings
	*server
	env  *spi.SinkEnv
	keys rowkey.Speller
	// marker is the least that the marker in Redis can be, unless rows were lost.
	marker uint64

	// These belong to one delivery. Changes refer to the bytes in arena, which is only appended to.
	arena         []byte
	deletes, puts []change
	refused       []spi.RefusedRow
	arguments     []any
	valueColumns  []int
}

func newWriter(planned settings, s *server, env *spi.SinkEnv) *writer {
	return &writer{
		settings: planned, server: s, env: env,
		keys: rowkey.Speller{Layout: planned.layout, Zone: planned.zone, Instance: env.Instance},
	}
}

func (w *writer) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	if d.Sequence <= w.marker || len(d.Blocks) == 0 {
		return spi.Receipt{Durable: d.Sequence}, nil
	}
	w.arena, w.deletes, w.puts, w.refused = w.arena[:0], w.deletes[:0], w.puts[:0], nil
	for n := range d.Blocks {
		w.addChanges(d, n)
	}
	if err := w.transact(ctx, d.Sequence); err != nil {
		return spi.Receipt{}, err
	}
	return spi.Receipt{Durable: d.Sequence}, nil
}

func (w *writer) addChanges(d *spi.Delivery, n int) {
	block := d.Blocks[n]
	w.keys.Turn(d, n)
	w.valueColumns = w.valueColumns[:0]
	for i, field := range block.Fields {
		if !slices.Contains(w.layout.Key, field) {
			w.valueColumns = append(w.valueColumns, i)
		}
	}
	for row := range block.Len {
		start := len(w.arena)
		w.arena = w.keys.Append(append(w.arena, w.prefix...), row)
		middle := len(w.arena)
		if !block.Removed {
			w.arena = w.appendValue(w.arena, block, row)
		}
		c := change{record.View(w.arena[start:middle]), record.View(w.arena[middle:]), n, row}
		switch size := max(len(c.name), len(c.value)); {
		case size > longestString:
			w.refuse(c, fmt.Errorf("%d bytes are more than the 512MiB that Redis takes", size))
			if len(c.name) <= longestString && w.layout.Withdraws(block, row) {
				w.deletes = append(w.deletes, c)
			}
		case block.Removed:
			w.deletes = append(w.deletes, c)
		default:
			w.puts = append(w.puts, c)
		}
	}
}

func (w *writer) appendValue(dst []byte, block *record.Block, row int) []byte {
	if len(w.valueColumns) == 1 && !w.fieldsVary {
		return block.Columns[w.valueColumns[0]][row].AppendText(dst, w.zone)
	}
	dst = append(dst, '{')
	start := len(dst)
	for _, i := range w.valueColumns {
		if v := block.Columns[i][row]; !v.IsMissing() {
			if len(dst) > start {
				dst = append(dst, ',')
			}
			dst = v.AppendJSON(append(record.AppendQuoted(dst, block.Fields[i]), ':'), w.zone)
		}
	}
	return append(dst, '}')
}

func (w *writer) refuse(c change, reason error) {
	w.refused = append(w.refused, spi.RefusedRow{Block: c.block, Row: c.row, Reason: reason})
}
