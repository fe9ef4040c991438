package kinesis

import (
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"

	"github.com/weir/weir/plugin/spi"
)

const day = 24 * time.Hour

// survives reports whether a follower, given one answer, still trusts its position some time later.
func survives(mode spi.Mode, at position, output kinesis.GetRecordsOutput, later time.Duration) bool {
	now := time.Now()
	r := &reader{env: &spi.ReceiverEnv{Mode: mode}, described: now, stream: summary{retention: day, now: now, before: now.Add(time.Second)}}
	f := &follower{reader: r, at: at}
	output.NextShardIterator = new("next")
	f.take(&page{}, &answer{GetRecordsOutput: &output})
	r.described = now.Add(-later)
	return !f.mayHaveExpired()
}

func TestAnEmptyStretchAtTheEdgeOfTheRetentionIsNoLoss(t *testing.T) {
	behind := func(lag time.Duration) kinesis.GetRecordsOutput {
		return kinesis.GetRecordsOutput{MillisBehindLatest: new(lag.Milliseconds())}
	}
	if !survives(spi.Follow, position{}, behind(day), time.Second) {
		t.Error("a quiet shard that is read from its start counts as expired")
	}
	if survives(spi.Follow, position{}, behind(day-time.Hour), 2*time.Hour) {
		t.Error("a job that the retention has overtaken does not notice")
	}
}

func TestADrainThatMeetsOnlyNewerRecordsNotesThatTheShardWasQuiet(t *testing.T) {
	at := position{Sequence: "1", Through: time.Now().Add(-20 * time.Hour)}
	answer := kinesis.GetRecordsOutput{Records: []types.Record{{ApproximateArrivalTimestamp: new(time.Now().Add(time.Minute))}}}
	if !survives(spi.Drain, at, answer, 20*time.Hour) || survives(spi.Drain, at, answer, day+time.Hour) {
		t.Error("the next run does not go by the age of the first unread record")
	}
}
