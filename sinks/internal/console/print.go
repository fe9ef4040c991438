package console

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// PlanPrint returns the plan of a sink that shows at most limit rows under each heading.
func PlanPrint(p *spi.Planner, limit *int) (spi.SinkPlan, error) {
	return spi.SinkPlan{
		Destination: standardOutput,
		Promise:     spi.AtLeastOnce, IgnoresIDs: true, Reach: spi.Console,
		Open: func(_ context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			out, err := openConsole(env)
			if err != nil {
				return nil, err
			}
			return &printer{out: out, zone: p.Zone, limit: *limit, sections: map[int64]*section{}}, nil
		},
	}, nil
}

type printer struct {
	out   *console
	zone  *time.Location
	limit int

	// sections has what is held of the batch, by the time in its heading.
	sections map[int64]*section
	// begun says that a flush has shown part of the batch, which is therefore not empty.
	begun   bool
	durable uint64
	scratch []byte
}

// section is what stands under one heading.
type section struct {
	text []byte
	rows int
}

func (w *printer) Write(_ context.Context, d *spi.Delivery) (spi.Receipt, error) {
	if w.out.hasShown(d) {
		w.begun, w.durable = !d.EndsBatch, d.Sequence
		return spi.Receipt{Durable: w.durable}, nil
	}
	for _, block := range d.Blocks {
		w.hold(block, d.Time)
	}
	if d.EndsBatch && !w.begun && len(w.sections) == 0 {
		w.sectionAt(d.Time)
	}
	if d.EndsBatch || d.Flush {
		w.begun = !d.EndsBatch && (w.begun || len(w.sections) > 0)
		if err := w.out.show(d.Sequence, w.render()); err != nil {
			return spi.Receipt{}, err
		}
		clear(w.sections)
	}
	if len(w.sections) == 0 {
		w.durable = d.Sequence
	}
	return spi.Receipt{Durable: w.durable}, nil
}

func (w *printer) Close() error { return nil }

func (w *printer) sectionAt(unixNanos int64) *section {
	millis := time.Unix(0, unixNanos).UnixMilli()
	if w.sections[millis] == nil {
		w.sections[millis] = &section{}
	}
	return w.sections[millis]
}

func (w *printer) hold(block *record.Block, batchEnd int64) {
	windowed := block.Starts != nil
	var shown [][]record.Value
	for i, name := range block.Fields {
		if !windowed || !windows.IsField(name) {
			shown = append(shown, block.Columns[i])
		}
	}
	var under *section
	for row := range block.Len {
		switch {
		case windowed && (row == 0 || block.Times[row] != block.Times[row-1]):
			under = w.sectionAt(block.Times[row] + 1)
		case row == 0:
			under = w.sectionAt(batchEnd)
		}
		switch under.rows++; {
		case under.rows <= w.limit:
			under.text = w.appendRow(under.text, shown, row, block.Removed)
		case under.rows == w.limit+1:
			under.text = append(under.text, "...\n"...)
		}
	}
}

func (w *printer) appendRow(dst []byte, columns [][]record.Value, row int, removed bool) []byte {
	if removed {
		dst = append(dst, '-')
	}
	if len(columns) == 1 {
		return append(w.appendValue(dst, columns[0][row]), '\n')
	}
	dst = append(dst, '(')
	for i, column := range columns {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = w.appendValue(dst, column[row])
	}
	return append(dst, ")\n"...)
}

// appendValue escapes whatever a terminal would obey instead of showing.
func (w *printer) appendValue(dst []byte, v record.Value) []byte {
	if v.IsNull() {
		return append(dst, "null"...)
	}
	w.scratch = v.AppendText(w.scratch[:0], w.zone)
	for _, r := range record.View(w.scratch) {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			quoted := strconv.QuoteRuneToASCII(r)
			dst = append(dst, quoted[1:len(quoted)-1]...)
		} else {
			dst = utf8.AppendRune(dst, r)
		}
	}
	return dst
}

func (w *printer) render() []byte {
	const rule = "-------------------------------------------"
	var text []byte
	for _, millis := range slices.Sorted(maps.Keys(w.sections)) {
		text = fmt.Appendf(text, "%s\nTime: %d ms\n%s\n%s\n", rule, millis, rule, w.sections[millis].text)
	}
	return text
}
