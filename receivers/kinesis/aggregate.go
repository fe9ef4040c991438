package kinesis

import (
	"bytes"
	"crypto/md5"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/weir/weir/record"
)

// The Kinesis Producer Library packs many records into one: a magic number, a protobuf message, and its MD5.
const (
	aggregateMagic = "\xF3\x89\x9A\xC2"

	// The fields of the message.
	keyTableField, hashKeyTableField, recordsField protowire.Number = 1, 2, 3
	// The fields of each of its records.
	keyIndexField, hashKeyIndexField, dataField protowire.Number = 1, 2, 3
)

// aggregate is a well-formed message of one record or more.
type aggregate struct {
	message []byte
	keys    [][]byte
	// hashKeys has nil for those that are no hash key.
	hashKeys []*hashKey
}

// userRecord is one of an aggregate's records.
type userRecord struct {
	key, body []byte
	// explicit says that the producer chose the hash key, which is then at hashKeyIndex.
	explicit     bool
	hashKeyIndex uint64
}

// parseAggregate returns false for anything but a whole aggregate.
func parseAggregate(data []byte) (a aggregate, ok bool) {
	message, marked := bytes.CutPrefix(data, []byte(aggregateMagic))
	if !marked || len(message) <= md5.Size {
		return a, false
	}
	a.message = message[:len(message)-md5.Size]
	if md5.Sum(a.message) != [md5.Size]byte(message[len(a.message):]) {
		return a, false
	}
	eachField(a.message, func(field protowire.Number, _ uint64, value []byte) bool {
		switch field {
		case keyTableField:
			a.keys = append(a.keys, value)
		case hashKeyTableField:
			a.hashKeys = append(a.hashKeys, parseHashKey(record.View(value)))
		}
		return true
	})
	return a, a.eachRecord(func(userRecord) {})
}

// belongsTo reports whether every record's hash key is in a shard's range.
//
// The KPL packs records for the shard that it expects. If a reshard sends the aggregate to another, it sends the records
// again, and counts on readers to drop the aggregate. The KCL drops all of it for one record that is out of range.
func (a aggregate) belongsTo(shard hashRange) bool {
	all := true
	a.eachRecord(func(r userRecord) {
		switch {
		case !r.explicit:
			all = all && shard.has(md5.Sum(r.key))
		case r.hashKeyIndex < uint64(len(a.hashKeys)) && a.hashKeys[r.hashKeyIndex] != nil:
			all = all && shard.has(*a.hashKeys[r.hashKeyIndex])
		default:
			all = false
		}
	})
	return all
}

// eachRecord reports whether there are records, and all are well formed.
func (a aggregate) eachRecord(visit func(userRecord)) bool {
	found := false
	return eachField(a.message, func(field protowire.Number, _ uint64, inner []byte) bool {
		if field != recordsField {
			return true
		}
		var r userRecord
		var keyIndex uint64
		whole := eachField(inner, func(field protowire.Number, number uint64, value []byte) bool {
			switch field {
			case keyIndexField:
				keyIndex = number
			case hashKeyIndexField:
				r.explicit, r.hashKeyIndex = true, number
			case dataField:
				r.body = value
			}
			return true
		})
		found = whole && keyIndex < uint64(len(a.keys))
		if found {
			r.key = a.keys[keyIndex]
			visit(r)
		}
		return found
	}) && found
}

// eachField reports whether a message is well formed, and visit took all its fields.
func eachField(message []byte, visit func(field protowire.Number, number uint64, value []byte) bool) bool {
	for len(message) > 0 {
		field, kind, size := protowire.ConsumeTag(message)
		if size < 0 {
			return false
		}
		var number uint64
		var value []byte
		switch message = message[size:]; kind {
		case protowire.VarintType:
			number, size = protowire.ConsumeVarint(message)
		case protowire.BytesType:
			value, size = protowire.ConsumeBytes(message)
		default:
			size = protowire.ConsumeFieldValue(field, kind, message)
		}
		if size < 0 || !visit(field, number, value) {
			return false
		}
		message = message[size:]
	}
	return true
}
