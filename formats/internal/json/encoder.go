package json

import (
	"strconv"
	"time"

	"github.com/weir/weir/formats/internal/options"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// PlanWriting checks the options of a sink, and returns a maker of encoders.
func PlanWriting(p *spi.Planner, o spi.WriteOptions) (func() spi.Encoder, error) {
	return func() spi.Encoder { return &encoder{zone: options.Zone(p)} }, options.RefuseCellsToWrite(o)
}

type encoder struct {
	zone *time.Location
	keys [][]byte // each field's quoted name and colon
}

// Columns implements [spi.LaneEncoder].
func (*encoder) Columns() []string { return nil }

func (e *encoder) Append(dst []byte, block *record.Block, _ func(int, error)) []byte {
	for i, name := range block.Fields {
		if i == len(e.keys) {
			e.keys = append(e.keys, nil)
		}
		e.keys[i] = append(record.AppendQuoted(e.keys[i][:0], name), ':')
	}
	for row := range block.Len {
		dst = append(dst, '{')
		for i, column := range block.Columns {
			value := column[row]
			if block.Removed && block.Fields[i] == options.DeletedField {
				continue
			}
			dst = append(dst, e.keys[i]...)
			if n, ok := value.AsInt(); ok {
				dst = strconv.AppendInt(dst, n, 10)
			} else {
				dst = value.AppendJSON(dst, e.zone)
			}
			dst = append(dst, ',')
		}
		if block.Removed {
			dst = append(dst, `"`+options.DeletedField+`":true`...)
		} else if len(block.Columns) > 0 {
			dst = dst[:len(dst)-1]
		}
		dst = append(dst, '}', '\n')
	}
	return dst
}
