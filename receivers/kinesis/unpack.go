package kinesis

import (
	"bytes"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/plugin/framing"
	"github.com/weir/weir/plugin/spi"
	"github.com/weir/weir/record"
)

// unpacker puts a stream's records into chunks, and takes its aggregates apart.
type unpacker struct {
	packer    *framing.Packer
	stream    string
	meta      bool
	maxRecord int
}

func newUnpacker(planned settings, projection spi.Projection) unpacker {
	return unpacker{
		packer: framing.NewPacker(planned.reading, projection), stream: planned.shortName(), meta: planned.Meta,
		maxRecord: int(planned.reading.Options.MaxRecord),
	}
}

// add adds one record of a shard that has some hash keys.
func (u unpacker) add(chunk *spi.Chunk, shard string, hashKeys hashRange, r *types.Record) {
	add := func(key string, body []byte) {
		if !u.meta {
			u.packer.Add(chunk, 0, body)
			return
		}
		u.packer.Add(chunk, 0, body, record.Text(u.stream), record.Text(shard),
			record.Text(sdk.ToString(r.SequenceNumber)), record.Text(key), record.Time(arrival(*r).UnixNano()))
	}
	switch packed, isAggregate := parseAggregate(r.Data); {
	case !isAggregate:
		add(sdk.ToString(r.PartitionKey), r.Data)
	case packed.belongsTo(hashKeys):
		packed.eachRecord(func(user userRecord) { add(record.View(user.key), user.body) })
	default:
		u.refuse(chunk, packed, sdk.ToString(r.SequenceNumber))
	}
}

// refuse makes a dead letter of each record of an aggregate that is in the wrong shard. Not every producer sends them again.
func (u unpacker) refuse(chunk *spi.Chunk, packed aggregate, sequence string) {
	reason := "the aggregate " + sequence + " has keys of another shard; the KPL sends such records again after a reshard, " +
		"and any other producer must pack only one shard's keys together"
	packed.eachRecord(func(user userRecord) {
		start := user.body[:min(len(user.body), u.maxRecord)]
		chunk.Refused = append(chunk.Refused, spi.Refused{Bytes: bytes.Clone(start), Reason: reason})
	})
}
