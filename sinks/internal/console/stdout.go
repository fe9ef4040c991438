package console

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// PlanStdout returns the plan of a sink that writes every row in a format.
func PlanStdout(p *spi.Planner, options spi.WriteOptions) (spi.SinkPlan, error) {
	writing, err := options.Plan(p)
	if err != nil {
		return spi.SinkPlan{}, err
	}
	columns := fmt.Sprintf("%q %t", p.Input.Fields, p.Input.Removes)
	return spi.SinkPlan{
		Destination: standardOutput,
		Promise:     spi.AtLeastOnce, IgnoresIDs: true, Reach: spi.Console,
		Open: func(_ context.Context, env *spi.SinkEnv) (spi.Writer, error) {
			out, err := openConsole(env)
			if err != nil {
				return nil, err
			}
			return &stdoutWriter{out: out, encoder: writing.NewEncoder(), opening: openingOf(env, columns)}, nil
		},
	}, nil
}

type stdoutWriter struct {
	out     *console
	encoder spi.Encoder
	buffer  []byte
	// opening is nil unless the output is kept. resumed says that the encoder knows how the output began.
	opening *opening
	resumed bool
}

// opening is the sink's note of how a kept output began. An encoder that goes on with the output after a restart is
// given this row first, so that it has the same columns and writes no second header or byte order mark.
type opening struct {
	Output string `json:"output"`
	// Columns spells out what the plan says of them. Other columns, as when one for removals is added, need a new header.
	Columns string `json:"columns"`
	// Sequence is that of the first delivery that gave any text, and Block has the first row of that text.
	Sequence uint64 `json:"sequence"`
	Block    []byte `json:"block"`
}

func openingOf(env *spi.SinkEnv, columns string) *opening {
	if env.Kept == nil {
		return nil
	}
	var noted opening
	if json.Unmarshal(env.Note, &noted) != nil || noted.Output != env.Kept.Name() || noted.Columns != columns {
		return &opening{Output: env.Kept.Name(), Columns: columns}
	}
	return &noted
}

func (w *stdoutWriter) Write(ctx context.Context, d *spi.Delivery) (spi.Receipt, error) {
	w.resume(d)
	receipt := spi.Receipt{Durable: d.Sequence}
	opens := w.opening != nil && w.opening.Sequence == 0
	w.buffer = w.buffer[:0]
	// A delivery that has been shown is encoded again all the same, since its refusals may not be recorded yet.
	for i, block := range d.Blocks {
		isFirst, refusedBefore := len(w.buffer) == 0, len(receipt.Refused)
		w.buffer = w.encoder.Append(w.buffer, block, func(row int, reason error) {
			receipt.Refused = append(receipt.Refused, spi.RefusedRow{Block: i, Row: row, Reason: reason})
		})
		if opens && isFirst && len(w.buffer) > 0 {
			w.opening.keepRow(block, receipt.Refused[refusedBefore:])
		}
	}
	if opens && len(w.buffer) > 0 {
		w.opening.Sequence = d.Sequence
		note, _ := json.Marshal(w.opening) // it has only text and numbers
		if err := w.out.env.Commit(ctx, w.out.env.Durable, note); err != nil {
			return spi.Receipt{}, err
		}
	}
	if w.out.hasShown(d) {
		return receipt, nil
	}
	if err := w.out.show(d.Sequence, w.buffer); err != nil {
		return spi.Receipt{}, err
	}
	return receipt, nil
}

// resume brings a new encoder to where the output stands, unless the delivery that opened the output comes again.
func (w *stdoutWriter) resume(d *spi.Delivery) {
	if w.resumed || w.opening == nil || len(d.Blocks) == 0 {
		return
	}
	w.resumed = true
	if w.opening.Sequence == 0 || d.Sequence <= w.opening.Sequence {
		return
	}
	var block record.Block
	reader := record.NewReader(w.opening.Block)
	reader.Block(&block)
	w.buffer = w.encoder.Append(w.buffer[:0], &block, func(int, error) {})
}

// keepRow keeps the first row of a block that was not refused, or failing that its last.
func (o *opening) keepRow(block *record.Block, refused []spi.RefusedRow) {
	row := 0
	for row < block.Len-1 && row < len(refused) && refused[row].Row == row {
		row++
	}
	var one record.Block
	one.Take(block, []int32{int32(row)}[:min(1, block.Len)])
	o.Block = record.AppendBlock(nil, &one)
}

func (w *stdoutWriter) Close() error { return nil }
