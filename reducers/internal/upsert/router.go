package upsert

import (
	"encoding/binary"
	"math"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
	"github.com/weir/weir/reducers/internal/codec"
)

// row is both a message and an entry of the state.
type row struct {
	retracted bool
	// emitted is true if the sink has had a row of this key.
	emitted bool
	// isNotice is true for a message that is no row. See notice.go.
	isNotice bool
	// end is that of the row's window, and arrived the arrival time at which the operator got the row.
	end, arrived int64
	id           string
	section      string
	data         []byte // the shape and the values; empty in a retraction
}

// The flags of an encoded row, which are stored.
const (
	flagRetracted = 1 << iota
	flagEmitted
	flagNotice
)

func (r *row) append(dst []byte) []byte {
	var flags byte
	if r.retracted {
		flags |= flagRetracted
	}
	if r.emitted {
		flags |= flagEmitted
	}
	if r.isNotice {
		flags |= flagNotice
	}
	dst = record.AppendBytes(dst, r.id) // a list of standbys needs the ID first
	dst = append(dst, flags)
	dst = binary.AppendVarint(dst, r.end)
	dst = binary.AppendVarint(dst, r.arrived)
	dst = record.AppendBytes(dst, r.section)
	return append(dst, r.data...)
}

func readRow(encoded []byte) row {
	in := record.NewReader(encoded)
	id := in.Text()
	flags := in.Byte()
	return row{
		id:        id,
		retracted: flags&flagRetracted != 0,
		emitted:   flags&flagEmitted != 0,
		isNotice:  flags&flagNotice != 0,
		end:       in.Varint(),
		arrived:   in.Varint(),
		section:   in.Text(),
		data:      in.Rest(),
	}
}

// router sends each row to its key in the table.
type router struct {
	*plan
	keys           *keyed.KeyReader
	notices        notices
	shape, payload []byte
}

func (u *plan) newRouter(*keyed.ReducerEnv, int) keyed.Router {
	return &router{plan: u, keys: keyed.NewKeyReader(u.Key, u.zone)}
}

func (r *router) Route(in *record.Block, out keyed.Shuffle) {
	r.shape = codec.AppendShape(r.shape[:0], r.withSection(in.Fields))
	header := row{retracted: in.Removed, end: math.MinInt64}
	for i, key := range r.keys.Read(in) {
		if in.IDs != nil {
			header.id = in.IDs[i]
		}
		if r.input.Windowed {
			header.end = in.Times[i] + 1
		}
		if r.Section != nil && in.Times != nil && (i == 0 || in.Times[i] != in.Times[i-1]) {
			header.section = r.Section(in.Times[i])
		}
		r.payload = header.append(r.payload[:0])
		if !in.Removed {
			r.payload = codec.AppendRow(r.payload, r.shape, in, i)
			if r.Section != nil {
				r.payload = record.AppendValue(r.payload, record.Text(header.section))
			}
		}
		out.Send(keyed.NewKey(key), r.payload)
		if r.needsNotices {
			r.note(&header)
		}
	}
}
