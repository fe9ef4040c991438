package flumeagent

import (
	"crypto/md5"

	"github.com/twmb/avro"
)

// protocol is as much of Flume's as [Call] uses.
const protocol = `{"protocol":"AvroSourceProtocol","namespace":"org.apache.flume.source.avro","types":[` +
	`{"type":"enum","name":"Status","symbols":["OK","FAILED","UNKNOWN"]},{"type":"record","name":"AvroFlumeEvent","fields":[` +
	`{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}],"messages":{"appendBatch":{` +
	`"request":[{"name":"events","type":{"type":"array","items":"AvroFlumeEvent"}}],"response":"Status"}}}`

const eventsSchema = `{"type":"array","items":{"type":"record","name":"Event","fields":[
	{"name":"headers","type":{"type":"map","values":"string"}},{"name":"body","type":"bytes"}]}}`

var (
	handshakeSchema = avro.MustParse(`{"type":"record","name":"HandshakeRequest","fields":[
		{"name":"clientHash","type":{"type":"fixed","name":"MD5","size":16}},
		{"name":"clientProtocol","type":["null","string"]},
		{"name":"serverHash","type":"MD5"},
		{"name":"meta","type":["null",{"type":"map","values":"bytes"}]}]}`)
	// A call's arguments follow its header.
	headerSchema = avro.MustParse(`{"type":"record","name":"CallHeader","fields":[
		{"name":"meta","type":{"type":"map","values":"bytes"}},{"name":"message","type":"string"}]}`)
	batchSchema = avro.MustParse(`{"type":"record","name":"EventBatch","fields":[
		{"name":"errorMsg","type":"string"},{"name":"sequenceNumber","type":"string"},
		{"name":"events","type":` + eventsSchema + `}]}`)

	eventsArgument = avro.MustParse(eventsSchema)
	intArgument    = avro.MustParse(`"int"`)
	stringArgument = avro.MustParse(`"string"`)
)

type callHeader struct {
	Meta    map[string][]byte `avro:"meta"`
	Message string            `avro:"message"`
}

// Batch is a [SparkSink]'s answer to getEventBatch.
type Batch struct {
	Problem  string  `avro:"errorMsg"`
	Sequence string  `avro:"sequenceNumber"`
	Events   []Event `avro:"events"`
}

// encode panics if the value does not match the schema, which is a mistake in this package.
func encode(dst []byte, schema *avro.Schema, value any) []byte {
	dst, err := schema.AppendEncode(dst, value)
	if err != nil {
		panic(err)
	}
	return dst
}

// Handshake returns what comes before a connection's first call. It spells the protocol out, since a real source
// ignores a call from a client whose hash it does not know. The server's hash is a guess.
func Handshake() []byte {
	hash := md5.Sum([]byte(protocol))
	return encode(nil, handshakeSchema, avro.ArrayRecord{hash, protocol, hash, nil})
}

// Call encodes a call of appendBatch, after a handshake if it is a connection's first.
func Call(first bool, events []Event) []byte {
	var call []byte
	if first {
		call = Handshake()
	}
	call = encode(call, headerSchema, callHeader{Message: "appendBatch"})
	return encode(call, eventsArgument, events)
}

// ReadCall decodes a call of appendBatch that has no handshake.
func ReadCall(call []byte) (events []Event, err error) {
	arguments, err := headerSchema.Decode(call, new(callHeader))
	if err == nil {
		_, err = eventsArgument.Decode(arguments, &events)
	}
	return events, err
}

// ReadBatch decodes the value in an answer to getEventBatch.
func ReadBatch(value []byte) (batch Batch, err error) {
	_, err = batchSchema.Decode(value, &batch)
	return batch, err
}
