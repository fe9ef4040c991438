package kinesis

import (
	"context"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/kinesis"
	"github.com/aws/aws-sdk-go-v2/service/kinesis/types"
	"golang.org/x/time/rate"

	"github.com/weir/weir/internal/clients/aws"
	"github.com/weir/weir/internal/wait"
	"github.com/weir/weir/plugin/spi"
)

const (
	// callsPerSecond is the service's limit for a shard.
	callsPerSecond = 5
	// pagesAtOnce bounds, for each node, the answers that are in flight or waiting to be read. Each is up to 10 MiB.
	pagesAtOnce = 6
	// horizonMargin is how far inside the retention an empty stretch must end to be worth noting. A shard with no old
	// records starts at the very edge, which passes at once and loses nothing.
	horizonMargin = 10 * time.Minute
)

// position is where reading goes on in a shard, whose id is the split's name.
type position struct {
	// Sequence is that of the last record read.
	Sequence string `json:"sequence,omitempty"`
	// Through is a time before which no unread record arrived. It is zero while any might have.
	Through time.Time `json:"through,omitzero"`
	// Ended says that the shard is closed and read to its end.
	Ended bool `json:"ended,omitempty"`
}

// page is one answer for a shard, or the error that ends its follower.
type page struct {
	shard    string
	hashKeys hashRange
	records  []types.Record
	// unpacked is the answer's, until it is taken.
	unpacked spi.Range
	err      error
	// through is for the position after the records.
	through time.Time
	// behind says that there may be more, ended that there never will be, and last that this run reads no more.
	behind, ended, last bool
	// expiredAfter, if set, is the time after which records may have expired unread.
	expiredAfter time.Time
}

func (p *page) discard() {
	if p.unpacked != nil {
		p.unpacked.Discard()
	}
}

// follower asks for the records of one shard.
//
// The service does not say when records expire unread: it just goes on with the oldest that it has. So whenever the
// position is older than the retention, the follower asks for the last record read once more. While that is there,
// so are all that follow it.
type follower struct {
	*reader
	shard    string
	hashKeys hashRange
	closed   bool
	at       position
	iterator *string
	pace     *rate.Limiter
	// proving says that the next record should be the last one read, and proved that it was.
	proving, proved bool
	// isBusy says that the last page was large.
	isBusy bool
}

func (f *follower) run(ctx context.Context) {
	for {
		p := f.next(ctx)
		select {
		case f.pages <- p:
		case <-ctx.Done():
			p.discard()
			return
		}
		if p.err != nil || p.last {
			return
		}
		if !p.behind {
			wait.For(ctx, f.Poll)
		}
	}
}

// next returns the next page. Unless that is an error, it holds one of the reader's slots.
func (f *follower) next(ctx context.Context) page {
	for renewed := false; ; renewed = true {
		p := page{shard: f.shard, hashKeys: f.hashKeys}
		if f.mayHaveExpired() && !f.proving && !f.proved {
			if f.at.Sequence == "" {
				p.expiredAfter, f.at.Through = f.at.Through, time.Time{}
			} else {
				f.iterator, f.proving = nil, true
			}
		}
		answer, err := f.getRecords(ctx)
		if aws.Code(err) == "ExpiredIteratorException" && !renewed && p.expiredAfter.IsZero() {
			f.iterator = nil // it lasts 5 minutes, and a slow job may not ask that soon
			continue
		}
		if p.err = err; err == nil {
			f.take(&p, answer)
		}
		return p
	}
}

func (f *follower) mayHaveExpired() bool {
	return !f.at.Through.IsZero() && f.at.Through.Before(f.now().Add(-f.stream.retention))
}

func (f *follower) getRecords(ctx context.Context) (*answer, error) {
	if f.iterator == nil {
		input := &kinesis.GetShardIteratorInput{StreamName: f.name, StreamARN: f.arn, ShardId: &f.shard}
		switch {
		case f.proving:
			input.ShardIteratorType, input.StartingSequenceNumber = types.ShardIteratorTypeAtSequenceNumber, new(f.at.Sequence)
		case f.at.Sequence != "":
			input.ShardIteratorType, input.StartingSequenceNumber = types.ShardIteratorTypeAfterSequenceNumber, new(f.at.Sequence)
		case !f.origin.From.IsZero():
			input.ShardIteratorType, input.Timestamp = types.ShardIteratorTypeAtTimestamp, &f.origin.From
		default:
			input.ShardIteratorType = types.ShardIteratorTypeTrimHorizon
		}
		found, err := call(ctx, func(ctx context.Context) (*kinesis.GetShardIteratorOutput, error) {
			return f.client.GetShardIterator(ctx, input)
		})
		if err != nil {
			return nil, err
		}
		if f.iterator = found.ShardIterator; f.iterator == nil {
			// The shard is closed, and has nothing more.
			return &answer{GetRecordsOutput: new(kinesis.GetRecordsOutput)}, f.takeSlot(ctx)
		}
	}
	return call(ctx, func(context.Context) (*answer, error) {
		if err := f.pace.Wait(ctx); err != nil {
			return nil, err
		}
		// Waiting for a slow job is no part of the request's time.
		if err := f.takeSlot(ctx); err != nil {
			return nil, err
		}
		got, err := f.ask(ctx)
		if err != nil {
			<-f.slots
		}
		return got, err
	})
}

// ask gets the page at the iterator, as a range where that pays.
func (f *follower) ask(ctx context.Context) (*answer, error) {
	if !f.wantsRange() {
		return f.getPage(ctx, f.iterator)
	}
	got, err := f.getRange(ctx)
	if got != nil || err != nil {
		return got, err
	}
	if err := f.pace.Wait(ctx); err != nil {
		return nil, err
	}
	return f.getPage(ctx, f.iterator)
}

func (f *follower) takeSlot(ctx context.Context) error {
	select {
	case f.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (f *follower) take(p *page, answer *answer) {
	p.unpacked = answer.unpacked
	f.isBusy = answer.size.Bytes >= busyPageBytes
	records, lag := answer.Records, time.Duration(sdk.ToInt64(answer.MillisBehindLatest))*time.Millisecond
	f.iterator, p.ended = answer.NextShardIterator, answer.NextShardIterator == nil
	// Only an empty answer with no lag is sure to be at the tip. Empty ones also come from stretches with no records.
	atTip := len(records) == 0 && lag == 0 && !f.closed
	p.behind = !atTip && !p.ended
	// A job that follows will ask again anyway, and need not spend a call on making sure.
	if f.env.Mode == spi.Follow && lag == 0 && !f.closed && answer.size.isSmall() {
		p.behind = false
	}

	if f.proving && (len(records) > 0 || atTip || p.ended) {
		if f.proving = false; len(records) > 0 && sdk.ToString(records[0].SequenceNumber) == f.at.Sequence {
			records, f.proved = records[1:], true
		} else {
			p.expiredAfter, f.at.Through = f.at.Through, time.Time{}
		}
	}
	var unread time.Time // when the first record that this run leaves arrived
	if f.env.Mode != spi.Follow {
		for i, r := range records {
			if p.last = !arrival(r).Before(f.stream.before); p.last {
				records, p.ended, unread = records[:i], false, arrival(r)
				break
			}
		}
		p.last = p.last || atTip
	}
	if n := len(records); n > 0 {
		f.at, f.proved = position{Sequence: sdk.ToString(records[n-1].SequenceNumber), Through: arrival(records[n-1])}, false
	} else if atTip {
		f.at.Through, f.proved = f.now(), false
	} else if passed := f.now().Add(-lag); !f.closed && !f.proving && !p.ended && !p.last && f.isProgress(passed) {
		f.at.Through = passed
	}
	if !unread.IsZero() {
		f.at.Through = unread
	}
	p.records, p.through, p.last = records, f.at.Through, p.last || p.ended
	p.behind = p.behind && !p.last
}

func (f *follower) isProgress(passed time.Time) bool {
	return passed.After(f.at.Through) && passed.After(f.now().Add(horizonMargin-f.stream.retention))
}

func arrival(r types.Record) time.Time { return sdk.ToTime(r.ApproximateArrivalTimestamp) }
