package kinesis

import (
	"crypto/md5"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
)

// sampleMessage is spelled out from the format's description: two keys, an explicit hash key, and two records, the
// first with a tag.
const sampleMessage = "\x0a\x05first\x0a\x06second\x12\x0242" +
	"\x1a\x0e\x08\x01\x10\x00\x1a\x03one\x22\x03\x0a\x01t" + "\x1a\x07\x08\x00\x1a\x03two"

func seal(message string) []byte {
	sum := md5.Sum([]byte(message))
	return append([]byte(aggregateMagic+message), sum[:]...)
}

// Sample returns an aggregate of the records "one" and "two".
func Sample() []byte { return seal(sampleMessage) }

// Pack returns an aggregate of records, each given as its key, its explicit hash key or "", and its data.
func Pack(records ...[3]string) []byte {
	appendField := func(dst []byte, field protowire.Number, value string) []byte {
		return protowire.AppendString(protowire.AppendTag(dst, field, protowire.BytesType), value)
	}
	var message []byte
	for i, r := range records {
		inner := []byte{0x08, byte(i)}
		if r[1] != "" {
			inner = append(inner, 0x10, byte(i))
		}
		message = appendField(appendField(message, 1, r[0]), 2, r[1])
		message = appendField(message, 3, string(appendField(inner, 3, r[2])))
	}
	return seal(string(message))
}

func deaggregate(data []byte, add func(key string, body []byte)) bool {
	packed, ok := parseAggregate(data)
	if ok {
		packed.belongsTo(hashRange{})
		packed.eachRecord(func(r userRecord) { add(string(r.key), r.body) })
	}
	return ok
}

func TestAnAggregateBelongsToAShardThatHasAllItsHashKeys(t *testing.T) {
	shard := hashRange{parseHashKey("100"), parseHashKey("200")}
	for hashKey, want := range map[string]bool{
		"99": false, "100": true, "200": true, "201": false, "": false, "-150": false, "x": false,
		"340282366920938463463374607431768211606": false, // 2^128 + 150
	} {
		packed, ok := parseAggregate(Pack([3]string{"k", "150", "a"}, [3]string{"k", hashKey, "b"}))
		if !ok || packed.belongsTo(shard) != want {
			t.Errorf("with the hash key %q, want %t", hashKey, want)
		}
	}
	if packed, ok := parseAggregate(seal("\x0a\x01k\x1a\x04\x08\x00\x10\x07")); !ok || packed.belongsTo(hashRange{}) {
		t.Error("a hash key that is not in the table is in range")
	}
}

func TestOnlyAWholeAggregateIsTakenApart(t *testing.T) {
	var got []string
	add := func(key string, body []byte) { got = append(got, key+"="+string(body)) }
	if !deaggregate(Sample(), add) || !slices.Equal(got, []string{"second=one", "first=two"}) {
		t.Errorf("got %q", got)
	}
	wrongSum := Sample()
	wrongSum[len(wrongSum)-1]++
	for name, data := range map[string][]byte{
		"plain": []byte("a line that is longer than a checksum"), "the magic alone": []byte(aggregateMagic), "a wrong sum": wrongSum,
		"cut short": seal(sampleMessage[:len(sampleMessage)-1]), "no records": seal("\x0a\x01k"),
		"a key that is not there": seal(sampleMessage + "\x1a\x02\x08\x02"),
	} {
		if got = nil; deaggregate(data, add) || got != nil {
			t.Errorf("%s gave %q", name, got)
		}
	}
}

func FuzzAggregateGivesAllOrNothing(f *testing.F) {
	f.Add(sampleMessage)
	f.Fuzz(func(t *testing.T, message string) {
		records := 0
		if taken := deaggregate(seal(message), func(string, []byte) { records++ }); taken != (records > 0) {
			t.Errorf("it gave %d records and said %t", records, taken)
		}
	})
}
