package reducers

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/weir/weir/internal/engine/operator"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
	"github.com/weir/weir/windows"
)

// Rekey turns a reducer's rows into those of a table whose key is not their identity. It is no step of its own: a sink
// names it as [spi.SinkPlan.Through], and then gets only replacements and removals by that key.
//
// Of the rows that share a key, the one of the newest window stands, and within a window the last to come. When it is
// removed, another takes its place.
type Rekey struct {
	Key []string
	// NewestOnly also removes the rows of every window but the newest.
	NewestOnly bool
	// Section, if set, names the section of the destination that takes a row of this time, such as a daily index. Each
	// section is a table of its own, and rows get its name in the field [SectionField]. It is called by several
	// goroutines at once.
	Section func(time int64) string
}

// SectionField is the last field of a row that [Rekey.Section] has placed.
const SectionField = spi.SectionField

// PlanReducer implements [operator.Reducer].
func (s *Rekey) PlanReducer(p *spi.Planner) (operator.ReducerPlan, error) {
	r := &rekeyPlan{Rekey: s, input: p.Input, once: p.Once, zone: p.Zone}
	r.keyHasWindow = p.Input.Windowed && slices.ContainsFunc(s.Key, windows.IsField)
	r.rowsLeave = !p.Once && (p.Input.Removes || slices.ContainsFunc(s.Key, func(name string) bool {
		return !p.Input.Named || !slices.Contains(p.Input.By, name) && !windows.IsField(name)
	}))
	output := spi.Stream{
		Fields: p.Input.Fields, Integers: p.Input.Integers, Numbers: p.Input.Numbers, Floats: p.Input.Floats,
		ScaleOf: p.Input.ScaleOf,
		Time:    spi.NoTime, Identified: true, By: s.Key, Named: true, Removes: !p.Once,
	}
	if s.Section != nil && output.Fields != nil {
		output.Fields = append(slices.Clone(output.Fields), SectionField)
	}
	return operator.ReducerPlan{
		Reads: [2]spi.Reads{{Required: s.Key}}, Output: output, Clock: p.Input.Time, Serial: true,
		Computes: fmt.Sprintf("by %q, newest only: %t", s.Key, s.NewestOnly),
		NewRouter: func(*operator.ReducerEnv, int) operator.Router {
			return &rekeyRouter{rekeyPlan: r, keys: operator.NewKeyReader(s.Key, p.Zone)}
		},
		NewOperator: r.open,
	}, nil
}

type rekeyPlan struct {
	*Rekey
	input        spi.Stream
	zone         *time.Location
	once         bool
	keyHasWindow bool
	// rowsLeave says that a row may be removed or change its key, so that those behind it are needed.
	rowsLeave bool
}

// rekeyRow is both a message and an entry of the state.
type rekeyRow struct {
	// removed says that the row is withdrawn, and shown that the sink has had a row of its key.
	removed, shown bool
	// end is that of the row's window, and came the arrival time at which the operator got it.
	end, came int64
	id        string
	section   string
	whole     []byte
}

func (r *rekeyRow) append(dst []byte) []byte {
	var flags byte
	if r.removed {
		flags |= 1
	}
	if r.shown {
		flags |= 2
	}
	// The id comes first, for a [rowList].
	dst = binary.AppendVarint(binary.AppendVarint(append(record.AppendBytes(dst, r.id), flags), r.end), r.came)
	return append(record.AppendBytes(dst, r.section), r.whole...)
}

func readRekeyRow(data []byte) rekeyRow {
	r := record.NewReader(data)
	id, flags := r.Text(), r.Byte()
	return rekeyRow{id: id, removed: flags&1 != 0, shown: flags&2 != 0, end: r.Varint(), came: r.Varint(), section: r.Text(), whole: r.Rest()}
}

type rekeyRouter struct {
	*rekeyPlan
	keys           *operator.KeyReader
	shape, payload []byte
}

func (r *rekeyRouter) Route(in *record.Block, out operator.Shuffle) {
	fields := in.Fields
	if r.Section != nil {
		fields = append(slices.Clone(fields), SectionField)
	}
	r.shape = appendShape(r.shape[:0], fields)
	row := rekeyRow{removed: in.Removed, end: math.MinInt64}
	for i, key := range r.keys.Read(in) {
		if in.IDs != nil {
			row.id = in.IDs[i]
		}
		if r.input.Windowed {
			row.end = in.Times[i] + 1
		}
		if r.Section != nil && in.Times != nil && (i == 0 || in.Times[i] != in.Times[i-1]) {
			row.section = r.Section(in.Times[i])
		}
		if r.payload = row.append(r.payload[:0]); !in.Removed {
			if r.payload = appendWholeRow(r.payload, r.shape, in, i); r.Section != nil {
				r.payload = record.AppendValue(r.payload, record.Text(row.section))
			}
		}
		out.Send(operator.NewKey(key), r.payload)
	}
}

func (*rekeyRouter) Flush(operator.Shuffle) {}
