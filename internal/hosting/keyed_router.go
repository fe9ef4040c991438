package hosting

import (
	"encoding/binary"
	"slices"

	"github.com/weir/weir/internal/engine/keyed"
	"github.com/weir/weir/record"
)

// keyedRouter sends each operator its share of a block as one message: the rows' provenance, the rows as the plugin
// will get them, and for each row its key's hash, text and kinds.
type keyedRouter struct {
	*keyedPlan
	keys   *keyed.KeyReader
	hashes []uint32
	// owners has the owner of each key group, and shares the rows of each owner.
	owners []uint8
	shares [keyed.KeyGroups][]int32
	// needed is the input without the fields that the plugin does not read, and share is one owner's rows of it.
	needed, share record.Block
	part, payload []byte
}

func (r *keyedRouter) Route(in *record.Block, out keyed.Shuffle) {
	shuffle := out.(keyed.BlockShuffle)
	for group := len(r.owners); group < keyed.KeyGroups; group++ {
		r.owners = append(r.owners, shuffle.Owner(uint8(group)))
	}
	keys := r.keys.Read(in)
	r.hashes = r.hashes[:0]
	for row, text := range keys {
		key := keyed.NewKey(text)
		share := &r.shares[r.owners[key.Group()]]
		*share = append(*share, int32(row))
		r.hashes = append(r.hashes, key.Hash)
	}
	r.project(in)
	for owner, rows := range &r.shares {
		if len(rows) == 0 {
			continue
		}
		r.part = shuffle.AppendProvenances(r.part[:0], rows)
		payload := record.AppendBytes(r.payload[:0], r.part)
		r.share.Take(&r.needed, rows)
		r.part = record.AppendBlock(r.part[:0], &r.share)
		payload = record.AppendBytes(payload, r.part)
		for _, row := range rows {
			payload = record.AppendBytes(binary.LittleEndian.AppendUint32(payload, r.hashes[row]), keys[row])
			for _, column := range r.keys.Columns {
				payload = append(payload, byte(keyed.KeyKind(column[row])))
			}
		}
		out.Send(keyed.KeyIn(uint8(owner), ""), payload)
		r.payload = payload
		r.shares[owner] = rows[:0]
	}
}

// project leaves out the fields that the plugin does not read.
func (r *keyedRouter) project(in *record.Block) {
	b := &r.needed
	b.Len = in.Len
	b.Times = in.Times
	b.Fields = b.Fields[:0]
	b.Columns = b.Columns[:0]
	for i, name := range in.Fields {
		reaches := func(path string) bool { return record.Within(path, name) }
		if r.Reads == nil || slices.ContainsFunc(r.Reads, reaches) {
			b.Fields = append(b.Fields, name)
			b.Columns = append(b.Columns, in.Columns[i])
		}
	}
}

func (*keyedRouter) Flush(keyed.Shuffle) {}
