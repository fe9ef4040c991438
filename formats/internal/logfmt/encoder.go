package logfmt

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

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
	text []byte
}

// Columns implements [spi.LaneEncoder].
func (*encoder) Columns() []string { return nil }

func (e *encoder) Append(dst []byte, block *record.Block, reject func(row int, reason error)) []byte {
	badName := slices.IndexFunc(block.Fields, isNoWord)
	for row := range block.Len {
		if badName >= 0 {
			reject(row, fmt.Errorf("%q cannot be a key in logfmt; rename the field", block.Fields[badName]))
			continue
		}
		start := len(dst)
		for i, column := range block.Columns {
			if !column[row].IsMissing() {
				dst = e.appendPair(dst, block.Fields[i], column[row])
			}
		}
		if block.Removed {
			dst = e.appendPair(dst, options.DeletedField, record.Bool(true))
		}
		if len(dst) == start {
			reject(row, errNoPairs)
			continue
		}
		dst[len(dst)-1] = '\n'
	}
	return dst
}

// appendPair appends a pair and a space.
func (e *encoder) appendPair(dst []byte, name string, value record.Value) []byte {
	dst = append(append(dst, name...), '=')
	e.text = value.AppendText(e.text[:0], e.zone)
	if text := record.View(e.text); !value.IsNull() && isNoWord(text) {
		dst = record.AppendQuoted(dst, text)
	} else {
		dst = append(dst, text...)
	}
	return append(dst, ' ')
}

// isNoWord reports whether a text cannot stand without quotes.
func isNoWord(text string) bool {
	return text == "" || strings.ContainsFunc(text, func(r rune) bool {
		return r == '=' || r == '"' || unicode.IsSpace(r) || unicode.IsControl(r)
	})
}
