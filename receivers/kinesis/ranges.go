package kinesis

import (
	"context"
	"sync"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"github.com/aws/smithy-go"
	"github.com/fxamacker/cbor/v2"

	"github.com/weir/weir/internal/clients/aws"
	"github.com/weir/weir/plugin/spi"
)

// In a cluster, one reader still follows all shards, since a shard must wait for its parents. But it has each page of a
// busy shard fetched and unpacked as an [spi.Range], on the node that will map the records. Only a digest comes back.
// An iterator can be used again, so the follower asks for itself whenever that fails, or it must see the records.

// busyPageBytes is the size of a page after which a shard's next page is worth another node's connection.
const busyPageBytes = 64 << 10

// pageRequest asks for the page at an iterator.
type pageRequest struct {
	Iterator, Shard   string
	FirstKey, LastKey *hashKey
	Projection        spi.Projection
}

// pageDigest is what a follower needs to know of a page.
type pageDigest struct {
	// ThrottleCode and ThrottleText are set, and nothing else is, if the service has asked for patience.
	ThrottleCode, ThrottleText string

	NextIterator *string
	MillisBehind *int64
	Size         pageSize
	// LastSequence and LastArrival are the last record's, and LatestArrival is the greatest. Times are Unix nanoseconds.
	LastSequence               string
	LastArrival, LatestArrival int64
}

// rangeReader serves [spi.ReceiverPlan.ReadRange] on one node. It connects when it is first asked.
type rangeReader struct {
	settings
	mu        sync.Mutex
	connected service
}

func (r *rangeReader) connect(ctx context.Context) (_ service, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.connected.client == nil {
		r.connected, err = connect(ctx, r.settings)
	}
	return r.connected, err
}

func (r *rangeReader) read(ctx context.Context, encoded []byte, chunk *spi.Chunk) ([]byte, error) {
	var request pageRequest
	if err := cbor.Unmarshal(encoded, &request); err != nil {
		return nil, err
	}
	stream, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	got, err := stream.getPage(ctx, &request.Iterator)
	if isThrottled(err) {
		return cbor.Marshal(pageDigest{ThrottleCode: aws.Code(err), ThrottleText: err.Error()})
	}
	if err != nil {
		return nil, err
	}
	digest := pageDigest{NextIterator: got.NextShardIterator, MillisBehind: got.MillisBehindLatest, Size: got.size}
	unpacker := newUnpacker(r.settings, request.Projection)
	for i := range got.Records {
		next := &got.Records[i]
		unpacker.add(chunk, request.Shard, hashRange{first: request.FirstKey, last: request.LastKey}, next)
		digest.LastSequence = sdk.ToString(next.SequenceNumber)
		digest.LastArrival = arrival(*next).UnixNano()
		digest.LatestArrival = max(digest.LatestArrival, digest.LastArrival)
	}
	return cbor.Marshal(digest)
}

// wantsRange reports whether the next page is for any node to fetch. A proof takes a look at the first record.
func (f *follower) wantsRange() bool { return f.ranges != nil && f.isBusy && !f.proving }

// getRange has the next page fetched as a range. It returns neither an answer nor an error if the follower must ask
// for itself.
func (f *follower) getRange(ctx context.Context) (*answer, error) {
	request, err := cbor.Marshal(pageRequest{
		Iterator: *f.iterator, Shard: f.shard, FirstKey: f.hashKeys.first, LastKey: f.hashKeys.last,
		Projection: f.env.Projection,
	})
	if err != nil {
		return nil, err
	}
	started := f.ranges.Start(request)
	var digest pageDigest
	hasFailed := cbor.Unmarshal(started.Wait(ctx), &digest) != nil
	passesEnd := f.env.Mode != spi.Follow && digest.LatestArrival >= f.stream.before.UnixNano()
	if hasFailed || passesEnd || digest.Size.Records == 0 {
		started.Discard()
	}
	switch {
	case hasFailed || passesEnd:
		return nil, nil
	case digest.ThrottleCode != "":
		return nil, &smithy.GenericAPIError{Code: digest.ThrottleCode, Message: digest.ThrottleText}
	}
	got := &answer{
		GetRecordsOutput: &kinesis.GetRecordsOutput{NextShardIterator: digest.NextIterator, MillisBehindLatest: digest.MillisBehind},
		size:             digest.Size,
	}
	if digest.Size.Records > 0 {
		arrived := time.Unix(0, digest.LastArrival).UTC()
		got.Records = []types.Record{{SequenceNumber: &digest.LastSequence, ApproximateArrivalTimestamp: &arrived}}
		got.unpacked = started
	}
	return got, nil
}
